"""Commands about releases and their thresholds."""

from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import say, say_table, showing_progress
from fraudline_featurestore.errors import InvalidInputError, WorkspaceError

if TYPE_CHECKING:
    from fraudline_featurestore.workspace import Workspace
    from fraudline_model_repo.manifest import Manifest, OperatingPoint

Release = Annotated[str, typer.Argument(help="Such as gcn_lgbm-2.")]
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


def say_thresholds(workspace: Workspace, manifest: Manifest) -> None:
    from fraudline_scoring.lineup import read_lineup

    def row(name: str, budget: float | None, point: OperatingPoint) -> list[str]:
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


def releases(home: options.Home = options.DEFAULT_HOME) -> None:
    """List the releases."""
    from fraudline_featurestore.workspace import Workspace
    from fraudline_model_repo.repository import Repository
    from fraudline_scoring.lineup import read_lineup, read_manifest

    workspace = Workspace(home)
    (lineup := read_lineup(workspace)).require_some()
    roles = {post.previous: "previous" for post in lineup.models.values()}
    roles |= {post.active: "active" for post in lineup.models.values()}

    def row(name: str) -> list[str]:
        try:
            fit = read_manifest(workspace, name).training
        except WorkspaceError:
            return [name, "damaged"]
        period = f"{fit.first_time:%Y-%m-%d} to {fit.last_time:%Y-%m-%d}"
        return [
            name,
            roles.get(name, ""),
            period,
            f"{fit.frauds:,}",
            f"{fit.validation_average_precision:.3f}",
        ]

    say_table(
        ["Release", "", "Trained on", "Frauds", "Validation AP"],
        map(row, Repository(workspace.model_repo).releases()),
    )


def activate(release: Release, home: options.Home = options.DEFAULT_HOME) -> None:
    """Serve a release. A running gateway switches to it without dropping a call."""
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring import activation

    activation.activate(Workspace(home), release, clock())
    say(f"Release {release} is active.")


def rollback(model: options.Model = None, home: options.Home = options.DEFAULT_HOME) -> None:
    """Serve the release that was active before."""
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring.activation import roll_back

    say(f"Release {roll_back(Workspace(home), model, clock())} is active.")


def shadow(
    release: Release,
    last: Annotated[str, typer.Option(help="How far back to take the answers given.")] = "7d",
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Score recent live traffic with a release, and compare it with the answers given."""
    from fraudline_featurestore.decisions import VERDICTS
    from fraudline_featurestore.files.schema import parse_duration
    from fraudline_featurestore.kernels.calendar import clock, micros
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring import shadow as shadowing

    since = clock() - micros(parse_duration(last))
    with showing_progress() as progress:
        found = shadowing.shadow(Workspace(home), release, since, clock(), progress)
    rows, frauds = found.transactions, found.frauds
    others, caught, before = ", ".join(found.answered_by), frauds[:, 1:].sum(), frauds[1:].sum()
    say(f"{release} agrees with {rows.trace():,} of {rows.sum():,} answers by {others}.")
    say(f"It flags {rows[:, 1:].sum():,} transactions where they flagged {rows[1:].sum():,}.")
    say(f"Of {frauds.sum():,} reported frauds, it flags {caught:,} and they {before:,}.")
    if found.refused:
        say(f"It would have refused {found.refused:,} more, which lack an input that it needs.")
    say_table(
        ["Answered (frauds)", *(f"would {verdict}" for verdict in VERDICTS)],
        (
            [verdict, *map("{:,} ({:,})".format, rows[k], frauds[k], strict=True)]
            for k, verdict in enumerate(VERDICTS)
        ),
    )
