"""Every node of a release's window graphs, with its latest two states.

Refresh, backfill and training all move them on with `GraphNodes`.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.kernels.windows import PAID
from fraudline_featurestore.keys import NO_KEY
from fraudline_featurestore.offline.window_graphs import (
    Graphs,
    GraphStep,
    connect,
    propagate,
    whole_windows,
)
from fraudline_featurestore.sql import Database
from fraudline_featurestore.store.nodes import state_record

_NO_NODE = 0


class GraphNodes:
    """`records[slot]` is the `state_record` of `keys[slot]`. Slot 0 stays blank."""

    def __init__(self, keys: Array, records: Array) -> None:
        self.keys, self.records = keys, records
        self._slots = {key: slot for slot, key in enumerate(keys.tolist())}

    @staticmethod
    def none(width: int) -> GraphNodes:
        return GraphNodes(np.array([NO_KEY]), np.zeros(1, state_record(width)))

    def __len__(self) -> int:
        """The arrays may be longer."""
        return len(self._slots)

    def slots(self, keys: Array) -> Array:
        """The blank slot for a key that is not there."""
        return np.array([self._slots.get(key, _NO_NODE) for key in keys.tolist()], np.int64)

    def roll(
        self, db: Database, events: str, step: GraphStep, calendar: Calendar
    ) -> Iterator[tuple[int, Array]]:
        """Yields each cutoff that has new states once it is reached, and the slots with those."""
        pieces = whole_windows(db, events, calendar, step.encoder.window)
        for cutoff, period in groupby(pieces, lambda entries: int(entries["cutoff"][0])):
            active = []
            for entries in period:
                graphs = self.enter(entries, step.encoder, calendar)
                latest, slots = self.records["rows"][:, 0], graphs.nodes
                risks = propagate(step.call, graphs, latest["state"], slots, slots)
                # A card's risk is that of its last visit as a payer.
                paying = np.flatnonzero(graphs.features[:, PAID])[::-1]
                cards, last = np.unique(slots[paying], return_index=True)
                latest["risk"][cards] = risks[paying[last]]
                active.append(np.unique(slots))
            yield cutoff, np.unique(np.concatenate(active))

    def enter(self, entries: Array, encoder: Encoder, calendar: Calendar) -> Graphs:
        """Counts a piece's events in the rows of its cutoff, and returns its graphs over slots."""
        parties = np.stack([entries["card"], entries["event"]["merchant"]], 1)
        keys = np.unique(parties[parties != NO_KEY])
        parties = np.where(parties == NO_KEY, -1, keys.searchsorted(parties))
        slots, cutoff = self._admit(keys), entries["cutoff"][0]
        rows = self.records["rows"]
        latest = rows[:, 0]
        behind = slots[latest["cutoff"][slots] != cutoff]
        rows[behind, 1] = latest[behind]
        latest["risk"][slots[latest["count"][slots] == 0]] = np.nan
        last = latest["last"][slots]
        graphs = connect(entries, parties, last, encoder, calendar)
        latest["cutoff"][slots], latest["last"][slots] = cutoff, last
        latest["count"][slots] += np.bincount(parties[:, 0] + 1, minlength=len(keys) + 1)[1:]
        return replace(graphs, nodes=slots[graphs.nodes])

    def _admit(self, keys: Array) -> Array:
        known = self._slots
        slots = np.array([known.setdefault(key, len(known)) for key in keys.tolist()], np.int64)
        if len(known) > len(self.keys):
            self.keys, self.records = (
                np.r_[array, np.zeros(len(known), array.dtype)]
                for array in (self.keys, self.records)
            )
        self.keys[slots] = keys
        return slots
