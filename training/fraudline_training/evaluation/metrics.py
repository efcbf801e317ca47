"""How well some scores tell the test rows' frauds from the rest."""

from dataclasses import dataclass

import numpy as np
from sklearn import metrics

from fraudline_featurestore.kernels.compiled import DAY, Array
from fraudline_model_repo.manifest import OperatingPoint
from fraudline_scoring.lineup import Budgets
from fraudline_training.evaluation.bootstrap import Ranking, estimate
from fraudline_training.evaluation.results import Estimate, Group, Metrics, Outcome
from fraudline_training.evaluation.rows import Rows

RATES = (0.0001, 0.0005, 0.001, 0.005, 0.01)
STRICT_RATE = 0.001
TOP_CARDS = 100
_MOST_CATEGORIES = 15


@dataclass(frozen=True)
class Yardstick:
    small_amount: float
    top_cards: int
    budgets: Budgets

    def small(self, rows: Rows) -> Array:
        is_small: Array = rows.is_fraud & (abs(rows.amount) < self.small_amount)
        return is_small


@dataclass(frozen=True)
class Points:
    """The thresholds that the validation period gave."""

    by_budget: tuple[OperatingPoint, ...]
    best_f1: OperatingPoint

    def within(self, budget: float) -> float:
        return min(p.threshold for p in self.by_budget if p.false_positive_rate <= budget)


def measure(rows: Rows, scores: Array, points: Points, yardstick: Yardstick) -> Metrics:
    ranking, budgets = Ranking(rows, scores), yardstick.budgets

    def within(budget: float) -> Outcome:
        return outcome(rows, scores, points.within(budget), budget)

    def strict_recall(among: Array) -> Estimate | None:
        return estimate(ranking.recall(among, STRICT_RATE)) if among.any() else None

    return Metrics(
        average_precision=estimate(ranking.average_precision()),
        auc=float(metrics.roc_auc_score(rows.is_fraud, scores)),
        brier=float(metrics.brier_score_loss(rows.is_fraud, scores)),
        recall_at_false_positive_rate={
            f"{rate:g}": ranking.recall(rows.is_fraud, rate, resamples=0).item() for rate in RATES
        },
        first_fraud_recall=strict_recall(rows.is_first),
        small_amount_recall=strict_recall(yardstick.small(rows)),
        card_precision=card_precision(rows, scores, yardstick.top_cards),
        best_f1=outcome(rows, scores, points.best_f1.threshold),
        review=within(budgets.review),
        decline=within(budgets.decline),
        budgets=[within(budget) for budget in sorted({*RATES, budgets.review, budgets.decline})],
        categories=_categories(rows, scores >= points.within(budgets.review)),
    )


def outcome(rows: Rows, scores: Array, threshold: float, budget: float | None = None) -> Outcome:
    flagged = scores >= threshold
    passed, false, missed, caught = np.bincount(2 * rows.is_fraud + flagged, minlength=4).tolist()
    recall, false_rate = caught / (caught + missed), false / (false + passed)
    return Outcome(
        threshold=threshold,
        budget=budget,
        true_positives=caught,
        false_positives=false,
        false_negatives=missed,
        true_negatives=passed,
        precision=caught / max(caught + false, 1),
        recall=recall,
        f1=2 * caught / (2 * caught + false + missed),
        accuracy=(caught + passed) / len(scores),
        balanced_accuracy=(recall + 1 - false_rate) / 2,
        false_positive_rate=false_rate,
        false_alerts_a_day=false / rows.days,
        amount_stopped=fraud_amount(rows, flagged),
    )


def fraud_amount(rows: Rows, among: Array) -> float:
    """A fraudulent refund is a loss too."""
    return float(abs(rows.amount[rows.is_fraud & among]).sum())


def card_precision(rows: Rows, scores: Array, k: int = TOP_CARDS) -> float:
    """The defrauded share of each day's k riskiest cards, less those caught before, as a mean."""
    day, caught = rows.local // DAY, np.zeros(rows.card.max() + 1, np.bool_)
    order = np.lexsort((-scores, day))
    days = np.split(order, np.flatnonzero(np.diff(day[order])) + 1)
    for today in days:
        cards = rows.card[today][~caught[rows.card[today]]]
        top = cards[np.sort(np.unique(cards, return_index=True)[1])[:k]]
        caught[np.intersect1d(top, rows.card[today][rows.is_fraud[today]])] = True
    return float(caught.sum() / k / len(days))


def _categories(rows: Rows, flagged: Array) -> list[Group]:
    """Those with the most frauds."""
    names, which, frauds = np.unique(
        rows.category[rows.is_fraud], return_inverse=True, return_counts=True
    )
    recalls = np.bincount(which, flagged[rows.is_fraud]) / frauds
    commonest = (-frauds).argsort(kind="stable")[:_MOST_CATEGORIES]
    return [Group(names[k], int(frauds[k]), float(recalls[k])) for k in commonest]
