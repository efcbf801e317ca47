"""What one event says by itself, given the norms that a release learned in training."""

import numpy as np

from fraudline_featurestore.kernels.calendar import part_of_day
from fraudline_featurestore.kernels.compiled import Array, kernel

AMOUNT_BINS = 64
_BINS_PER_LOG = 4.0

LOG_AMOUNT, NIGHT, CATEGORY_RISK, SURPRISE, RISK = range(5)
WIDTH = 5


@kernel
def amount_bin(amount: float) -> int:
    """Bin 0 is for refunds. The others are each about 28% wider than the last."""
    return 0 if amount < 0 else min(AMOUNT_BINS - 1, 1 + int(np.log1p(amount) * _BINS_PER_LOG))


@kernel
def find(codes: Array, code: int) -> int:
    """Where a category stands in the sorted `codes`; one past the end if it is unknown."""
    place = np.searchsorted(codes, code)
    return int(place) if place < len(codes) and codes[place] == code else len(codes)


@kernel
def find_all(codes: Array, events: Array) -> Array:
    places = np.empty(len(events), np.int64)
    for e in range(len(events)):
        places[e] = find(codes, events[e]["category"])
    return places


@kernel
def describe(events: Array, local: Array, codes: Array, norms: Array) -> Array:
    """[E, WIDTH]. `norms[category, amount bin]` holds the last three traits."""
    traits = np.empty((len(events), WIDTH), np.float32)
    for e in range(len(events)):
        amount = np.float64(events[e]["amount"])
        category, size = find(codes, events[e]["category"]), amount_bin(amount)
        traits[e, LOG_AMOUNT] = np.sign(amount) * np.log1p(abs(amount))
        traits[e, NIGHT] = part_of_day(local[e]) == 0
        for k in range(CATEGORY_RISK, WIDTH):
            traits[e, k] = norms[category, size, k - CATEGORY_RISK]
    return traits


@kernel
def amount_bins(amounts: Array) -> Array:
    return np.array([amount_bin(np.float64(amount)) for amount in amounts])
