"""Takes the profile snapshots that are due: appends them to history, then publishes them."""

import numpy as np
import pyarrow as pa

from fraudline_featurestore.fields import TIME
from fraudline_featurestore.kernels import profiles
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import NO_KEY, Entity, key_text
from fraudline_featurestore.offline.stream import CHUNK_ROWS, by_key
from fraudline_featurestore.sql import Database
from fraudline_featurestore.store import history
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.store.snapshots import Mark, profile_view
from fraudline_featurestore.workspace import Workspace


def profile_columns(entity: Entity) -> pa.Schema:
    """Of two rows for one key and cutoff, the later `created` counts events that came late."""
    totals = dict.fromkeys(profiles.TOTALS, pa.float64())
    return pa.schema({f"{entity}_key": pa.string(), "cutoff": TIME, "created": TIME, **totals})


def refresh(
    workspace: Workspace, entity: Entity, until: int, now: int, *, afresh: bool = False
) -> Mark:
    """Brings one profile view up to the last cutoff at or before both `until` and `now`.

    It adds only the events that the view lacks. A key with a late event is totalled afresh, so
    the view always equals a replay of history. Killed at any point, it publishes nothing.
    `afresh` replaces the view, online and in history, after transactions were removed.
    """
    with (
        workspace.lock("refresh"),
        workspace.database() as db,
        open_live(workspace) as live,
        open_snapshots(workspace) as store,
    ):
        old = store.mark(entity)
        cutoff = max(old.cutoff, workspace.calendar.cutoff(min(until, now)))
        view, columns = profile_view(entity), profile_columns(entity)
        # A store that was rebuilt has lost count of the parts.
        numbers = [int(part.stem) for part in history.parts(workspace, view) if afresh]
        new = Mark(max([old.refreshes, *numbers]) + 1, cutoff, history.attach(db, workspace, live))
        with store.writing():
            if afresh:
                store.clear(view)
            query = _events_due(db, entity, Mark() if afresh else old, new)
            for batch in db.execute("SELECT key FROM late").to_arrow_reader(CHUNK_ROWS):
                store.put_values(view, batch["key"].to_pylist(), [b""] * len(batch))
            with history.writing_part(workspace, view, new.refreshes, columns) as part:
                held_keys, held = np.empty(0, np.int64), np.empty((0, profiles.WIDTH))
                for chunk in by_key(db, query, entity, workspace.calendar):
                    states = store.states(view, chunk.keys.tolist(), profiles.PROFILE)
                    _, rows = chunk.advance_profiles(states, workspace.calendar)
                    store.put_states(view, chunk.keys.tolist(), states)
                    revised = chunk.batch["revised"].to_numpy(zero_copy_only=False)
                    keys = np.r_[held_keys, chunk.keys[chunk.slots][revised]]
                    rows = np.r_[held, rows[revised]]
                    # A row is final once the next event is of another key or cutoff.
                    final = np.flatnonzero((keys[1:] != keys[:-1]) | (np.diff(rows[:, 0]) != 0))
                    part.write(_table(columns, keys[final], rows[final], now))
                    held_keys, held = keys[-1:], rows[-1:]
                part.write(_table(columns, held_keys, held, now))
            store.put_mark(entity, new)
        if afresh:
            for superseded in history.parts(workspace, view)[:-1]:
                superseded.unlink()
            store.scrub_log()
    return new


def _events_due(db: Database, entity: Entity, old: Mark, new: Mark) -> str:
    before, after = (f"make_timestamptz({mark.cutoff})" for mark in (old, new))
    db.execute(
        f"""CREATE TABLE late AS SELECT {entity} AS key, min(event_time) AS since FROM transactions
        WHERE seq > {old.seq} AND event_time < {before} AND {entity} != {NO_KEY} GROUP BY ALL"""
    )
    events = "SELECT seq, card, merchant, event_time, amount, '' AS category"
    return f"""{events}, true AS revised FROM transactions
            WHERE event_time >= {before} AND event_time < {after} AND {entity} != {NO_KEY}
        UNION ALL {events}, event_time >= since FROM transactions JOIN late ON key = {entity}
            WHERE event_time < {before}"""


def _table(columns: pa.Schema, keys: Array, rows: Array, now: int) -> pa.Table:
    times = rows[:, profiles.CUTOFF].astype(np.int64), np.full(len(keys), now)
    texts = [key_text(key) for key in keys.tolist()]
    return pa.table([texts, *times, *rows[:, profiles.COUNT :].T], schema=columns)
