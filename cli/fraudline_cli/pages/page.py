"""What both pages share: templates that escape users' text, and figures that lie inside them."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import jinja2
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fraudline_featurestore.durable import replacing

BLUE, RED, GREY, INK = "#1f6fb2", "#c8372d", "#98a2ad", "#1d2733"
_STYLE = {
    # The browser sets the text, so that any script shows.
    "svg.fonttype": "none",
    "svg.hashsalt": "fraudline",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf1",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
}


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def canvas(x_label: str = "", y_label: str = "", size: tuple[float, float] = (4.2, 3.2)) -> Axes:
    return Figure(size, layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def inlined(axes: Axes) -> str:
    """The figure as the source of an `img`, in which a browser runs and fetches nothing."""
    figure, svg = axes.get_figure(root=True), io.BytesIO()
    assert figure
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def percent(share: float, places: int = 1) -> str:
    return f"{share:.{places}%}"


def budget(share: float) -> str:
    return f"{100 * share:g}%"


def number(value: float) -> str:
    """Three significant digits at least, and no exponent unless it is tiny."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def daily(count: float) -> str:
    return f"{count:,.{0 if count >= 10 or not count else 1 if count >= 1 else 2}f}"


def write_page(template: str, path: Path, zone: str, **values: object) -> None:
    def moment(time: datetime, pattern: str = "%Y-%m-%d %H:%M") -> str:
        return time.astimezone(ZoneInfo(zone)).strftime(pattern)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        percent=percent,
        budget=budget,
        number=number,
        daily=daily,
        moment=moment,
        whole="{:,.0f}".format,
        money="{:,.2f}".format,
        fixed="{:.3f}".format,
        code=lambda code: code.replace("_", " ").capitalize(),
    )
    with replacing(path) as draft:
        draft.write_text(templates.get_template(template).render(zone=zone, **values), "utf-8")
