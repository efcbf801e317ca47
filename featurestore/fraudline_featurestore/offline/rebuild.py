"""Makes `live.db` anew from Parquet history."""

from contextlib import closing

import pyarrow as pa

from fraudline_featurestore import decisions
from fraudline_featurestore.durable import replacing
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.offline.ingest import labels_in, record_transactions
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.store import history
from fraudline_featurestore.store.live import Entry, Kind, LiveStore
from fraudline_featurestore.store.reports import apply_labels
from fraudline_featurestore.workspace import Workspace

_ROWS_A_COMMIT = 100_000


def rebuild(workspace: Workspace, now: int, progress: Progress) -> int:
    """Returns the number of transactions. No gateway may be running.

    If the old file is lost, so is whatever it had not yet drained.
    """
    path = workspace.state / "live.db"
    with closing(workspace.claim()), workspace.database(alone=True) as db:
        if path.exists():
            with LiveStore(workspace) as old:
                history.drain(workspace, old, now)
        with replacing(path) as draft:
            with LiveStore(workspace, draft) as live:
                rows = _fill(db, workspace, live, now, progress)
            draft.with_suffix(".lock").unlink()
            for leftover in ("live.db-wal", "live.db-shm"):
                path.with_name(leftover).unlink(missing_ok=True)
    return rows


def _fill(db: Database, workspace: Workspace, live: LiveStore, now: int, progress: Progress) -> int:
    every = [p for name in ("transactions", "labels") for p in history.parts(workspace, name)]
    if not every:
        return 0
    (last,) = one_row(db, f"SELECT max(seq) FROM {history.read_parts(every)}")
    with live.writing():
        live.mark_drained(last, ())
        # Whether history was ever pruned or erased was known only to the old file.
        live.mark_rewritten()
    history.attach(db, workspace, live)
    (rows,) = one_row(db, "SELECT count(*) FROM transactions")
    advance = progress("Rebuilding live state", rows)
    for batch in db.execute("FROM transactions ORDER BY seq").to_arrow_reader(_ROWS_A_COMMIT):
        with live.writing():
            record_transactions(live, workspace.calendar, batch, batch["seq"].to_pylist())
        advance(len(batch))
    for batch in db.execute("FROM labels ORDER BY seq").to_arrow_reader(_ROWS_A_COMMIT):
        with live.writing():
            apply_labels(live, labels_in(batch))
    if answers := history.parts(workspace, "decisions"):
        recent = db.execute(
            f"""FROM {history.read_parts(answers)} JOIN transactions USING (seq, transaction_id)
            WHERE epoch_us(decided_time) >= {now - micros(workspace.settings.retry_window)}"""
        )
        for batch in recent.to_arrow_reader(_ROWS_A_COMMIT // 10):
            with live.writing():
                live.append(_entries(batch, workspace))
    return int(rows)


def _entries(batch: pa.RecordBatch, workspace: Workspace) -> list[Entry]:
    records = decisions.from_batch(batch, workspace.facts.fields)
    return [
        Entry(seq, Kind.DECISION, record.decided_time, decisions.encode(record))
        for seq, record in zip(batch["seq"].to_pylist(), records, strict=True)
    ]
