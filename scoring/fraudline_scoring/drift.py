"""How far live traffic has moved from what a release was validated on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fraudline_featurestore import decisions
from fraudline_featurestore.kernels.compiled import DAY, Array
from fraudline_featurestore.kernels.merchants import FRAUD
from fraudline_featurestore.store.live import LiveStore
from fraudline_model_repo.manifest import Histogram, Manifest

SAMPLE = 1_000
_FEWEST = 300
_FEWEST_LABELS = 20
_FLOOR = 1e-3


@dataclass(frozen=True)
class Drift:
    """Population stability indices. Above 0.25 is commonly taken for a real shift."""

    score: float
    features: dict[str, float]


def histogram(values: Array, weight: Array) -> Histogram:
    """Up to ten bins of about equal weight, and one for missing values."""
    known = np.isfinite(values)
    edges: tuple[float, ...] = ()
    if known.any():
        deciles = np.arange(1, 10) / 10
        found = np.quantile(values[known], deciles, weights=weight[known], method="inverted_cdf")
        edges = tuple(np.unique(found).tolist())
    return Histogram(edges=edges, shares=tuple(_shares(values, edges, weight).round(5).tolist()))


def drift(live: LiveStore, manifest: Manifest) -> Drift | None:
    """From a sample of the retry window. Less than a day of traffic would show only its hours."""
    sample = [
        d
        for d in map(decisions.decode, live.some_decisions(SAMPLE))
        if d.release == manifest.release
    ]
    if len(sample) < _FEWEST or np.ptp([decision.event.time for decision in sample]) < DAY:
        return None
    features = np.array([np.frombuffer(decision.features, "<f4") for decision in sample])
    return Drift(
        _stability(np.array([decision.score for decision in sample]), manifest.score_histogram),
        {
            feature.name: _stability(column, reference)
            for feature, column, reference in zip(
                manifest.features, features.T, manifest.histograms, strict=True
            )
        },
    )


def label_delay(live: LiveStore) -> float | None:
    """The median seconds from a fraud to its report, over the latest 30 days of reports."""
    frauds = np.frombuffer(b"".join(live.some_frauds(SAMPLE)), FRAUD)
    recent = frauds[frauds["known"] > frauds["known"].max(initial=0) - 30 * DAY]
    if len(recent) < _FEWEST_LABELS:
        return None
    return float(np.median(recent["known"] - recent["time"]) / 1e6)


def _shares(values: Array, edges: Sequence[float], weight: Array | None = None) -> Array:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    counts = np.bincount(bins, weight, len(edges) + 2)
    shares: Array = counts / counts.sum()
    return shares


def _stability(values: Array, reference: Histogram) -> float:
    now, then = _shares(values, reference.edges) + _FLOOR, np.add(reference.shares, _FLOOR)
    return float((now - then) @ np.log(now / then))
