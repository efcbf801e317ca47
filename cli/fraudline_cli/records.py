"""Commands that remove, copy and rebuild what a workspace holds."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import complain, say, showing_progress


def erase(home: options.Home = options.DEFAULT_HOME) -> None:
    """Remove every trace of some cards. Their ids come on standard input, one a line."""
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring.records import erase_cards

    # Not as arguments, which a shell's history and the process list would keep.
    if sys.stdin.isatty():
        complain("Card ids, one a line, then Ctrl-D:")
    removed = erase_cards(Workspace(home), sys.stdin.read().lstrip("\ufeff").splitlines(), clock())
    say(f"Erased {removed:,} transactions, with their labels and decisions.")


def prune(
    before: Annotated[
        str | None, typer.Option(help="A date or time. By default `retention` decides.")
    ] = None,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Remove old transactions, with their labels and decisions."""
    from fraudline_featurestore.kernels.calendar import clock, parse_time
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring import records

    workspace = Workspace(home)
    end = parse_time(before, workspace.facts.time_zone) if before else None
    say(f"Removed {records.prune(workspace, clock(), end):,} transactions.")


def backup(
    target: Annotated[Path, typer.Argument(help="A new folder.")],
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Copy the workspace as of one moment. A gateway may be running."""
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.store.backup import back_up
    from fraudline_featurestore.workspace import Workspace

    back_up(Workspace(home), target, clock())
    key = (
        "It holds hash.key: guard it."
        if (target / "hash.key").exists()
        else "It needs your hash_key."
    )
    say(f"Backed up to {target}. {key}")


def restore(
    source: Annotated[Path, typer.Argument(help="A backup.")],
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Check a backup, and make a new workspace of it."""
    from fraudline_featurestore.store import backup as backups

    backups.restore(source, home)
    if not (home / "state" / "live.db").exists():
        rebuild(home)
    say(f"Restored to {home}.")


def rebuild(home: options.Home = options.DEFAULT_HOME) -> None:
    """Make all state anew from history, in Redis if it is set. Stop gateways first."""
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring.records import rebuild_state

    with showing_progress() as progress:
        rows = rebuild_state(Workspace(home), clock(), progress)
    say(f"Rebuilt from {rows:,} transactions.")
