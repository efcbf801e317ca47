"""A decision's figures: its card's timeline, and the graph that the model read."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib import dates
from matplotlib.patches import Arc
from matplotlib.ticker import FuncFormatter

from fraudline_cli.pages.page import BLUE, GREY, INK, RED, canvas, inlined, number, percent
from fraudline_proto import scoring_pb2 as pb

_FAINTEST = 0.002
_MOST_MERCHANTS = 6
_LONGEST_NAME = 28


def timeline(account: pb.ExplainResponse, weights: Sequence[float]) -> str:
    sent, zone = [event.transaction for event in account.timeline], ZoneInfo(account.time_zone)
    times = dates.date2num([one.event_time.ToDatetime(UTC) for one in sent])  # type: ignore[no-untyped-call]
    amounts, axes = [one.amount for one in sent], canvas("", "Amount", (11, 2.6))
    colours = [*(BLUE if weight > _FAINTEST else GREY for weight in weights[:-1]), RED]
    sizes = 18 + 240 * np.divide(weights, max(weights) or 1)
    axes.vlines(times, 0, amounts, colours, linewidth=0.7)
    axes.scatter(times, amounts, sizes, colours, alpha=0.8, edgecolors="white", zorder=3)
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.set_ylim(min(0, 3 * min(amounts)), max(1, 3 * max(amounts)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda amount, _: number(amount)))
    margin = max(0.03 * np.ptp(times), 1 / 48)
    axes.set_xlim(times[0] - margin, times[-1] + margin)
    locator = dates.AutoDateLocator(zone)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
    return inlined(axes)


def graphs(account: pb.ExplainResponse) -> list[tuple[str, str]]:
    """Each with its caption."""
    if account.edges:
        scales = dict.fromkeys(edge.time_scale.seconds for edge in account.edges)
        return [_relation(account, seconds) for seconds in scales]
    if account.neighbours:
        shares = {one.merchant_id: one.attention for one in account.neighbours}
        caption = "The merchants that the card paid last, and the model's attention to each."
        return [(caption, _merchants(account, shares, "of the attention"))]
    paid = Counter(event.transaction.merchant_id for event in reversed(account.timeline))
    shares = {key: paid[key] / paid.total() for key in list(paid)[:_MOST_MERCHANTS]}
    caption = "The merchants that the card paid last. This release does not show its own weights."
    return [(caption, _merchants(account, shares, "of the payments"))]


def _relation(account: pb.ExplainResponse, scale: int) -> tuple[str, str]:
    """Events in a row. Edges into the last arc above it, and those one hop further below."""
    last = len(account.timeline) - 1
    edges = [e for e in account.edges if e.time_scale.seconds == scale and e.weight > _FAINTEST]
    direct = {edge.source: edge.weight for edge in edges if edge.target == last}
    edges = [edge for edge in edges if edge.target in direct and edge.source != edge.target]
    first = min((edge.source for edge in edges), default=last)
    longest = max((edge.target - edge.source for edge in edges), default=1)
    axes = canvas(size=(11, 3.2 if edges else 1.4))
    for edge in edges:
        span, above = edge.target - edge.source, edge.target == last
        centre, height = (edge.source + span / 2, 0 if above else -0.68), span / longest
        arc = Arc(centre, span, height * 2, theta2=180, angle=180 * (not above))
        width = 0.3 + edge.weight * (14 if above else 3)
        arc.set(color=BLUE if above else GREY, linewidth=width, alpha=0.6)
        axes.add_patch(arc)
    now = account.timeline[last].transaction.event_time.seconds
    for place in range(first, last + 1):
        sent = account.timeline[place].transaction
        colour = RED if place == last else BLUE if place in direct else GREY
        axes.scatter(place, 0, 130, colour, edgecolors="white", zorder=3)
        when = "this one" if place == last else f"-{_span(now - sent.event_time.seconds)}"
        weight = f"w {direct[place]:.2f}" if place in direct else ""
        axes.text(place, -0.13, f"{number(sent.amount)}\n{when}\n{weight}", ha="center", va="top")
    axes.set(xlim=(first - 0.6, last + 0.6), ylim=(-1.7, 1.08) if edges else (-0.6, 0.2))
    axes.set_axis_off()
    if not edges:
        return f"No earlier transaction is near, on a time scale of {_span(scale)}.", inlined(axes)
    caption = (
        f"The graph at a time scale of {_span(scale)}, with each transaction's amount, age and "
        "weight. Blue edges lead into this one. Grey edges feed those neighbours."
    )
    return caption, inlined(axes)


def _merchants(account: pb.ExplainResponse, shares: dict[str, float], of_what: str) -> str:
    axes = canvas(size=(11, 2.8))
    latest = {event.transaction.merchant_id: event.transaction for event in account.timeline}
    middle = (len(shares) - 1) / 2
    for place, (key, share) in enumerate(shares.items()):
        colour, sent = BLUE if place else RED, latest[key]
        axes.plot([middle, place], [1, 0], color=colour, linewidth=0.5 + 14 * share, alpha=0.55)
        axes.scatter(place, 0, 220, colour, edgecolors="white", zorder=3)
        name = f"merchant {key[:6] or 'unknown'}{' (this one)' * (not place)}"
        paid = f"{number(sent.amount)} {_printable(sent.category)}"
        axes.text(
            place, -0.16, f"{percent(share, 0)} {of_what}\n{name}\n{paid}", ha="center", va="top"
        )
    axes.scatter(middle, 1, 320, INK, edgecolors="white", zorder=3)
    axes.text(middle, 1.15, "the card", ha="center")
    axes.set(xlim=(-0.6, len(shares) - 0.4), ylim=(-0.6, 1.3))
    axes.set_axis_off()
    return inlined(axes)


def _printable(text: str) -> str:
    """XML has no place for control characters."""
    shown = "".join(c if c.isprintable() else " " for c in text)
    return shown if len(shown) <= _LONGEST_NAME else f"{shown[: _LONGEST_NAME - 1]}…"


def _span(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3_600), ("min", 60))
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("s", 1))
    return f"{round(seconds / size, int(seconds < 10 * size)):g} {unit}"
