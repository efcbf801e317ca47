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
    """A state, and how many of the account's events precede its cutoff."""
    return np.dtype([("cutoff", "<i8"), ("count", "<i8"), ("state", "<f4", (width,))])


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
    """As `profiles.choose`: each visit's state, and whether it is stale or no longer online."""
    blank = np.zeros(1, records.dtype)
    pairs = np.frombuffer(records.tobytes() + blank.tobytes(), records.dtype)["rows"]
    return _choose(pairs["cutoff"], pairs["count"], pairs["state"], slots, settled, cutoffs)


@kernel
def _choose(
    taken: Array, counts: Array, states: Array, slots: Array, settled: Array, cutoffs: Array
) -> tuple[Array, Array, Array]:
    chosen = np.zeros((len(slots), states.shape[2]), np.float32)
    stale, gone = np.zeros(len(slots), np.bool_), np.zeros(len(slots), np.bool_)
    for i in range(len(slots)):
        row = int(taken[slots[i], 0] > cutoffs[i])
        gone[i] = taken[slots[i], row] > cutoffs[i]
        if not gone[i]:
            chosen[i] = states[slots[i], row]
            stale[i] = counts[slots[i], row] < settled[i]
    return chosen, stale, gone
