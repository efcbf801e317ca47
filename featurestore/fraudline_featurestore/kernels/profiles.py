"""Profiles: running totals over all of a card's or a merchant's events before a cutoff.

Totals never expire, so a key gets a new row only at the cutoff after it had events.
"""

import numpy as np

from fraudline_featurestore.kernels.calendar import part_of_day
from fraudline_featurestore.kernels.compiled import DAY, Array, kernel

TOTALS = (
    "count",
    "first_day",
    "amount_sum",
    "amount_max",
    "log_amount_sum",
    "log_amount_squares",
    "night_count",
    "morning_count",
    "midday_count",
    "evening_count",
)
CUTOFF, COUNT, FIRST_DAY, SUM, MAX, LOG_SUM, LOG_SQUARES, PARTS = range(8)
WIDTH = 1 + len(TOTALS)

PROFILE = np.dtype([("rows", "<f8", (2, WIDTH))])
"""A key's latest row and the one before it. A row is its cutoff, then the `TOTALS`."""


@kernel
def choose(
    online: Array,
    published: Array,
    cutoffs: Array,
    card_settled: Array,
    merchant_settled: Array,
    evicted: Array,
) -> tuple[Array, Array, Array, Array, Array]:
    """Each event's rows, the latest not after its cutoff, from its card's and merchant's `online`.

    Also returns the cutoff of the snapshot read, and whether it is stale or partial. Live state
    knows of `settled` events before the cutoff: a row that counts fewer is due for a refresh.
    """
    chosen = np.zeros((2, len(cutoffs), WIDTH))
    stale, partial = cutoffs > published, evicted.copy()
    for i in range(len(cutoffs)):
        for side, settled in enumerate((card_settled[i], merchant_settled[i])):
            if not _choose(online[2 * i + side]["rows"], cutoffs[i], chosen[side, i]):
                partial[i] = True
            elif chosen[side, i, COUNT] < settled:
                stale[i] = True
    return chosen[0], chosen[1], np.minimum(cutoffs, published), stale, partial


@kernel
def advance(
    profiles: Array, slots: Array, events: Array, local: Array, cutoffs: Array, following: Array
) -> tuple[Array, Array]:
    """Adds events, in time order for each key, to the rows of their `following` cutoffs.

    Returns the row that each event reads, and the row that it leaves.
    """
    read, left = np.zeros((len(slots), WIDTH)), np.zeros((len(slots), WIDTH))
    for i in range(len(slots)):
        if slots[i] < 0:
            continue
        rows = profiles[slots[i]]["rows"]
        _choose(rows, cutoffs[i], read[i])
        if rows[0, CUTOFF] != following[i]:
            _copy(rows[0], rows[1])
            rows[0, CUTOFF] = following[i]
        row, amount = rows[0], abs(np.float64(events[i]["amount"]))
        if row[COUNT] == 0:
            row[FIRST_DAY] = local[i] // DAY
        row[COUNT] += 1
        row[SUM] += amount
        row[MAX] = max(row[MAX], amount)
        row[LOG_SUM] += np.log1p(amount)
        row[LOG_SQUARES] += np.log1p(amount) ** 2
        row[PARTS + part_of_day(local[i])] += 1
        _copy(row, left[i])
    return read, left


@kernel
def _choose(rows: Array, cutoff: int, out: Array) -> bool:
    for k in range(2):
        if rows[k, CUTOFF] <= cutoff:
            _copy(rows[k], out)
            return True
    return False


@kernel
def _copy(source: Array, target: Array) -> None:
    for k in range(WIDTH):
        target[k] = source[k]
