"""The papers' experiments run, on data far too small to reproduce anything."""

import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks import gcn_paper, gtct_baselines
from benchmarks.significance import significance
from fraudline_training import gcn_fit
from tests import world


@pytest.fixture
def path(tmp_path):
    pq.write_table(world.everything(), tmp_path / "in.parquet")
    return str(tmp_path / "in.parquet")


def aucs(capsys):
    found = re.findall(r"^(.+?)  .*?, AUC ([\d.]+)", capsys.readouterr().out, re.MULTILINE)
    return {name: float(auc) for name, auc in found}


def test_the_gcn_papers_comparison(path, capsys, monkeypatch):
    monkeypatch.setattr(gcn_fit, "STEPS", 60)
    experiments = ["--experiments", "gain", "undersampling", "--fraud-shares", "0.2"]
    gcn_paper.main(["paper", path, "--classifiers", "LightGBM", *experiments])
    found = aucs(capsys)
    assert {"LightGBM", "20% fraud, LightGBM + GCN"} < found.keys()
    assert len(set(found.values())) == 4 and min(found.values()) > 0.85


def test_the_gtct_papers_table(path, capsys, monkeypatch):
    monkeypatch.setattr(gtct_baselines, "BASELINES", ("logistic regression",))
    monkeypatch.setattr(gtct_baselines, "NETWORKS", {"GAT only": {"temporal": False}})
    gtct_baselines.main(["table", "time", path, "--steps", "60", "--seeds", "1"])
    found = aucs(capsys)
    assert found.keys() == {"logistic regression", "GAT only"} and min(found.values()) > 0.5


def test_only_an_embedding_that_tells_something_is_significant():
    rng = np.random.default_rng(0)
    plain, telling, noise = rng.normal(size=(3, 400, 3))
    is_fraud = plain[:, 0] + telling[:, 0] + rng.logistic(size=400) > 0
    real, idle = (significance(plain, np.c_[e, 2 * e], is_fraud, rng) for e in (telling, noise))
    assert real["chi-squared p"] < 1e-6 and real["permutation p"] == 1 / 101
    assert idle["permutation p"] == pytest.approx(idle["chi-squared p"], abs=0.15)
    assert real["degrees of freedom"] == 3 and real["null mean"] == pytest.approx(3, abs=0.7)
