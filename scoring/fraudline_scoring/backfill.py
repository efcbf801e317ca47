"""Scores a file as Score would have, point-in-time, without changing any live state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from fraudline_featurestore.decisions import VERDICTS
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.offline import timeline
from fraudline_featurestore.offline.intake import Reading, stage_rows
from fraudline_featurestore.progress import Progress, silent
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.replayed import score_targets
from fraudline_scoring.serving import Model
from fraudline_scoring.spread import score_on_ray

_BATCH_ROWS = 8_192


@dataclass(frozen=True)
class Backfilled:
    release: str
    rows: int
    failed_rows: int
    trained_rows: int
    """Rows that the release was trained on. Their scores flatter it."""
    batches: Iterator[pa.RecordBatch]
    """At least one. There is a row for each input row, in input order."""


@contextmanager
def backfill(
    workspace: Workspace,
    model: Model,
    reader: pa.RecordBatchReader,
    now: int,
    *,
    reading: Reading,
    reasons: bool = False,
    progress: Progress = silent,
    ray: str | None = None,
) -> Iterator[Backfilled]:
    manifest, spec = model.release.manifest, model.release.spec
    schema = reading.schema_for(reader.schema.names, workspace)
    with workspace.database() as db:
        progress("Reading", None)
        stage_rows(db, workspace, reader, schema, now, spec.required)
        timeline.merge(db, workspace)
        db.execute("CREATE TABLE targets AS SELECT DISTINCT seq FROM placed WHERE seq IS NOT NULL")
        score = partial(score_on_ray, ray) if ray else score_targets
        score(db, workspace, model, progress, reasons=reasons)
        first, last = map(micros, (manifest.training.first_time, manifest.training.last_time))
        rows, failed, trained = one_row(
            db,
            """SELECT count(*), count(error), count(held) FILTER (
                error IS NULL AND epoch_us(event_time) BETWEEN ? AND ?) FROM rows""",
            first,
            last,
        )
        yield Backfilled(manifest.release, rows, failed, trained, _in_input_order(db, reasons))


def _in_input_order(db: Database, reasons: bool) -> Iterator[pa.RecordBatch]:
    reader = db.execute(
        f"""SELECT transaction_id, score, {list(VERDICTS)}[verdict + 1] AS decision, error
            {", reasons" * reasons} FROM placed LEFT JOIN scores USING (seq) ORDER BY "row" """
    ).to_arrow_reader(_BATCH_ROWS)
    yield next(reader, pa.RecordBatch.from_pylist([], reader.schema))
    yield from reader
