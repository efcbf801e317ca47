from datetime import timedelta
from itertools import permutations

import numpy as np
import pytest
import torch
from scipy.special import logit

from fraudline_featurestore.errors import NotFoundError
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.store import history
from fraudline_scoring import insight
from fraudline_scoring.explanation import Explanations
from fraudline_scoring.records import prune
from fraudline_scoring.shapley import sampled_shapley
from fraudline_training.train import MODELS
from tests import world
from tests.world import CUT, Bank, purchase

SPREE = [
    purchase(f"p{k}", 1 + k / 4, amount=900.0 + k, category="electronics", merchant_id=f"m{k % 2}")
    for k in range(4)
]


@pytest.fixture
def bank(trained, tmp_path, model):
    with Bank(world.copy_home(trained(model), tmp_path / "home")) as bank:
        bank.score(SPREE)
        yield bank


@pytest.fixture
def model():
    return "gcn_lgbm"


def explain(bank, transaction_id="p3"):
    return Explanations(bank.workspace).of(transaction_id)


@pytest.mark.parametrize("model", MODELS)
def test_the_shares_add_up_to_the_score_and_the_timeline_is_what_it_saw(bank):
    # Neither was there for the decision, though the first bears an earlier time.
    bank.score([purchase("late", 1.1), purchase("next", 5)])
    bank.report("p1", True, CUT + timedelta(days=1))
    last = bank.scorer.live.last_seq(), bank.scorer.live.drained_seq()
    account = explain(bank)
    assert account.decision == bank.scorer.decision("p3")
    total = account.shares.base[0] + account.shares.log_odds.sum()
    assert total == pytest.approx(logit(account.decision.score), abs=1e-4)
    assert [e.transaction_id for e in account.timeline[-4:]] == ["p0", "p1", "p2", "p3"]
    assert [e.is_fraud for e in account.timeline[-5:]] == [False, None, True, None, None]
    assert len(account.timeline) == 33 and not account.timeline_differs
    assert (bank.scorer.live.last_seq(), bank.scorer.live.drained_seq()) == last


@pytest.mark.parametrize("model", MODELS)
def test_a_cards_first_purchase_is_explained(bank):
    bank.score([purchase("first", card_id="new")])
    account = explain(bank, "first")
    assert len(account.timeline) == 1 and account.weights.attention in ([], [1])


def test_the_edges_are_the_papers_normalised_time_kernel(bank):
    account = explain(bank)
    days = np.array([event.time for event in account.timeline]) / micros(timedelta(days=1))
    adjacency = np.triu(np.tril(np.exp(-(np.subtract.outer(days, days) ** 2))), -10)
    expected = adjacency / np.sqrt(np.outer(*[adjacency.sum(1)] * 2))
    edges = {(edge.target, edge.source): edge.weight for edge in account.weights.edges}
    assert {(32, 32), (32, 29), (31, 29)} <= edges.keys()
    assert list(edges.values()) == pytest.approx([expected[edge] for edge in edges], abs=1e-5)


@pytest.mark.parametrize("model", ["gtct"])
def test_attention_covers_earlier_transactions_and_neighbouring_accounts(bank):
    weights = explain(bank).weights
    assert len(weights.attention) == 32 and min(weights.attention) > 0
    keys, shares = zip(*weights.neighbours, strict=True)
    assert keys[:2] == tuple(bank.workspace.hasher.key("merchant", m) for m in ("m1", "m0"))
    assert (sum(weights.attention), sum(shares)) == pytest.approx((1, 1), abs=1e-5)


@pytest.mark.parametrize("model", ["gtct"])
def test_a_network_that_offers_no_more_is_explained_by_its_own_attributions(bank, monkeypatch):
    load = insight.load_script
    monkeypatch.setattr(insight, "load_script", lambda file: torch.nn.Sequential(load(file)))
    account = explain(bank)
    assert account.shares.method == "release" and account.weights == insight.Weights([], [], [])
    strongest = account.manifest.features[account.shares.log_odds.argmax()]
    assert strongest.reason == account.decision.reasons[0][0]


def test_a_decision_is_explained_after_the_retry_window_and_after_its_past_is_pruned(bank):
    fresh = explain(bank)
    history.drain(bank.workspace, bank.scorer.live, clock() + micros(timedelta(days=8)))
    with pytest.raises(NotFoundError):
        bank.scorer.decision("p3")
    old = explain(bank)
    assert (old.decision, old.timeline, old.weights) == (
        fresh.decision,
        fresh.timeline,
        fresh.weights,
    )
    prune(bank.workspace, clock(), micros(CUT))
    pruned = explain(bank)
    assert pruned.timeline_differs and len(pruned.timeline) == 4
    assert (pruned.shares.log_odds == fresh.shares.log_odds).all()


def test_only_a_scored_transaction_has_an_explanation(bank):
    for transaction_id, cause in (("t1-5", "without a score"), ("p9", "not known")):
        with pytest.raises(NotFoundError, match=cause):
            explain(bank, transaction_id)


def test_sampled_shapley_values_are_near_those_of_every_order():
    def function(rows):
        return rows[:, 0] * rows[:, 1] * rows[:, 2] + np.maximum(
            rows[:, 0], rows[:, 3] + rows[:, 4]
        )

    row, players = np.array([1.0, 2, 1, 3, -1, 7]), np.array([0, 1, 2, 3, 3, 4])
    exact = np.zeros(5)
    for order in permutations(range(5)):
        entered = [row * np.isin(players, order[:k]) for k in range(6)]
        exact[list(order)] += np.diff(function(np.array(entered))) / 120
    found = np.bincount(players, sampled_shapley(function, row, 0 * row, players, 400))
    assert found == pytest.approx(exact, abs=0.08) and found[4] == 0
    assert found.sum() == pytest.approx(exact.sum())
