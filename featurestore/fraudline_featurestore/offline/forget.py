"""Removes transactions from history and live state, as if they had never come."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fraudline_featurestore.events import pack_batch
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.store import history
from fraudline_featurestore.store.live import LiveStore
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.store.reports import withdraw_labels
from fraudline_featurestore.store.views import Arrival
from fraudline_featurestore.workspace import Workspace

_ROWS_A_COMMIT = 256
_ROWS_A_READ = 100_000


def forget(workspace: Workspace, condition: str, now: int) -> int:
    """Returns how many met the SQL `condition`, which may pick only a card's oldest events.

    It works beside a gateway. If it is killed, running it again ends it. The snapshots still
    hold what was removed, and must be taken afresh.
    """
    with workspace.database(alone=True) as db, open_live(workspace) as live:
        history.drain(workspace, live, now)
        with workspace.lock("drain"):
            history.attach(db, workspace, live)
            db.execute(
                f"""CREATE TABLE doomed AS SELECT transaction_id, card, merchant, event_time,
                    amount, category, seq FROM transactions WHERE ({condition}) AND seq <= ?""",
                [live.drained_seq()],
            )
            oldest_first = db.execute("FROM doomed ORDER BY event_time, seq")
            for batch in oldest_first.to_arrow_reader(_ROWS_A_COMMIT):
                live.atomically(partial(_forget_live, workspace, live, batch))
        # Labels may have been reported up to the moment that an id was forgotten.
        history.drain(workspace, live, now)
        with workspace.lock("drain"):
            # Transactions last, as a second run finds the rest by them.
            for name in ("labels", "decisions", "transactions"):
                for part in history.parts(workspace, name):
                    _rewrite(db, workspace, part)
        live.scrub_log()
        return int(one_row(db, "SELECT count(*) FROM doomed")[0])


def _forget_live(workspace: Workspace, live: LiveStore, batch: pa.RecordBatch) -> None:
    ids = batch["transaction_id"].to_pylist()
    known = dict(zip(ids, live.known(ids), strict=True))
    present = {id_: found for id_, found in known.items() if found}
    if present:
        rows = batch.filter(np.array([id_ in present for id_ in ids]))
        Arrival(live, workspace.calendar, rows["card"].to_pylist(), pack_batch(rows)).withdraw()
        withdraw_labels(live, present)
        live.forget(present)


def _rewrite(db: Database, workspace: Workspace, part: Path) -> None:
    rows = history.read_parts([part])
    doomed, every = one_row(
        db,
        f"""SELECT count(*) FILTER (transaction_id IN (SELECT transaction_id FROM doomed)), count(*)
        FROM {rows}""",
    )
    if doomed == every:
        part.unlink()
    elif doomed:
        schema = pq.read_schema(part)
        kept = db.execute(f"FROM {rows} ANTI JOIN doomed USING (transaction_id)")
        with history.writing_part(workspace, part.parent.name, int(part.stem), schema) as writer:
            for batch in kept.to_arrow_reader(_ROWS_A_READ):
                writer.write(batch.cast(schema))
