"""The report's curves, thinned to a size that a page can hold."""

import numpy as np
from scipy.special import expit
from sklearn.metrics import precision_recall_curve, roc_curve

from fraudline_featurestore.kernels.compiled import Array
from fraudline_training.curves import Curves
from fraudline_training.evaluation.results import Line, Lines
from fraudline_training.evaluation.rows import Rows

_POINTS = 200
_LOSS_POINTS = 80
_SCORE_EDGES = expit(np.arange(-9.0, 6.0, 1.25))
_FRAUDS_A_BIN = 5


def lines(rows: Rows, scores: Array, is_small: Array, curves: Curves) -> Lines:
    precision, recall, _ = precision_recall_curve(rows.is_fraud, scores, drop_intermediate=True)
    rates, recalls, _ = roc_curve(rows.is_fraud, scores)
    return Lines(
        precision_by_recall=_thinned(recall[::-1], precision[::-1]),
        recall_by_false_positive_rate=_thinned(rates, recalls),
        fraud_rate_by_score=_reliability(rows.is_fraud, scores),
        small_fraud_scores=_cumulative(scores[is_small]),
        large_fraud_scores=_cumulative(scores[rows.is_fraud & ~is_small]),
        loss_by_step={name: _smoothed(np.array(losses)) for name, losses in curves.items()},
    )


def _reliability(is_fraud: Array, scores: Array) -> Line:
    """Bins of equal width in log-odds, joined until each has or expects a few frauds."""
    bins = _SCORE_EDGES.searchsorted(scores)
    totals = np.stack([np.bincount(bins, weights) for weights in (scores, is_fraud, None)], axis=1)
    points, held = [], np.zeros(3)
    for total in totals:
        held = held + total
        if max(held[:2]) >= _FRAUDS_A_BIN:
            points.append(held[:2] / held[2])
            held = np.zeros(3)
    return _thinned(*np.reshape(points, (-1, 2)).T)


def _cumulative(scores: Array) -> Line:
    return _thinned(np.sort(scores), np.arange(1, len(scores) + 1) / max(len(scores), 1))


def _smoothed(losses: Array) -> Line:
    pieces = np.array_split(losses, min(len(losses), _LOSS_POINTS))
    return _thinned(*np.array([piece.mean(0) for piece in pieces]).T)


def _thinned(x: Array, y: Array) -> Line:
    kept = np.linspace(0, len(x) - 1, min(len(x), _POINTS)).round().astype(int)
    return [float(f"{v:.5g}") for v in x[kept]], [float(f"{v:.5g}") for v in y[kept]]
