"""Intervals from resampling whole cards, as the frauds of one card are not independent."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fraudline_featurestore.kernels.compiled import Array
from fraudline_training.evaluation.results import Estimate
from fraudline_training.evaluation.rows import Rows

RESAMPLES = 1_000
_MOST_GROUPS = 20_000
"""More cards than this are drawn in groups, which are as independent and far cheaper."""
_ROUNDING = 1e-9


class Ranking:
    """One model's scores under any weighting of the cards.

    Only the frauds' scores matter as thresholds. Counting each card's rows between them once makes
    a resample far cheaper than a sort. Every ranking of the same rows gets the same resamples.
    """

    def __init__(self, rows: Rows, scores: Array) -> None:
        self._card = rows.card % _MOST_GROUPS
        self._cards = int(self._card.max()) + 1
        thresholds = np.unique(scores[rows.is_fraud])
        self._levels = len(thresholds) + 1
        self._level = len(thresholds) - thresholds.searchsorted(scores, "right")
        self._frauds, self._genuine = self._counts(rows.is_fraud), self._counts(~rows.is_fraud)

    def average_precision(self) -> Array:
        """As observed, and then in each resample."""

        def statistic(weights: Array) -> float:
            frauds, genuine = self._frauds @ weights, self._genuine @ weights
            precision = frauds.cumsum() / np.maximum((frauds + genuine).cumsum(), 1)
            return _share(frauds @ precision, frauds.sum())

        return self._resampled(statistic)

    def recall(self, among: Array, rate: float, resamples: int = RESAMPLES) -> Array:
        """Of some of the frauds, at the lowest threshold within a false-positive rate."""
        chosen = self._counts(among)

        def statistic(weights: Array) -> float:
            frauds, false = chosen @ weights, (self._genuine @ weights).cumsum()
            return _share(frauds[false <= rate * false[-1] + _ROUNDING].sum(), frauds.sum())

        return self._resampled(statistic, resamples)

    def _counts(self, chosen: Array) -> sparse.csr_array:
        places = self._level[chosen], self._card[chosen]
        return sparse.csr_array((np.ones(chosen.sum()), places), (self._levels, self._cards))

    def _resampled(self, statistic: Callable[[Array], float], resamples: int = RESAMPLES) -> Array:
        rng, cards = np.random.default_rng(0), self._cards
        drawn = (rng.integers(cards, size=cards) for _ in range(resamples))
        resampled = (statistic(np.bincount(draw, minlength=cards)) for draw in drawn)
        return np.array([statistic(np.ones(cards)), *resampled])


def estimate(values: Array) -> Estimate:
    """From a value and its resamples. One that drew none of the frauds is left out."""
    return Estimate(values[0].item(), *np.nanquantile(values, [0.025, 0.975]).tolist())


def _share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan
