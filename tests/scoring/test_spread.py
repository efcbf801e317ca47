"""Backfill on a local Ray."""

import subprocess

import pyarrow.parquet as pq
import pytest

from fraudline_training.train import MODELS
from tests import services, world
from tests.scoring.test_contract import same
from tests.world import Bank, purchase


@pytest.mark.parametrize("model", MODELS)
def test_a_folder_scored_on_ray_equals_one_process(trained, tmp_path, model):
    pytest.importorskip("ray")
    home, out = world.copy_home(trained(model), tmp_path / "home"), tmp_path / "out.parquet"
    table = world.table_of([*world.later(), purchase("bad", amount=None), world.later()[0]])
    (folder := tmp_path / "days").mkdir()
    for start in range(0, len(table), 1_000):
        pq.write_table(table[start : start + 1_000], folder / f"{start:05}.parquet")
    options = ["--out", out, "--home", home, "--ray", "local", "--reasons"]
    subprocess.run([*services.FRAUDLINE, "backfill", folder, *options], check=True, timeout=300)
    with Bank(home) as bank:
        expected, found = bank.backfill(table, reasons=True), pq.read_table(out)
    assert found["score"].fill_null(-1).to_pylist() == same(
        expected["score"].fill_null(-1).to_pylist()
    )
    assert found.drop_columns("score").to_pylist() == expected.drop_columns("score").to_pylist()
    assert not list((home / "scratch").iterdir())
