"""Commands that check a workspace. Each exits with 1 if it finds something wrong."""

from typing import Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import say
from fraudline_featurestore.errors import NotFoundError


def status(home: options.Home = options.DEFAULT_HOME) -> None:
    """Say whether anything needs an operator."""
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring.checkup import check_up

    findings = list(check_up(Workspace(home), clock()))
    for finding in findings:
        say(f"{'ACT' if finding.needs_operator else 'ok':4}{finding.subject}: {finding.text}")
    if any(finding.needs_operator for finding in findings):
        raise typer.Exit(1)


def audit(
    transaction_id: Annotated[
        str | None, typer.Argument(help="By default a random sample.")
    ] = None,
    sample: Annotated[int, typer.Option(min=1, max=100_000, help="How many to replay.")] = 200,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Replay live decisions from their records and from history, and report any that differ."""
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring import audit as auditing

    found = auditing.audit(Workspace(home), sample, clock(), transaction_id)
    if transaction_id and not found.from_features:
        raise NotFoundError("There is no decision with that transaction id.")
    say(
        f"Replayed {found.from_features:,} decisions from their features, and "
        f"{found.from_history:,} of them from history: {len(found.differences):,} differences."
    )
    for one in found.differences:
        scores = f"answered {one.answered:.6g}, from {one.source} {one.replayed:.6g}"
        say(f"  {one.transaction_id!r}: {scores}")
    if found.differences:
        raise typer.Exit(1)
