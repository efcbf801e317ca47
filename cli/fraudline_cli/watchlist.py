"""`fraudline watchlist`."""

from pathlib import Path
from typing import Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import complain, say, say_table


def watchlist(
    top: Annotated[int, typer.Option(min=1, help="How many cards to list.")] = 20,
    days: Annotated[
        int, typer.Option(min=1, help="Leave out cards that have been idle for longer.")
    ] = 7,
    out: Annotated[
        Path | None, typer.Option(help="A .csv, .tsv, .parquet or .jsonl file to write instead.")
    ] = None,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """List the cards that dgnn rates riskiest, each with its latest transaction ids."""
    from zoneinfo import ZoneInfo

    from fraudline_featurestore.files.output import check_output, write_scores
    from fraudline_featurestore.kernels.calendar import as_datetime, clock
    from fraudline_featurestore.workspace import Workspace
    from fraudline_scoring import watchlist as lists

    if out:
        check_output(out)
    workspace = Workspace(home)
    zone = ZoneInfo(workspace.facts.time_zone)
    found = lists.watchlist(workspace, top, days, clock())
    published = as_datetime(found.snapshot_time).astimezone(zone)
    say(f"Risks by {found.release}, from transactions before {published:%Y-%m-%d %H:%M %Z}.")
    if found.stale:
        complain("They are stale: run `fraudline refresh`.")
    if out:
        say(f"Wrote {write_scores([found.cards], out):,} cards to {out}.")
        return
    rows = zip(*found.cards.to_pydict().values(), strict=True)
    say_table(
        ("Risk", "Computed for", "Card key", "Latest transactions"),
        (
            (
                f"{risk:.4f}",
                f"{time.astimezone(zone):%Y-%m-%d %H:%M}",
                key,
                "\n".join(filter(None, ids)),
            )
            for risk, time, key, *ids in rows
        ),
    )
