"""How node states lie online: for each release and account, the latest two."""

from functools import cache
from typing import Any

import numpy as np

from fraudline_featurestore.kernels.compiled import Array, kernel
from fraudline_featurestore.sql import name

NODE_VIEW = "graph_embeddings"


def node_table(release: str) -> str:
    return name(f"nodes_{release}")


@cache
def state_row(width: int) -> np.dtype[Any]:
    """A state, with the count and the last time of the account's events before its cutoff.

    The risk is NaN unless the account is a card and the release rates cards.
    """
    facts = [("cutoff", "<i8"), ("count", "<i8"), ("last", "<i8"), ("risk", "<f4")]
    return np.dtype([*facts, ("state", "<f4", (width,))])


@cache
def state_record(width: int) -> np.dtype[Any]:
    """The latest row and the one before it."""
    return np.dtype([("rows", state_row(width), (2,))])


def width_of(packed: bytes) -> int:
    """Records are stored whole, so that a reader needs no manifest."""
    return (len(packed) - state_record(0).itemsize) // (2 * np.float32().itemsize)


def push(records: Array, slots: Array, rows: Array) -> None:
    """Adds rows, which come by slot and then cutoff, and are later than those in `records`."""
    is_last = np.r_[slots[1:] != slots[:-1], True]
    is_second_last = np.r_[is_last[1:] & ~is_last[:-1], False]
    for chosen in (is_second_last, is_last):
        pairs = records["rows"]
        pairs[slots[chosen], 1] = pairs[slots[chosen], 0]
        pairs[slots[chosen], 0] = rows[chosen]


def choose(
    records: Array, slots: Array, settled: Array, cutoffs: Array
) -> tuple[Array, Array, Array]:
    """As `profiles.choose`: each visit's row, and whether it is stale or no longer online."""
    blank = np.zeros(1, records.dtype)
    rows = np.frombuffer(records.tobytes() + blank.tobytes(), records.dtype["rows"].base)
    places, stale, gone = _choose(rows["cutoff"], rows["count"], slots, settled, cutoffs)
    return rows.take(places), stale, gone


def card_features(rows: Array) -> Array:
    """[B, 1 + D]: a card's risk, which is NaN before it has one, and its state."""
    risks = np.where(rows["count"] > 0, rows["risk"], np.float32("nan"))
    return np.concatenate([risks[:, None], rows["state"]], axis=1)


@kernel
def _choose(
    taken: Array, counts: Array, slots: Array, settled: Array, cutoffs: Array
) -> tuple[Array, Array, Array]:
    """A slot has two rows, and the last slot's are blank."""
    places = np.full(len(slots), -1)
    stale, gone = np.zeros(len(slots), np.bool_), np.zeros(len(slots), np.bool_)
    for i in range(len(slots)):
        row = 2 * slots[i] + int(taken[2 * slots[i]] > cutoffs[i])
        gone[i] = taken[row] > cutoffs[i]
        if not gone[i]:
            places[i], stale[i] = row, counts[row] < settled[i]
    return places, stale, gone
