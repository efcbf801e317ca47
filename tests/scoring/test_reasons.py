import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from fraudline_featurestore.kernels import tabular
from fraudline_model_repo.manifest import Attribution
from fraudline_scoring.reasons import Reasons, worded
from fraudline_scoring.release import Thresholds
from fraudline_training.train import MODELS
from tests import world
from tests.world import CUT, Bank, purchase

OF_THE_PAST = ("VELOCITY", "RECENT_SPENDING", "RECENT_PURCHASES", "RECENT_PATTERN")


@pytest.fixture(params=["gcn_lgbm", "gtct"])
def bank(request, trained, tmp_path):
    with Bank(world.copy_home(trained(request.param), tmp_path / "home")) as bank:
        # Everything is an alert, or a reason could go only because the alert did.
        bank.model = replace(bank.model, thresholds=Thresholds(0, 0))
        yield bank


def codes(answer):
    return [code for code, _ in answer.reasons]


def test_without_the_reported_frauds_the_merchant_is_no_reason(bank):
    sales = [purchase(f"s{k}", k, card_id=f"c{k}", amount=90.0) for k in range(12)]
    bank.score(sales)
    before = bank.score([purchase("before", 85, card_id=world.card(7), amount=90.0)])[0]
    for sale in sales:
        bank.report(sale["transaction_id"], True, CUT + timedelta(days=3))
    during = bank.score([purchase("during", 85, card_id=world.card(8), amount=90.0)])[0]
    for sale in sales:
        bank.report(sale["transaction_id"], False, CUT + timedelta(days=3, hours=1))
    after = bank.score([purchase("after", 85, card_id=world.card(9), amount=90.0)])[0]
    assert "MERCHANT_FRAUD" in codes(during) and during.score > max(before.score, after.score)
    assert "MERCHANT_FRAUD" not in codes(before) + codes(after)


def test_without_the_spree_the_cards_recent_purchases_are_no_reason(bank):
    spree = [
        purchase(f"p{k}", 13 + k / 60, amount=amount, category="electronics")
        for k, amount in enumerate([700.0] * 5 + [150.0])
    ]
    with_it, without = (
        bank.backfill(rows, reasons=True)["reasons"][-1].as_py() for rows in (spree, spree[-1:])
    )
    assert with_it.startswith(OF_THE_PAST) and not any(code in without for code in OF_THE_PAST)


def test_an_approval_costs_no_attribution(home):
    with Bank(home) as bank:
        bank.model.release._contributions = pytest.fail
        (answer,) = bank.score([purchase(hours=13)])
    assert (answer.verdict, answer.reasons) == ("approve", ())


def test_an_embeddings_dimensions_are_one_reason():
    features = [Attribution(name=f"e{k}", reason="PATTERN", text="A pattern") for k in range(3)]
    features += [Attribution(name=c, reason=c, text="{value} times") for c in "AB"]
    found = Reasons(features).of(np.full(5, 1234.5), np.array([0.4, 0.4, 0.4, 1, -1]))
    assert found == (("PATTERN", "A pattern"), ("A", "1,234.50 times"))


def test_a_missing_value_is_worded_as_an_absence():
    said = {feature.name: worded(feature, np.nan) for feature in tabular.FEATURES}
    assert said["least_risk_48h"] == "No earlier purchase in the past 2 days"
    assert said["card_mean_amount"] == "Nothing on record for card mean amount"
    assert not any("_" in text or "nan" in text.split() for text in said.values())


@pytest.mark.parametrize("model", MODELS)
def test_the_manual_lists_every_code(trained, model):
    manual = (Path(__file__).parents[2] / "docs" / "evaluation.md").read_text()
    with Bank(trained(model)) as bank:
        features = bank.model.release.manifest.features
    assert {feature.reason for feature in features} <= set(re.findall(r"`([A-Z_]+)`", manual))
