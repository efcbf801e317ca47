"""A trained gtct release among the others: in Feast, in a gateway and in the GPU benchmark."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from feast import FeatureStore

from benchmarks.gpu_bundle import pack
from fraudline_cli.demo import running_gateway
from fraudline_client import Client
from fraudline_featurestore.errors import InvalidInputError, WorkspaceError
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.keys import ENTITIES, key_text
from fraudline_featurestore.offline.refresh import refresh
from fraudline_featurestore.settings import Settings
from fraudline_featurestore.store.opening import open_snapshots
from fraudline_featurestore.store.snapshots import Mark
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.placement import placement_of
from fraudline_training.gtct.graph import STATE_WIDTH
from tests import world
from tests.world import CUT, Bank, purchase

RELEASE = "gtct-1"


@pytest.fixture
def home(trained, tmp_path):
    return world.copy_home(trained("gtct"), tmp_path / "home")


def payee_state(bank, answer):
    names = [feature.name for feature in bank.model.release.manifest.features]
    first = names.index("neighbour_0.state_0")
    return np.frombuffer(answer.features, "<f4")[first : first + STATE_WIDTH].tolist()


def test_stock_materialize_publishes_the_states_that_score_and_the_sdk_read(home, bank):
    store = FeatureStore(repo_path=str(home / "feature_repo"))
    node = key_text(bank.workspace.hasher.key("merchant", purchase()["merchant_id"]))
    features = ["graph_embeddings:state", "graph_embeddings:event_count"]

    def online(release=RELEASE):
        found = store.get_online_features(features, [{"release": release, "node_key": node}])
        return found.to_dict()["state"][0], found.to_dict()["event_count"][0]

    (before, count), (first,) = online(), bank.score([purchase(amount=900.0)])
    assert payee_state(bank, first) == before and not first.stale
    end = CUT + timedelta(days=1)
    command = [world.BIN / "feast", "materialize", "2025-01-01T00:00:00", end.isoformat()]
    subprocess.run(command, cwd=home / "feature_repo", check=True, capture_output=True)

    after, new_count = online()
    assert after != before and new_count == count + 1
    second, late = bank.score([purchase("p2", 25), purchase("late", 2)])
    assert payee_state(bank, second) == after and not second.stale
    assert payee_state(bank, late) == before and not late.partial_context
    assert online('no "such" release') == (None, None)

    times = pd.to_datetime([CUT + timedelta(hours=1), end + timedelta(hours=1)], utc=True)
    asked = pd.DataFrame({"release": RELEASE, "node_key": node, "event_timestamp": times})
    past = store.get_historical_features(asked, features).to_df().sort_values("event_timestamp")
    assert [state.tolist() for state in past["state"]] == [before, after]


def test_states_that_are_behind_or_gone_are_marked(bank):
    bank.score([purchase()])
    for entity in ENTITIES:
        refresh(bank.workspace, entity, micros(CUT + timedelta(days=1)), clock())
    (behind,) = bank.score([purchase("p2", 25)])
    assert behind.stale and behind.snapshot_time == micros(CUT)

    # A late event at a neighbour that is not the payee: no profile of this score counts it.
    bank.refresh(micros(CUT + timedelta(days=2)))
    bank.score([purchase("late", 3, card_id="another")])
    (beside,) = bank.score([purchase("p3", 50, merchant_id="merchant-6")])
    assert beside.stale
    bank.refresh(micros(CUT + timedelta(days=2)))
    row = purchase("p4", 51, merchant_id="merchant-6")
    (mended,) = bank.score([row])
    assert not mended.stale and bank.backfill_scores([row]) == pytest.approx([mended.score], 1e-3)


def test_a_release_without_states_gives_an_error_and_no_score(bank):
    with open_snapshots(bank.workspace) as store, store.writing():
        store.put_node_mark(RELEASE, Mark())
    with pytest.raises(WorkspaceError, match="fraudline refresh"):
        bank.score([purchase()])
    bank.refresh(micros(CUT))
    assert not bank.score([purchase()])[0].stale


def test_one_gateway_serves_both_models_and_alerts_have_reasons(home):
    world.train_into(home)
    rows = world.later(days=1)[:40]
    rows += [purchase(f"p{k}", 23 + k / 99, amount=2e3, category="electronics") for k in range(6)]
    expected = {}
    for model in ("gtct", "gcn_lgbm"):
        with Bank(home, model) as bank:
            expected[model] = bank.backfill_scores(rows)
    with running_gateway(home) as (address, _), Client(address) as client:
        alerts = []
        for k, row in enumerate(rows):
            model = ("gtct", "gcn_lgbm")[k % 2]
            result = client.score(**row, model=model)
            assert result.model == model
            assert result.score == pytest.approx(expected[model][k], abs=1e-5)
            alerts += [result] * (model == "gtct" and result.decision != "approve")
    assert alerts and all(1 <= len(alert.reasons) <= 3 for alert in alerts)


def test_the_paper_preset_trains_with_few_labels_and_without_its_parts(tmp_path):
    settings = {"network_preset": "paper", "network_label_share": 0.05, "network_steps": 10}
    without = {"network_without": ("temporal", "contrastive")}
    trained = world.train_into(tmp_path / "home", "gtct", settings | without)
    assert trained.manifest.nodes is None
    with Bank(tmp_path / "home") as bank:
        rows = world.later()[:30]
        assert world.scores(bank.score(rows)) == pytest.approx(bank.backfill_scores(rows), 1e-3)


def test_the_gpu_check_runs_without_feast_duckdb_or_lightgbm(home, tmp_path):
    pq.write_table(world.table_of(world.later(days=1)), tmp_path / "rows.parquet")
    pack(Workspace(home), "gtct", tmp_path / "rows.parquet", 100, tmp_path / "bundle.npz")
    script = (
        "import sys; sys.modules.update(feast=None, duckdb=None, lightgbm=None, pydantic=None);"
        "from benchmarks.gpu import main; main()"
    )
    options = [tmp_path / "bundle.npz", "--seconds", "0", "--batches", "8"]
    done = subprocess.run([sys.executable, "-c", script, *options], capture_output=True, text=True)
    assert done.returncode == 0 and "100.000% of decisions equal" in done.stdout, done.stderr


def test_the_device_is_cuda_when_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert placement_of(Settings(half_precision=True)) == placement_of(Settings(device="cpu"))
    with pytest.raises(InvalidInputError, match="sees 0 CUDA devices"):
        placement_of(Settings(device="cuda"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert placement_of(Settings()).device == "cuda"
