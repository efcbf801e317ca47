"""Makes live state anew from Parquet history, in SQLite or in Redis."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from fraudline_featurestore import decisions
from fraudline_featurestore.durable import replacing
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.keys import ENTITIES
from fraudline_featurestore.offline.ingest import labels_in, record_transactions, rows_a_commit
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.store import history
from fraudline_featurestore.store.live import Entry, Kind, LiveStore
from fraudline_featurestore.store.redis.link import Link
from fraudline_featurestore.store.redis.live import RedisLive
from fraudline_featurestore.store.redis.snapshots import RedisSnapshots
from fraudline_featurestore.store.reports import apply_labels
from fraudline_featurestore.store.snapshots import profile_view
from fraudline_featurestore.store.sqlite.live import SqliteLive
from fraudline_featurestore.store.sqlite.snapshots import SqliteSnapshots
from fraudline_featurestore.workspace import Workspace, new_prefix


def rebuild(workspace: Workspace, now: int, progress: Progress) -> tuple[int, int]:
    """Returns the number of transactions, and the cutoff that snapshots had reached.

    The caller must have claimed the workspace. The old store serves until the new one is whole.
    If the old one is lost, so is whatever it had not yet drained.
    """
    prefix = workspace.facts.redis_prefix
    old = None if prefix is None else Link(workspace, prefix)
    with workspace.database(alone=True) as db:
        cutoff = max(_close_old(workspace, old, now), _last_snapshot(db, workspace))
        with (_new_in_redis if workspace.settings.redis_url else _new_file)(workspace) as live:
            rows = _fill(db, workspace, live, now, progress)
        if old:
            old.destroy()
    return rows, cutoff


def _close_old(workspace: Workspace, link: Link | None, now: int) -> int:
    """Drains the old store if it is there, and returns its snapshots' cutoff."""
    path = workspace.state / "live.db"
    if link.is_filled() if link else path.exists():
        with RedisLive(link) if link else SqliteLive(path) as live:
            if not history.is_ahead_of(workspace, live):
                history.drain(workspace, live, now)
    with RedisSnapshots(link) if link else SqliteSnapshots(path.with_name("batch.db")) as snapshots:
        return snapshots.cutoff()


def _last_snapshot(db: Database, workspace: Workspace) -> int:
    taken = [part for entity in ENTITIES for part in history.parts(workspace, profile_view(entity))]
    query = f"SELECT coalesce(epoch_us(max(cutoff)), 0) FROM {history.read_parts(taken)}"
    return int(one_row(db, query)[0]) if taken else 0


@contextmanager
def _new_file(workspace: Workspace) -> Iterator[LiveStore]:
    with replacing(workspace.state / "live.db") as draft:
        with SqliteLive(draft) as live:
            yield live
        draft.with_suffix(".lock").unlink()
        for leftover in workspace.state.glob("live.db-*"):
            leftover.unlink()


@contextmanager
def _new_in_redis(workspace: Workspace) -> Iterator[LiveStore]:
    link = Link(workspace, prefix := new_prefix())
    link.create()
    try:
        if workspace.lineup.exists():
            link.put_note(workspace.lineup.name, workspace.lineup.read_bytes())
        yield RedisLive(link)
    except BaseException:
        link.destroy()
        raise
    workspace.keep_state_in(prefix)
    for superseded in workspace.state.glob("*.db*"):
        superseded.unlink()


def _fill(db: Database, workspace: Workspace, live: LiveStore, now: int, progress: Progress) -> int:
    every = [p for name in ("transactions", "labels") for p in history.parts(workspace, name)]
    if not every:
        return 0
    (last,) = one_row(db, f"SELECT max(seq) FROM {history.read_parts(every)}")
    with live.writing():
        live.mark_drained(last, ())
    with live.writing():
        # Whether history was ever pruned or erased was known only to the old store.
        live.mark_rewritten()
    history.attach(db, workspace, live)
    (rows,) = one_row(db, "SELECT count(*) FROM transactions")
    advance, size = progress("Rebuilding live state", rows), rows_a_commit(workspace)
    for batch in db.execute("FROM transactions ORDER BY seq").to_arrow_reader(size):
        with live.writing():
            record_transactions(live, workspace.calendar, batch, batch["seq"].to_pylist())
        advance(len(batch))
    for batch in db.execute("FROM labels ORDER BY seq").to_arrow_reader(size):
        with live.writing():
            apply_labels(live, labels_in(batch))
    if answers := history.parts(workspace, "decisions"):
        recent = db.execute(
            f"""FROM {history.read_parts(answers)} JOIN transactions USING (seq, transaction_id)
            WHERE epoch_us(decided_time) >= {now - micros(workspace.settings.retry_window)}"""
        )
        for batch in recent.to_arrow_reader(size // 10):
            with live.writing():
                live.append(_entries(batch, workspace))
    return int(rows)


def _entries(batch: pa.RecordBatch, workspace: Workspace) -> list[Entry]:
    records = decisions.from_batch(batch, workspace.facts.fields)
    return [
        Entry(seq, Kind.DECISION, record.decided_time, decisions.encode(record))
        for seq, record in zip(batch["seq"].to_pylist(), records, strict=True)
    ]
