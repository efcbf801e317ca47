"""Events streamed from DuckDB one key after another, so that memory holds one chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fraudline_featurestore.events import pack_batch
from fraudline_featurestore.kernels import profiles
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import NO_KEY, Entity
from fraudline_featurestore.sql import Database

CHUNK_ROWS = 32_768


@dataclass(frozen=True, slots=True)
class Chunk:
    batch: pa.RecordBatch
    events: Array
    local: Array
    keys: Array
    """Distinct, in order. The first may go on from the chunk before."""
    slots: Array
    """Where each event's key stands in `keys`; -1 if it has none."""

    def advance_profiles(self, states: Array, calendar: Calendar) -> tuple[Array, Array]:
        cutoffs, following = calendar.cutoffs(self.local), calendar.cutoffs(self.local, 1)
        return profiles.advance(states, self.slots, self.events, self.local, cutoffs, following)


def in_order(db: Database, query: str, first: str) -> Iterator[pa.RecordBatch]:
    """The query's rows by the column `first`, then time, then commit. `db` stays free."""
    with db.cursor() as cursor:
        ordered = cursor.execute(f"FROM ({query}) ORDER BY {first}, event_time, seq")
        yield from ordered.to_arrow_reader(CHUNK_ROWS)


def by_key(
    db: Database, query: str, entity: Entity, calendar: Calendar, order: str = ""
) -> Iterator[Chunk]:
    """Keys come in their own order, or in that of a column `order` that is one for each key."""
    for batch in in_order(db, query, order or entity):
        keys, events = batch[entity].to_numpy(), pack_batch(batch)
        starts = np.r_[True, keys[1:] != keys[:-1]]
        slots = np.where(keys == NO_KEY, -1, starts.cumsum() - 1)
        yield Chunk(batch, events, calendar.local(events["time"].copy()), keys[starts], slots)


class Portions:
    """Hands out a stream's rows in portions of any size."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches = batches
        self._rest: pa.RecordBatch | None = None

    def take(self, rows: int) -> pa.RecordBatch:
        pieces = []
        while rows:
            batch = self._rest or next(self._batches)
            pieces.append(batch[:rows])
            self._rest, rows = batch[rows:], rows - len(pieces[-1])
        return pa.concat_batches(pieces)


class Carried:
    """Blank state for each key of a chunk, but for one that goes on from the chunk before."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._key, self._states = NO_KEY, np.zeros(1, dtype)

    def states(self, chunk: Chunk) -> Array:
        states = np.zeros(len(chunk.keys), self._states.dtype)
        if chunk.keys[0] == self._key:
            states[0] = self._states[-1]
        self._key, self._states = chunk.keys[-1], states
        return states
