from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fraudline_featurestore.kernels.compiled import DAY
from fraudline_training.evaluation.bootstrap import RESAMPLES, Ranking, estimate
from fraudline_training.evaluation.metrics import card_precision, outcome
from fraudline_training.evaluation.rows import Rows, first_frauds

RNG = np.random.default_rng(0)
SIZE = 3_000
CARD, TIME = RNG.integers(60, size=SIZE), RNG.integers(20 * DAY, size=SIZE)
IS_FRAUD = RNG.random(SIZE) < np.where(CARD < 12, 0.2, 0.005)
ROWS = Rows(
    TIME,
    CARD,
    RNG.normal(50, 40, SIZE),
    np.full(SIZE, ""),
    IS_FRAUD,
    first_frauds(CARD, TIME, IS_FRAUD),
)
# Some cards' frauds are all easy, and others' all hard.
SCORES = RNG.normal(size=SIZE) + IS_FRAUD * (1 + 3 * (CARD % 2))
TIED = SCORES.round(1)


def test_every_resample_is_what_scikit_learn_gives_for_those_cards():
    ranking, rng = Ranking(ROWS, TIED), np.random.default_rng(0)
    precisions, recalls = ranking.average_precision(), ranking.recall(ROWS.is_first, 0.01)
    assert len(precisions) == RESAMPLES + 1
    drawn = [np.arange(60), *(rng.integers(60, size=60) for _ in range(3))]
    for cards, precision, recall in zip(drawn, precisions, recalls, strict=False):
        rows = np.concatenate([np.flatnonzero(card == CARD) for card in cards])
        truth, scores = IS_FRAUD[rows], TIED[rows]
        assert precision == pytest.approx(metrics.average_precision_score(truth, scores))
        rates, _, cuts = metrics.roc_curve(truth, scores, drop_intermediate=False)
        caught = scores[ROWS.is_first[rows]] >= cuts[rates <= 0.01][-1]
        assert recall == pytest.approx(caught.mean())


def test_an_interval_by_card_is_wider_than_one_by_row():
    by_card, by_row = (
        estimate(Ranking(rows, SCORES).average_precision())
        for rows in (ROWS, replace(ROWS, card=np.arange(SIZE)))
    )
    assert by_card.low < by_row.low < by_card.value < by_row.high < by_card.high


def test_an_outcome_is_what_scikit_learn_gives():
    found, flagged = outcome(ROWS, TIED, 2.0), TIED >= 2.0
    for name in ("precision", "recall", "f1", "accuracy", "balanced_accuracy"):
        expected = getattr(metrics, f"{name}_score")(IS_FRAUD, flagged)
        assert getattr(found, name) == pytest.approx(expected)
    assert found.amount_stopped == pytest.approx(abs(ROWS.amount)[flagged & IS_FRAUD].sum())
    assert found.false_alerts_a_day == pytest.approx((flagged & ~IS_FRAUD).sum() / 20, 0.01)
    assert outcome(ROWS, TIED, 99).precision == 0


def test_card_precision_is_the_handbooks():
    table = pd.DataFrame({"card": CARD, "score": SCORES, "is_fraud": IS_FRAUD})
    caught, shares = set(), []
    for _, day in table.groupby(TIME // DAY):
        top = day[~day.card.isin(caught)].groupby("card").max().nlargest(3, "score")
        caught.update(top.index[top.is_fraud])
        shares.append(top.is_fraud.sum() / 3)
    assert card_precision(ROWS, SCORES, 3) == pytest.approx(np.mean(shares))


def test_a_burst_starts_after_three_days_without_fraud_on_its_card():
    card, day = np.array([1, 1, 2, 1, 1, 1]), np.array([2, 0, 1, 4, 6, 7])
    is_fraud = np.array([True, True, True, True, False, True])
    assert first_frauds(card, day * DAY, is_fraud).tolist() == [0, 1, 1, 0, 0, 1]
