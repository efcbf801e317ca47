"""Commands about releases and their thresholds."""

from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import say_table
from fraudline_featurestore.errors import InvalidInputError

if TYPE_CHECKING:
    from fraudline_featurestore.workspace import Workspace
    from fraudline_model_repo.manifest import Manifest, OperatingPoint

_BUDGET = "The share of genuine transactions that may be {}, such as {}."


def thresholds(
    review: Annotated[
        str | None, typer.Option(help=_BUDGET.format("flagged at all", "0.5% or 0.005"))
    ] = None,
    decline: Annotated[str | None, typer.Option(help=_BUDGET.format("declined", "0.05%"))] = None,
    model: options.Model = None,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Show or set the false-positive budgets, without retraining."""
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring.lineup import read_lineup, read_manifest, set_budgets

    workspace = Workspace(home)
    lineup = read_lineup(workspace)
    post = lineup.models[lineup.name(model)]
    if review or decline:
        set_budgets(workspace, model, _share(review), _share(decline))
    say_thresholds(workspace, read_manifest(workspace, post.active))


def say_thresholds(workspace: "Workspace", manifest: "Manifest") -> None:
    from fraudline_scoring.lineup import read_lineup

    def row(name: str, budget: float | None, point: "OperatingPoint") -> list[str]:
        allowed = "" if budget is None else f"{100 * budget:g}%"
        rates = f"{point.false_positive_rate:.3%}", f"{point.recall:.1%}", f"{point.precision:.1%}"
        return [name, allowed, f"{point.threshold:.6g}", *rates]

    budgets = read_lineup(workspace).models[manifest.model].budgets
    say_table(
        [manifest.release, "Budget", "From score", "False positives", "Recall", "Precision"],
        [
            *(row(name, budget, manifest.within(budget)) for name, budget in budgets),
            row("best F1", None, manifest.best_f1),
        ],
    )


def _share(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        return round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 12)
    except ValueError:
        raise InvalidInputError(f"{text!r} is not a share. Write 0.5% or 0.005.") from None
