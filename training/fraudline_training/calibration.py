"""Turns a model's output into a probability, and finds thresholds, on the validation period."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from fraudline_featurestore.kernels.compiled import Array
from fraudline_model_repo.manifest import Calibration, OperatingPoint

_BUDGETS = np.r_[0, np.outer(10.0 ** np.arange(-7, 0), np.arange(10, 100) / 10).ravel()]
"""Every budget of two significant digits."""
_LEAST_SLOPE = 0.05


def calibrate(chances: Array, is_fraud: Array, weight: Array) -> Calibration:
    """Platt's method. His softened targets keep a cleanly separated period from giving 0 and 1."""
    logits = np.log(chances[:, 1] + 1e-30) - np.log(chances[:, 0] + 1e-30)
    frauds, genuine = weight[is_fraud].sum(), weight[~is_fraud].sum()
    target = np.where(is_fraud, (frauds + 1) / (frauds + 2), 1 / (genuine + 2))
    fitted = LogisticRegression(alpha=1e-4, tol=1e-8, max_iter=500).fit(
        np.r_[logits, logits][:, None],
        np.repeat([1, 0], len(logits)),
        sample_weight=np.r_[weight * target, weight * (1 - target)],
    )
    slope, intercept = float(fitted.coef_[0, 0]), float(fitted.intercept_[0])
    if slope < _LEAST_SLOPE:
        # A model with no skill must still rank as it does, around the base rate.
        slope, intercept = _LEAST_SLOPE, np.log(frauds / genuine) - _LEAST_SLOPE * logits.mean()
    return Calibration(slope=slope, intercept=intercept)


def operating_points(
    scores: Array, is_fraud: Array, weight: Array
) -> tuple[tuple[OperatingPoint, ...], OperatingPoint]:
    """The lowest threshold within each budget, and the threshold of best F1."""
    rates, recalls, cuts = roc_curve(
        is_fraud, scores, sample_weight=weight, drop_intermediate=False
    )
    caught, false = recalls * weight[is_fraud].sum(), rates * weight[~is_fraud].sum()
    precisions = np.divide(caught, caught + false, out=np.ones(len(cuts)), where=caught + false > 0)
    # Halfway to the next score, so that rounding on another device moves no tied rows across.
    bounds = np.r_[1.0, cuts[1:], 0.0]
    thresholds = (bounds[:-1] + bounds[1:]) / 2

    def point(k: int) -> OperatingPoint:
        return OperatingPoint(
            threshold=thresholds[k],
            false_positive_rate=round(rates[k], 12),
            recall=recalls[k],
            precision=precisions[k],
        )

    within = np.unique(np.searchsorted(rates, _BUDGETS + 1e-13, side="right") - 1)
    f1 = 2 * caught / (caught + false + weight[is_fraud].sum())
    return tuple(map(point, within)), point(int(f1.argmax()))
