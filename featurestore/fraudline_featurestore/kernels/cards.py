"""Card history: a card's latest events in time order, its temporal neighbours."""

import numpy as np

from fraudline_featurestore.kernels.compiled import Array, kernel

CONTEXT = 32
"""How many earlier events of its card a score may read, on every path."""
KEPT = CONTEXT + 8
"""The spare ones give a slightly late event its whole context."""

EVENT = np.dtype([("time", "<i8"), ("merchant", "<i8"), ("amount", "<f4"), ("category", "<u4")])
CARD = np.dtype([("total", "<i8"), ("events", EVENT, (KEPT,))])


@kernel
def advance(
    cards: Array, slots: Array, events: Array, cutoffs: Array, context: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Inserts each event into `cards[slot]`, after any with the same time. Slot -1 has no card.

    Returns runs of events, each up to `context` earlier ones and then the event itself; every
    entry's depth in its run; where each event stands; whether its context was cut short by
    eviction; and how many of the card's events are certain to precede its cutoff.
    """
    runs = np.empty(len(events) * (context + 1), EVENT)
    depth = np.empty(len(runs), np.int64)
    at = np.empty(len(events), np.int64)
    evicted = np.zeros(len(events), np.bool_)
    settled = np.zeros(len(events), np.int64)
    end = 0
    for i in range(len(events)):
        count = 0
        if slots[i] >= 0:
            card = cards[slots[i]]
            kept, total = card["events"], card["total"]
            size = min(total, KEPT)
            place = _count_before(kept, size, events[i]["time"] + 1)
            count = min(place, context)
            for k in range(count):
                runs[end + k] = kept[place - count + k]
            evicted[i] = total > KEPT and place < CONTEXT
            before_cutoff = _count_before(kept, place, cutoffs[i])
            if before_cutoff:
                settled[i] = total - size + before_cutoff
            _insert(kept, size, place, events, i)
            card["total"] = total + 1
        runs[end + count] = events[i]
        for k in range(count + 1):
            depth[end + k] = k
        at[i] = end + count
        end += count + 1
    return runs[:end], depth[:end], at, evicted, settled


@kernel
def drop_oldest(cards: Array, slots: Array) -> None:
    """Removes one event from `cards[slot]` for each of the slots."""
    blank = np.zeros(1, EVENT)
    for slot in slots:
        if slot >= 0 and cards[slot]["total"]:
            kept, total = cards[slot]["events"], cards[slot]["total"]
            if total <= KEPT:
                for k in range(total - 1):
                    kept[k] = kept[k + 1]
                kept[total - 1] = blank[0]
            cards[slot]["total"] = total - 1


@kernel
def _count_before(kept: Array, size: int, time: int) -> int:
    while size and kept[size - 1]["time"] >= time:
        size -= 1
    return size


@kernel
def _insert(kept: Array, size: int, place: int, events: Array, i: int) -> None:
    if size < KEPT:
        for k in range(size, place, -1):
            kept[k] = kept[k - 1]
        kept[place] = events[i]
    elif place:
        for k in range(place - 1):
            kept[k] = kept[k + 1]
        kept[place - 1] = events[i]
