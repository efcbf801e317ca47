"""The commands, and the one table from errors to exit codes."""

import sys
import warnings

import typer

from fraudline_cli import (
    backfill,
    demo,
    evaluate,
    explain,
    history,
    records,
    releases,
    serve,
    train,
    triton,
    watching,
    watchlist,
)
from fraudline_cli.console import complain
from fraudline_featurestore import errors

app = typer.Typer(
    help="Scores card transactions for fraud while the authorization waits.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables could show card numbers.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    train.train,
    serve.serve,
    triton.triton,
    history.ingest,
    backfill.backfill,
    history.refresh,
    releases.thresholds,
    evaluate.evaluate,
    explain.explain,
    watchlist.watchlist,
    history.schema,
    releases.releases,
    releases.activate,
    releases.rollback,
    releases.shadow,
    watching.status,
    watching.audit,
    records.erase,
    records.prune,
    records.backup,
    records.restore,
    records.rebuild,
):
    app.command()(command)

EXIT_CODES: dict[type[Exception], int] = {
    errors.InvalidInputError: 2,
    errors.NotFoundError: 2,
    errors.FraudlineError: 1,
    OSError: 1,
}


def _show_warning(message: Warning | str, category: type[Warning], *_: object) -> None:
    """Feast turns on every library's deprecation warnings, about which a user can do nothing."""
    if not issubclass(category, DeprecationWarning):
        complain(f"Warning: {message}")


def main() -> None:
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    try:
        app()
    except tuple(EXIT_CODES) as error:
        complain(f"Error: {error}")
        sys.exit(next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind)))
