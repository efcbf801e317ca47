"""Commands about files and history: `ingest`, `refresh` and `schema`."""

from time import sleep
from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import say, say_bad_rows, showing_progress
from fraudline_featurestore.errors import InvalidInputError

if TYPE_CHECKING:
    from fraudline_featurestore.offline.ingest import Loaded

_SETTLE_SECONDS = 5
"""For calls that were under way at the cutoff."""


def ingest(
    files: options.Files,
    schema: options.Schema = None,
    label_delay: options.LabelDelay = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Load transactions or labels into history, unscored. Twice is the same as once."""
    from fraudline_featurestore.files.sources import open_files
    from fraudline_featurestore.kernels.calendar import clock
    from fraudline_featurestore.offline.ingest import ingest as load
    from fraudline_featurestore.workspace import Workspace

    reading = options.reading(schema, label_delay)
    with (
        open_files(files, encoding=encoding, sheet=sheet) as reader,
        showing_progress() as progress,
    ):
        staged, loaded = load(Workspace(home), reader, reading, clock(), progress)
    say_bad_rows(staged)
    _say_loaded(loaded)


def refresh(
    until: Annotated[str | None, typer.Option(help="A date or time. By default now.")] = None,
    every_cutoff: Annotated[
        bool, typer.Option("--every-cutoff", help="Keep running, and refresh after each cutoff.")
    ] = False,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Take and publish the snapshots that are due: shorthand for `feast materialize`."""
    from fraudline_featurestore.feast_repo.repository import materialize
    from fraudline_featurestore.kernels.calendar import as_datetime, clock, parse_time
    from fraudline_featurestore.store.opening import open_snapshots
    from fraudline_featurestore.workspace import Workspace

    workspace = Workspace(home)
    zone = workspace.facts.time_zone
    if until and every_cutoff:
        raise InvalidInputError("Choose one of --until and --every-cutoff.")
    while True:
        materialize(workspace, end := parse_time(until, zone) if until else clock())
        with open_snapshots(workspace) as snapshots:
            say(f"Snapshots are published up to {as_datetime(snapshots.cutoff()).isoformat()}.")
        if not every_cutoff:
            return
        sleep(max(0, workspace.calendar.cutoff(end, ahead=1) - clock()) / 1e6 + _SETTLE_SECONDS)


def schema(
    files: options.Files, encoding: options.Encoding = None, sheet: options.Sheet = None
) -> None:
    """Draft the TOML schema of a file, for you to check."""
    from fraudline_featurestore.files.draft import draft_schema
    from fraudline_featurestore.files.sources import open_files

    with open_files(files, encoding=encoding, sheet=sheet) as reader:
        say(draft_schema(reader).rstrip())


def _say_loaded(loaded: Loaded) -> None:
    from fraudline_featurestore.store.reports import Outcome

    if loaded.added or loaded.repeated or not loaded.labels:
        say(f"Transactions: {loaded.added:,} added, {loaded.repeated:,} already in history.")
    if loaded.labels:
        new, repeated, unmatched = (loaded.labels[outcome] for outcome in Outcome)
        say(f"Labels: {new:,} added, {repeated:,} already known, {unmatched:,} unmatched.")
    if loaded.timeless:
        say(
            f"{loaded.timeless:,} labels have no known time, so only training will use them. "
            "Features need a known_time column or --label-delay."
        )
    if loaded.added:
        say("Profiles take them in at the next `fraudline refresh`.")
