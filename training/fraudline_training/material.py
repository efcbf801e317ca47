"""Gathers and checks what there is to train on, before any long work."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from fraudline_featurestore.files.schema import Schema
from fraudline_featurestore.files.staging import Staged, summary
from fraudline_featurestore.kernels.calendar import parse_time
from fraudline_featurestore.labels import FOREVER
from fraudline_featurestore.offline import timeline
from fraudline_featurestore.offline.intake import (
    Reading,
    date_reports,
    stage_reports,
    stage_rows,
)
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.workspace import Workspace
from fraudline_training.targets import Maturity

Source = Callable[[], AbstractContextManager[pa.RecordBatchReader]]


@dataclass(frozen=True)
class Files:
    transactions: Source | None = None
    """Without them, training uses the workspace's history."""
    labels: Source | None = None
    reading: Reading = field(default_factory=Reading)


@dataclass(frozen=True)
class Reported:
    """How a file of labels met the transactions."""

    staged: Staged
    matched: int
    unmatched: int


@dataclass(frozen=True)
class Material:
    schema: Schema
    candidates: str
    """A query for the rows of `timeline` that may be targets."""
    maturity: Maturity | None
    staged: Staged | None
    reported: Reported | None
    later_rows: int
    """Rows of the file from `until` on. They are neither fitted nor loaded."""
    snapshots_until: int


@contextmanager
def gather(
    workspace: Workspace, files: Files, until: str | None, now: int, progress: Progress
) -> Iterator[tuple[Database, Material]]:
    """Yields a database with the `timeline` of history and the file's rows before `until`."""
    progress("Reading", None)
    with ExitStack() as stack:
        if files.transactions:
            reader = stack.enter_context(files.transactions())
            schema = files.reading.schema_for(reader.schema.names, workspace)
            workspace.adopt(schema)
        else:
            schema = files.reading.applied_to(workspace.facts.file_schema, workspace)
        end = parse_time(until, schema.time_zone) if until else FOREVER
        db = stack.enter_context(workspace.database())
        staged = stage_rows(db, workspace, reader, schema, now) if files.transactions else None
        labels = stack.enter_context(files.labels()) if files.labels else None
        reports = stage_reports(db, workspace, labels, schema) if labels else None
        timeline.merge(db, workspace)
        if staged:
            staged = summary(db, "rows")
            staged.require_usable(workspace.settings.max_bad_share)
        maturity = None
        if reports or (not (staged and staged.has_labels) and _has_labels(db)):
            maturity = Maturity(workspace.settings.label_maturity, _as_of(db, now))
        reported = _match(db, reports, schema) if reports else None

        (later_rows,) = one_row(
            db, f"DELETE FROM rows WHERE epoch_us(event_time) >= {end} AND error IS NULL"
        )
        candidates = f"FROM timeline WHERE epoch_us(event_time) < {end}"
        if staged:
            candidates += " AND seq IN (SELECT seq FROM placed)"
        (last,) = one_row(db, f"SELECT coalesce(max(epoch_us(event_time)), 0) FROM ({candidates})")
        snapshots_until = end if until else workspace.calendar.cutoff(last, ahead=1)
        yield (
            db,
            Material(schema, candidates, maturity, staged, reported, later_rows, snapshots_until),
        )


def _match(db: Database, staged: Staged, schema: Schema) -> Reported:
    date_reports(db, schema)
    matched, usable = one_row(
        db,
        """SELECT count(*) FILTER (transaction_id IN (SELECT transaction_id FROM timeline)),
            count(*) FROM reports WHERE error IS NULL""",
    )
    return Reported(staged, matched, usable - matched)


def _has_labels(db: Database) -> bool:
    return bool(one_row(db, "SELECT EXISTS (FROM labels)")[0])


def _as_of(db: Database, now: int) -> int:
    """The latest moment of which the data tells. Chargebacks are taken to be complete up to it."""
    (latest,) = one_row(
        db,
        """SELECT epoch_us(greatest(
            (SELECT max(event_time) FROM timeline), (SELECT max(known_time) FROM reports)))""",
    )
    return int(min(latest or 0, now))
