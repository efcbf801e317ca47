"""Reading and advancing the live views. Every call belongs inside `LiveStore.writing()`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fraudline_featurestore.events import Extras
from fraudline_featurestore.frame import Frame
from fraudline_featurestore.kernels import cards, counterparties, merchants, profiles
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import Array, kernel
from fraudline_featurestore.keys import NO_KEY
from fraudline_featurestore.store.live import CARDS, FRAUDS, MERCHANTS, LiveStore
from fraudline_featurestore.store.neighbourhood import Asked, Outlook, Visits
from fraudline_featurestore.store.nodes import card_features
from fraudline_featurestore.store.snapshots import SnapshotStore


class Soundness(NamedTuple):
    """For each event, how its context may fall short of what a replay of history would see."""

    snapshot_time: Array
    stale: Array
    partial: Array


class Arrival:
    """A batch of new events, in order, with the state of their cards and merchants."""

    def __init__(
        self, live: LiveStore, calendar: Calendar, card_keys: Sequence[int], events: Array
    ) -> None:
        self._live, self._calendar, self._events = live, calendar, events
        self._times = events["time"].copy()
        self._local = calendar.local(self._times)
        self._cutoffs = calendar.cutoffs(self._local)
        merchant_keys = events["merchant"].tolist()
        self._pairs = list(zip(card_keys, merchant_keys, strict=True))
        self._card_keys, self._card_slots = _slots(card_keys)
        self._merchant_keys, self._merchant_slots = _slots(merchant_keys)

    def record(self) -> None:
        """Adds the events to the live views."""
        self._advance_cards(0)
        self._advance_merchants(merchants.NO_LABELS)

    def withdraw(self) -> None:
        """Takes the events out of the live views. They must be their cards' oldest, in order."""
        states = self._live.states(CARDS, self._card_keys, cards.CARD)
        cards.drop_oldest(states, self._card_slots)
        self._live.put_states(CARDS, self._card_keys, states)
        states = self._live.states(MERCHANTS, self._merchant_keys, merchants.ACTIVITY)
        merchants.count_out(states, self._merchant_slots, self._local)
        self._live.put_states(MERCHANTS, self._merchant_keys, states)

    def record_and_frame(
        self,
        snapshots: SnapshotStore,
        extras: Extras,
        label_delay: int,
        outlook: Outlook | None = None,
    ) -> tuple[Frame, Soundness]:
        """Adds the events, and returns what each found, the earlier ones of the batch included."""
        runs, depth, at, card_evicted, card_settled = self._advance_cards(cards.CONTEXT)
        visits = outlook and outlook.graph and self._visit(outlook, runs, depth, at, label_delay)
        activity, merchant_evicted, merchant_settled = self._advance_merchants(label_delay)
        published, online = snapshots.profiles(self._pairs)
        card_rows, merchant_rows, *soundness = profiles.choose(
            online,
            published,
            self._cutoffs,
            card_settled,
            merchant_settled,
            card_evicted | merchant_evicted,
        )
        local = self._calendar.local(runs["time"].copy())
        around = visits.counterparties(snapshots, self._cutoffs, *soundness) if visits else None
        states = None
        if outlook and (wanted := outlook.card_states):
            own = self._card_keys, self._card_slots, card_settled
            asked = Asked(wanted.release or outlook.release, wanted.width, *own)
            states = card_features(asked.rows(snapshots, self._cutoffs, *soundness))
        found = activity, card_rows, merchant_rows, extras, around, states
        frame = Frame(runs, local, depth, at, *found)
        return frame, Soundness(*soundness)

    def _advance_cards(self, context: int) -> tuple[Array, Array, Array, Array, Array]:
        states = self._live.states(CARDS, self._card_keys, cards.CARD)
        found = cards.advance(states, self._card_slots, self._events, self._cutoffs, context)
        self._live.put_states(CARDS, self._card_keys, states)
        return found

    def _advance_merchants(self, delay: int) -> tuple[Array, Array, Array]:
        keys, slots = self._merchant_keys, self._merchant_slots
        states, frauds, spans = self._merchants(keys, delay)
        found = merchants.advance(
            states, slots, self._times, self._local, frauds, spans, delay, merchants.FRAUDS_KEPT
        )
        self._live.put_states(MERCHANTS, keys, states)
        return found

    def _visit(self, outlook: Outlook, runs: Array, depth: Array, at: Array, delay: int) -> Visits:
        """Counts each event in a copy only, so that the batch's later ones see it."""
        assert outlook.graph
        most = outlook.graph.neighbours
        neighbours, edges = counterparties.latest(runs, depth, at, most)
        keys, slots = _slots(neighbours.ravel().tolist())
        states, frauds, spans = self._merchants(keys, delay)
        times, local = self._times.repeat(most), self._local.repeat(most)
        roles = np.full(len(slots), merchants.READS)
        roles[::most] |= merchants.COUNTS
        activity, evicted, settled = merchants.advance(
            states, slots, times, local, frauds, spans, delay, merchants.FRAUDS_KEPT, roles
        )
        found = np.concatenate([edges.reshape(len(slots), -1), activity], axis=1)
        return Visits(outlook.release, outlook.graph, keys, slots, found, evicted, settled)

    def _merchants(self, keys: list[int], delay: int) -> tuple[Array, Array, Array]:
        """Their activity, their frauds end to end, and the span of each among those."""
        states = self._live.states(MERCHANTS, keys, merchants.ACTIVITY)
        lists = (
            [b""] * len(keys) if delay == merchants.NO_LABELS else self._live.values(FRAUDS, keys)
        )
        frauds = np.frombuffer(bytearray().join(lists), merchants.FRAUD)
        spans = _spans(np.array([len(packed) for packed in lists], np.int64) // frauds.itemsize)
        return states, frauds, spans


def _slots(keys: Sequence[int]) -> tuple[list[int], Array]:
    """The distinct keys, and where each of `keys` stands among them; -1 for a missing one."""
    places = {NO_KEY: -1}
    slots = [places.setdefault(key, len(places) - 1) for key in keys]
    return list(places)[1:], np.array(slots, np.int64)


@kernel
def _spans(lengths: Array) -> Array:
    spans, start = np.empty((len(lengths), 2), np.int64), 0
    for k in range(len(lengths)):
        spans[k, 0], spans[k, 1] = start, start + lengths[k]
        start += lengths[k]
    return spans
