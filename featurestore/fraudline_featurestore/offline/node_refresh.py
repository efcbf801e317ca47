"""Takes a release's node states that are due: appends them to history, then publishes them."""

from contextlib import AbstractContextManager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fraudline_featurestore.fields import TIME
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import NO_KEY, Entity, key_text
from fraudline_featurestore.labels import FOREVER
from fraudline_featurestore.offline.nodes import NodeStep, roll
from fraudline_featurestore.offline.stream import CHUNK_ROWS
from fraudline_featurestore.sql import Database
from fraudline_featurestore.store import history, nodes
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.store.snapshots import Mark
from fraudline_featurestore.workspace import Workspace

NODE_COLUMNS = pa.schema(
    {
        "release": pa.string(),
        "node_key": pa.string(),
        "cutoff": TIME,
        "created": TIME,
        "event_count": pa.int64(),
        "last_event_micros": pa.int64(),
        "risk": pa.float32(),
        "state": pa.list_(pa.float32()),
    }
)


def refresh_nodes(
    workspace: Workspace,
    release: str,
    step: NodeStep,
    until: int,
    now: int,
    *,
    afresh: bool = False,
) -> Mark:
    """As `refresh` does for profiles. The first takes only the states that go online."""
    table, record = nodes.node_table(release), nodes.state_record(step.width)
    with (
        workspace.lock("refresh"),
        workspace.database() as db,
        open_live(workspace) as live,
        open_snapshots(workspace) as store,
    ):
        old = store.node_mark(release)
        cutoff = max(old.cutoff, workspace.calendar.cutoff(min(until, now)))
        new = Mark(old.refreshes + 1, cutoff, history.attach(db, workspace, live))
        events = _find_due(db, step.entity, Mark() if afresh else old, new)
        with store.writing():
            store.put_node_mark(release, new)
            if afresh:
                store.clear(table)
            for batch in db.execute("SELECT key FROM due WHERE afresh").to_arrow_reader(CHUNK_ROWS):
                store.put_values(table, batch["key"].to_pylist(), [b""] * len(batch))
            with writing_nodes(workspace) as part:
                for keys, rows in roll(db, events, step, workspace.calendar):
                    distinct, slots = np.unique(keys, return_inverse=True)
                    records = store.states(table, distinct.tolist(), record)
                    nodes.push(records, slots, rows)
                    store.put_values(table, distinct.tolist(), [r.tobytes() for r in records])
                    part.write(table_of(release, keys, rows, now))
    return new


def _find_due(db: Database, entity: Entity, old: Mark, new: Mark) -> str:
    """Makes the table `due`, and returns its events. A late event's account starts afresh."""
    events = f"(FROM transactions WHERE epoch_us(event_time) < {new.cutoff})"
    since = "min(epoch_us(event_time))" if old.refreshes else FOREVER
    db.execute(
        f"""CREATE TABLE due AS
        SELECT {entity} AS key, key AS rank, {since} AS since,
            since < {old.cutoff} OR since = {FOREVER} AS afresh
        FROM {events} WHERE {entity} != {NO_KEY}
            AND (seq > {old.seq} OR epoch_us(event_time) >= {old.cutoff}) GROUP BY key"""
    )
    return events


def writing_nodes(workspace: Workspace) -> AbstractContextManager[pq.ParquetWriter]:
    """The view's next part. The caller holds the refresh lock."""
    number = max((int(p.stem) for p in history.parts(workspace, nodes.NODE_VIEW)), default=0)
    return history.writing_part(workspace, nodes.NODE_VIEW, number + 1, NODE_COLUMNS)


def table_of(release: str, keys: Array, rows: Array, now: int) -> pa.Table:
    states = pa.FixedSizeListArray.from_arrays(rows["state"].ravel(), rows["state"].shape[1])
    columns = [
        [release] * len(keys),
        [key_text(key) for key in keys.tolist()],
        rows["cutoff"].copy(),
        np.full(len(keys), now),
        rows["count"].copy(),
        rows["last"].copy(),
        pa.array(rows["risk"].copy(), from_pandas=True),
        states.cast(pa.list_(pa.float32())),
    ]
    return pa.table(columns, schema=NODE_COLUMNS)


def rows_of(table: pa.Table, width: int) -> Array:
    """The inverse of `table_of`."""
    rows = np.zeros(len(table), nodes.state_row(width))
    rows["cutoff"] = table["cutoff"].cast(pa.int64()).to_numpy()
    for field, column in {
        "count": "event_count",
        "last": "last_event_micros",
        "risk": "risk",
    }.items():
        rows[field] = table[column].to_numpy()
    rows["state"] = pc.list_flatten(table["state"]).to_numpy().reshape(-1, width)
    return rows
