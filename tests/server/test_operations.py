"""What operators do to a running gateway, and what goes wrong under one."""

import resource
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest
from grpc import StatusCode

from fraudline_cli.demo import running_gateway
from fraudline_client import Client, FraudlineError
from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.store.backup import back_up, restore
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.activation import activate, roll_back
from fraudline_scoring.audit import audit
from fraudline_scoring.lineup import changing_lineup
from tests import services, world
from tests.world import Bank, eventually, purchase


def test_releases_change_without_a_dropped_call(home, capfd):
    workspace, rows, answers = Workspace(home), iter(world.later()), []

    def serves(release):
        answers.append(client.score(**next(rows)))
        return answers[-1].release == release

    with running_gateway(home) as (address, _), Client(address) as client:
        first = client.score(**purchase())
        with ThreadPoolExecutor(1) as pool:
            training = pool.submit(world.train_into, home, seed=1)
            eventually(lambda: serves("gcn_lgbm-1") and training.done(), 300)
        rival = training.result().rival
        assert rival.release == "gcn_lgbm-1" and not training.result().active
        assert rival.average_precision == pytest.approx(
            Bank(home).model.release.manifest.training.validation_average_precision
        )

        activate(workspace, "gcn_lgbm-2", clock())
        eventually(lambda: serves("gcn_lgbm-2"))
        assert client.score(**purchase()) == first
        assert roll_back(workspace, None, clock()) == "gcn_lgbm-1"
        eventually(lambda: serves("gcn_lgbm-1"))

        (home / "model_repo/gcn_lgbm-2-trees/1/model.txt").write_text("damaged")
        with pytest.raises(WorkspaceError, match="not the file"):
            activate(workspace, "gcn_lgbm-2", clock())
        with changing_lineup(workspace) as lineup:
            lineup.models["gcn_lgbm"].active = "gcn_lgbm-2"
        eventually(lambda: "not the file" in capfd.readouterr().err)
        assert serves("gcn_lgbm-1")


def test_a_full_disk_gives_an_error_and_loses_nothing_answered(home):
    rows = world.later(days=1)
    with running_gateway(home) as (address, process), Client(address, timeout=30) as client:
        answers = client.score_batch(rows[:50])
        unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
        with pytest.raises(FraudlineError, match="Cannot write") as caught:
            client.score(**rows[50])
        assert caught.value.code() == StatusCode.UNAVAILABLE
        assert client.score_batch(rows[:50]) == answers
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
        answers += client.score_batch(rows[50:])
    with Bank(home) as bank:
        assert bank.backfill_scores(rows) == world.scores(answers)


def test_a_backup_under_traffic_restores_whole_and_metrics_count_it(home, tmp_path, monkeypatch):
    port = services.free_port()
    monkeypatch.setenv("FRAUDLINE_METRICS_PORT", str(port))

    def metrics():
        lines = urlopen(f"http://127.0.0.1:{port}/metrics").read().decode().splitlines()
        return {
            k: float(v) for k, _, v in (line.rpartition(" ") for line in lines if line[0] != "#")
        }

    rows = world.later(days=1)
    with (
        running_gateway(home) as (address, _),
        Client(address) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        before = client.score_batch(rows[:100])
        backing_up = pool.submit(back_up, Workspace(home), tmp_path / "backup", clock())
        after = [client.score(**row) for row in rows[100:]]
        backing_up.result()
        client.score_batch([rows[0], purchase(amount=None)])
        eventually(
            lambda: metrics().get('fraudline_stage_seconds_count{stage="call"}') == len(after)
        )
        seen = metrics()
    assert sum(v for k, v in seen.items() if k.startswith("fraudline_decisions_total")) == len(rows)
    assert seen['fraudline_errors_total{code="INVALID_ARGUMENT"}'] == 1
    assert seen["fraudline_snapshot_age_seconds"] > 0 and world.CARD_PREFIX not in str(seen)

    restore(tmp_path / "backup", tmp_path / "restored")
    with Bank(tmp_path / "restored") as bank:
        assert bank.scorer.decision(rows[99]["transaction_id"]).score == before[-1].score
        assert world.scores(bank.score(rows)) == world.scores(before + after)
        assert not audit(bank.workspace, 50, clock()).differences
    next((tmp_path / "backup/history/transactions").iterdir()).write_bytes(b"cut short")
    with pytest.raises(WorkspaceError, match="not whole"):
        restore(tmp_path / "backup", tmp_path / "again")
