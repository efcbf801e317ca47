"""The stock Feast SDK and CLI on a workspace."""

import subprocess
from datetime import UTC, timedelta

import pandas as pd
import pytest
from feast import FeatureStore

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.keys import key_text
from tests import world
from tests.scoring.test_live import feature
from tests.world import CUT, purchase

FEATURES = [
    "card_history:event_count",
    "card_history:amounts",
    "card_profile:count",
    "card_profile:amount_sum",
    "merchant_activity:daily_counts",
    "merchant_activity:fraud_known_micros",
    "merchant_profile:count",
]


@pytest.fixture
def store(home):
    return FeatureStore(repo_path=str(home / "feature_repo"))


@pytest.fixture
def keys(bank):
    return {
        f"{kind}_key": key_text(bank.workspace.hasher.key(kind, purchase()[f"{kind}_id"]))
        for kind in ("card", "merchant")
    }


def online(store, keys):
    found = store.get_online_features(FEATURES, [keys], full_feature_names=True).to_dict()
    return {name: found[name.replace(":", "__")][0] for name in FEATURES}


def test_the_sdk_reads_what_the_gateway_does(bank, store, keys):
    before = online(store, keys)
    (answer,) = bank.score([purchase(amount=77.5)])
    after = online(store, keys)
    assert after["card_history:event_count"] == before["card_history:event_count"] + 1
    assert after["card_history:amounts"][-1] == 77.5
    mean = after["card_profile:amount_sum"] / after["card_profile:count"]
    assert feature(bank, answer, "card_mean_amount") == pytest.approx(mean)
    assert feature(bank, answer, "merchant_count_7d") == sum(
        after["merchant_activity:daily_counts"][1:8]
    )
    assert set(online(store, {"card_key": "nobody", "merchant_key": "0" * 15 + "7"}).values()) == {
        None
    }


def test_materialize_changes_the_profile_that_the_next_score_reads(bank, store, keys):
    count = online(store, keys)["card_profile:count"]
    bank.score([purchase(amount=5_000.0)])
    (stale,) = bank.score([purchase("p2", hours=25)])
    store.materialize_incremental((CUT + timedelta(days=1)).astimezone(UTC))
    (fresh,) = bank.score([purchase("p3", hours=25)])
    assert online(store, keys)["card_profile:count"] == count + 1
    assert stale.stale and not fresh.stale
    assert feature(bank, fresh, "card_mean_amount") > feature(bank, stale, "card_mean_amount")


def test_historical_features_are_those_that_were_online_then(bank, store, keys):
    seen, rows = [], [purchase(f"p{k}", hours=1 + 20 * k) for k in range(3)]
    for row in rows:
        bank.refresh(micros(row["event_time"]))
        seen.append(online(store, keys))
        bank.score([row])
        bank.report(row["transaction_id"], True, row["event_time"] + timedelta(hours=1))
    asked = pd.DataFrame(
        [keys | {"event_timestamp": r["event_time"].astimezone(UTC)} for r in rows]
    )
    found = store.get_historical_features(asked, FEATURES, full_feature_names=True).to_arrow()
    for then, row in zip(seen, found.sort_by("event_timestamp").to_pylist(), strict=True):
        assert {name: row[name.replace(":", "__")] for name in FEATURES} == then


def test_nothing_can_be_written_over_a_live_row(store, keys):
    row = {"card_key": keys["card_key"], "event_time": CUT, "event_count": 1, "amounts": [1.0]}
    row |= {"event_micros": [1], "merchant_keys": ["a"], "category_codes": [1]}
    with pytest.raises(InvalidInputError, match="derived from history"):
        store.write_to_online_store("card_history", pd.DataFrame([row]))


def test_the_stock_cli_applies_and_materializes_views_that_users_add(home, keys):
    repository = home / "feature_repo"
    limits = pd.DataFrame(
        [{"card_key": keys["card_key"], "at": CUT.astimezone(UTC), "credit": 900}]
    )
    limits.to_parquet(repository / "limits.parquet")
    (repository / "ours.py").write_text(
        "from feast import FeatureView, Field, FileSource\n"
        "from feast.types import Int64\n"
        "from fraudline_views import card\n"
        "source = FileSource(path='limits.parquet', timestamp_field='at')\n"
        "credit = [Field(name='credit', dtype=Int64)]\n"
        "limits = FeatureView(name='limits', entities=[card], schema=credit, source=source)\n"
    )
    for command in (["apply"], ["materialize", "2025-01-01", "2025-04-01"]):
        subprocess.run([world.BIN / "feast", *command], cwd=repository, check=True)
    found = FeatureStore(repo_path=str(repository)).get_online_features(
        ["limits:credit", "card_profile:count"], [{"card_key": keys["card_key"]}]
    )
    assert found.to_dict()["credit"] == [900] and found.to_dict()["count"][0] > 0
