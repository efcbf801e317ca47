import io
import re
import subprocess
import sys
from datetime import timedelta

import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from fraudline_cli import tour
from tests import world


def test_help_loads_no_heavy_library():
    heavy = "{'torch', 'feast', 'numba', 'pyarrow', 'duckdb', 'grpc'}"
    code = f"import sys, fraudline_cli.main; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_demo_catches_fraud_with_one_score_live_and_in_backfill(run, monkeypatch):
    monkeypatch.setattr(tour, "_CARDS", 150)
    code, output = run("demo --home kept")
    assert code == 0 and "from a live score is 0." in output and "stolen card" in output
    assert run("thresholds --home kept")[0] == 0


def test_from_a_csv_and_chargebacks_to_scores(run, monkeypatch):
    monkeypatch.setenv("FRAUDLINE_LABEL_MATURITY", "30d")
    table = world.everything()
    pyarrow.csv.write_csv(table.select(world.INPUTS), "all.csv")
    pyarrow.csv.write_csv(table.filter(table["is_fraud"]).select(["transaction_id"]), "back.csv")

    code, output = run("train all.csv --labels back.csv --label-delay 5d --until 2025-03-08")
    assert code == 0, output
    for said in (
        "Time zone: UTC",
        "0 unmatched",
        "immature",
        "5 days late",
        "fraudline ingest back.csv",
    ):
        assert said in output

    code, output = run("backfill all.csv --out scores.csv --reasons")
    scores = pd.read_csv("scores.csv")
    assert code == 0 and "flatter" in output
    assert list(scores) == ["transaction_id", "score", "decision", "error", "reasons"]
    assert scores.transaction_id.tolist() == table["transaction_id"].to_pylist()
    assert (scores.reasons.notna() == (scores.decision != "approve")).all()

    assert "already in history" in run("ingest all.csv")[1]
    assert "0 unmatched" in run("ingest back.csv")[1]
    assert "Labels: 0 added" in run("ingest back.csv")[1]
    assert "up to 2025-03-15T00:00" in run("refresh --until 2025-03-15T09:00")[1]
    code, output = run("train --activate")
    assert code == 0 and "gcn_lgbm-2 is active" in output and "gcn_lgbm-1 gets" in output
    assert "gcn_lgbm-1 is active" in run("rollback")[1]
    assert "previous" in run("releases")[1]


def test_an_operators_commands(run, bank, monkeypatch):
    monkeypatch.setenv("FRAUDLINE_HOME", "home")
    bank.score(world.later(days=1))
    assert "0 differences" in run("audit --sample 20")[1]
    assert "would decline" in run("shadow gcn_lgbm-1")[1]
    assert run("status")[0] == 1 and run("refresh")[0] == run("status")[0] == 0
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{world.card(3)}\r\n"))
    assert re.search("Erased [1-9]", run("erase")[1])
    assert re.search("Removed [1-9]", run("prune --before 2025-01-10")[1])
    for line in ("backup copy", "restore copy --home again", "rebuild --home again"):
        assert run(line)[0] == 0
    assert run("activate gcn_lgbm-7")[0] == run("restore copy")[0] == 2


def test_backfill_is_the_same_through_a_gateway_and_in_the_process(run, shared_gateway):
    home, address = shared_gateway
    rows = [
        row | {"event_time": row["event_time"] + timedelta(seconds=1)} for row in world.later(1)
    ]
    pq.write_table(world.table_of(rows), "in.parquet")
    assert run(f"backfill in.parquet --out remote.parquet --target {address}")[0] == 0
    assert run(f"backfill in.parquet --out local.parquet --home {home}")[0] == 0
    assert pq.read_table("remote.parquet") == pq.read_table("local.parquet")
    assert run(f"backfill in.parquet --out x.csv --target {address} --model oracle")[0] == 2


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("thresholds --review 1% --decline 2% --home home", 2, "decline <= review"),
        ("thresholds --review lots --home home", 2, "not a share"),
        ("thresholds", 1, "fraudline train"),
        ("train nowhere.csv", 2, "does not exist"),
        ("train in.csv --schema typo.toml", 2, "neither"),
        ("train in.csv --time-zone Mars/Olympus", 2, "not a time zone"),
        ("ingest in.csv", 1, "no workspace"),
        ("backfill in.csv --out in.csv --home home", 2, "replace an input"),
        ("backfill in.csv --out out.csv --home home", 2, "card_id is required"),
        ("serve --host 0.0.0.0 --home home", 2, "--insecure"),
    ],
)
def test_mistakes_get_a_message_and_an_exit_code(run, home, tmp_path, line, code, cause):
    (tmp_path / "in.csv").write_text("event_time,amount\n2025-01-01 10:00:00,5\n")
    result = run(line)
    assert result[0] == code and cause in result[1]


def test_triton_names_the_python_that_it_lacks(run, home, tmp_path, monkeypatch):
    shim = tmp_path / "python3.11"
    shim.write_text("#!/bin/sh\nexit 127\n")
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    code, output = run(f"triton --home {home} --tools tools")
    assert code == 1 and "needs Python 3.11 or 3.12" in output
    assert not (tmp_path / "tools").exists()
