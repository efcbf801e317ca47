"""The test rows, as the metrics need them."""

from dataclasses import dataclass

import numpy as np

from fraudline_featurestore.kernels.compiled import DAY, Array

BURST_GAP = 3 * DAY
"""A fraud starts a burst if its card had none for this long."""


@dataclass(frozen=True)
class Rows:
    local: Array
    """Wall-clock times."""
    card: Array
    """Numbered from 0. A row without a card has a number of its own."""
    amount: Array
    category: Array
    is_fraud: Array
    is_first: Array

    @property
    def days(self) -> float:
        """A period shorter than a day counts as one, rather than be extrapolated."""
        return max(1.0, float(np.ptp(self.local)) / DAY)


def first_frauds(card: Array, time: Array, is_fraud: Array) -> Array:
    """Which rows start a burst."""
    frauds = np.flatnonzero(is_fraud)
    frauds = frauds[np.lexsort((time[frauds], card[frauds]))]
    follows = (np.diff(card[frauds]) == 0) & (np.diff(time[frauds]) < BURST_GAP)
    is_first = np.array(is_fraud, np.bool_)
    is_first[frauds[1:][follows]] = False
    return is_first
