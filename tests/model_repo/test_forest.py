import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fraudline_model_repo.forest import Forest
from fraudline_model_repo.manifest import ReleaseError


def fit(rows, labels, **parameters):
    parameters = {
        "objective": "binary",
        "max_depth": 6,
        "verbose": -1,
        "num_threads": 1,
    } | parameters
    return lightgbm.train(parameters, lightgbm.Dataset(rows, labels), 30)


RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(3_000, 4)).round(1).astype(np.float32)
ROWS[RNG.random(3_000) < 0.2, 1] = np.nan
LABELS = (ROWS[:, 0] * ROWS[:, 2] > 0.3) ^ np.isnan(ROWS[:, 1]) ^ (ROWS[:, 1] > 1)
BOOSTER = fit(ROWS, LABELS)
FOREST = Forest(BOOSTER.model_to_string())
THRESHOLDS = np.float32(BOOSTER.trees_to_dataframe().threshold.dropna().clip(-1e38, 1e38).unique())
EDGES = [*THRESHOLDS, *np.nextafter(THRESHOLDS, 9), *np.nextafter(THRESHOLDS, -9)]


@given(arrays(np.float32, (8, 4), elements=st.floats(width=32) | st.sampled_from(EDGES)))
def test_the_walk_equals_lightgbm(rows):
    chances = FOREST.chances(rows)
    assert chances[:, 1] == pytest.approx(BOOSTER.predict(rows, num_threads=1), abs=1e-14)
    assert chances.sum(axis=1) == pytest.approx(1)


def test_contributions_add_up_to_the_log_odds_less_one_base():
    base = BOOSTER.predict(ROWS, raw_score=True) - FOREST.contributions(ROWS).sum(axis=1)
    assert np.ptp(base) < 1e-9
    assert np.abs(FOREST.contributions(ROWS)).mean(axis=0).argmin() == 3


def test_a_model_of_one_leaf():
    booster = fit(np.zeros((50, 4)), np.arange(50) < 10)
    assert Forest(booster.model_to_string()).chances(ROWS[:1])[0, 1] == pytest.approx(0.2)


def test_trees_that_cannot_be_walked_exactly_are_refused():
    with pytest.raises(ReleaseError, match="numbers only"):
        Forest(fit(ROWS, LABELS, zero_as_missing=True).model_to_string())
    with pytest.raises(ReleaseError, match="4 features"):
        FOREST.chances(ROWS[:, :3].copy())
