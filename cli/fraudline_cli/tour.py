"""The stops of the demo."""

import shlex
from datetime import timedelta
from pathlib import Path
from statistics import median
from time import perf_counter

import pyarrow as pa
import pyarrow.compute as pc

from fraudline_cli.console import say, say_table, showing_progress
from fraudline_cli.train import say_trained
from fraudline_client import Client, Decision, Transaction
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.keys import ENTITIES
from fraudline_featurestore.offline.ingest import ingest
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.offline.refresh import refresh
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_training.material import Files
from fraudline_training.simulator import PATTERNS, START, simulate
from fraudline_training.train import Course, train

_CARDS, _DAYS, _TRAINING_DAYS = 1_000, 90, 70
_CUT = START + timedelta(days=_TRAINING_DAYS)


def simulate_and_train(home: Path) -> pa.Table:
    """Returns the rows that training did not see."""
    table = simulate(_CARDS, _DAYS)
    say(f"1. Simulated {len(table):,} transactions of {_CARDS:,} cards over {_DAYS} days.")
    say(f"\n2. Training on the first {_TRAINING_DAYS} days.")
    files = Files(table.to_reader, reading=Reading(label_delay=timedelta(days=7)))
    with showing_progress() as progress:
        trained = train(Workspace(home), files, Course(until=_CUT.isoformat()), clock(), progress)
    say_trained(trained)
    return table.filter(pc.field("event_time") >= _CUT)


def score_and_backfill(address: str, later: pa.Table) -> None:
    first_day = later.filter(pc.field("event_time") < _CUT + timedelta(days=1))
    fields = [name for name in later.column_names if name in Transaction.__annotations__]
    with Client(address) as client:
        live, seconds = [], []
        for transaction in first_day.select(fields).to_pylist():
            start = perf_counter()
            live.append(client.score(**transaction))
            seconds.append(perf_counter() - start)
        say(f"\n3. Scored the next day's {len(live):,} transactions over gRPC, one by one.")
        say(f"The median call took {1_000 * median(seconds):.2f} ms, stored on disk. Some alerts:")
        alerts = [
            (r, row)
            for r, row in zip(live, first_day.to_pylist(), strict=True)
            if r.decision != Decision.APPROVE
        ]
        say_table(
            ["Card", "Amount", "Score", "Decision", "In truth", "First reason"],
            (
                [
                    row["card_id"],
                    f"{row['amount']:,.2f}",
                    f"{r.score:.3f}",
                    r.decision,
                    row["pattern"],
                    r.reasons[0].text,
                ]
                for r, row in alerts[:: max(1, len(alerts) // 6)]
            ),
        )
        scores = client.backfill(later)
    gap = max(abs(r.score - s) for r, s in zip(live, scores["score"].to_pylist(), strict=False))
    say(f"4. Backfilled all {len(later):,} later transactions through the client library.")
    say(f"The largest difference from a live score is {gap:.1g}. What was caught:")
    say_table(
        ["", "Transactions", "Reviewed", "Declined", "Flagged"],
        (_caught(p, later, scores) for p in PATTERNS),
    )


def catch_up(home: Path, later: pa.Table) -> None:
    workspace, end = Workspace(home), micros(START + timedelta(days=_DAYS))
    ingest(workspace, later.to_reader(), Reading(), clock(), silent)
    for entity in ENTITIES:
        refresh(workspace, entity, end, clock())
    say(f"The workspace is kept. To serve it: fraudline serve --home {shlex.quote(str(home))}")


def _caught(pattern: str, later: pa.Table, scores: pa.Table) -> list[str]:
    decisions = scores["decision"].filter(pc.equal(later["pattern"], pattern)).to_pylist()
    reviewed, declined = decisions.count(Decision.REVIEW), decisions.count(Decision.DECLINE)
    share = (reviewed + declined) / max(1, len(decisions))
    return [pattern, f"{len(decisions):,}", f"{reviewed:,}", f"{declined:,}", f"{share:.1%}"]
