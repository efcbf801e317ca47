"""The trained form of dgnn against the exported one, and what each loss may see."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn.metrics import roc_auc_score

from fraudline_featurestore.kernels import windows
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.kernels.compiled import DAY, HOUR
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.networks import load_network
from fraudline_training import curves
from fraudline_training.dgnn.cards import CardLearner
from fraudline_training.dgnn.fit import graph_encoder
from fraudline_training.dgnn.network import Dgnn, PaddedDgnn
from fraudline_training.dgnn.recipe import CARDS
from fraudline_training.dgnn.unrolled import Unrolled, _periods, unroll
from fraudline_training.fitted import torchscript
from fraudline_training.material import Files, gather
from fraudline_training.simulator import simulate
from fraudline_training.train import Course, prepare, train
from tests import world


@pytest.fixture(scope="module")
def unrolled(tmp_path_factory):
    workspace, files = Workspace(tmp_path_factory.mktemp("w")), Files(simulate(60, 12).to_reader)
    with gather(workspace, files, None, clock(), silent) as (db, material):
        lesson = prepare(db, workspace, material, 0, silent)
        encoder = graph_encoder(lesson.encoder.spec, lesson)
        return unroll(lesson, encoder, ~lesson.examples.validation)


def test_the_exported_step_equals_the_pyg_form(unrolled):
    graph, rng = unrolled[0], np.random.default_rng(0)
    torch.manual_seed(0)
    network = Dgnn(0.5).eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter.normal_(0, 0.15)
    risks = graph.sweep(load_network(torchscript(PaddedDgnn(network))))
    ends = np.arange(len(risks))
    states = network(graph.chains(ends, np.zeros(len(ends), bool), rng))[-1]
    assert set(graph.graphs.relations) == set(range(windows.RELATIONS))
    np.testing.assert_allclose(states, graph.states[:-1], atol=1e-5)
    np.testing.assert_allclose(network.mlp(states).sigmoid()[:, 0], risks, atol=1e-5)
    perturbed = network(graph.chains(ends, np.ones(len(ends), bool), rng))[-1]
    assert (perturbed != states).any(1).float().mean() > 0.9


def test_pretraining_reads_no_label_and_lowers_its_loss(unrolled):
    graph, fitted, _ = unrolled
    features = graph.graphs.features.copy()
    features[:, windows.FROM_LABELS :] = 1
    other = Unrolled(replace(graph.graphs, features=features))
    recipe = replace(CARDS, steps=25, pretraining=1, batch=128)
    learners = (
        CardLearner(graph, fitted, recipe, 0),
        CardLearner(other, replace(fitted, is_fraud=~fitted.is_fraud), recipe, 0),
    )
    for learner in learners:
        learner.pretrain(silent("", None))
    first, second = (learner.network.state_dict() for learner in learners)
    assert all(torch.equal(first[name], second[name]) for name in first)
    untrained = CardLearner(graph, fitted, recipe, 0)
    before, after = (one.losses(np.empty(0, int), 256)[1] for one in (untrained, learners[0]))
    assert after < before - 0.2


def test_a_period_is_fraud_for_24_hours_whatever_the_schedule():
    times = np.array([1, 2, 7, 24.5, 26, 7]) * HOUR
    payments = pd.DataFrame(
        {
            "seq": range(6),
            "time": times.astype(int),
            "cutoff": (times // (6 * HOUR) + 1).astype(int) * 6 * HOUR,
            "node": [1, 1, 1, 1, 1, 2],
            "visit": [0, 1, 2, 4, 5, 3],
        }
    ).sort_values("time")
    targets = pd.DataFrame(
        {"is_fraud": np.arange(6) == 0, "weight": 1.0, "validation": times > DAY}
    )
    fitted, validation = _periods(payments, targets)
    assert dict(zip(fitted.visit, fitted.is_fraud, strict=True)) == {1: True, 2: True, 3: False}
    assert (validation.visit.tolist(), validation.is_fraud.tolist()) == ([5], [False])


def test_without_card_ids_each_transaction_is_a_node(tmp_path):
    rng, size = np.random.default_rng(0), 3_000
    is_fraud = rng.random(size) < 0.03
    columns = {f"V{k}": rng.normal(size=size) - 2 * is_fraud * (k % 7 == 0) for k in range(1, 29)}
    ulb = {"Time": np.arange(size) * 50.0, "Amount": rng.random(size), "Class": is_fraud * 1}
    table, workspace = pa.table(ulb | columns), Workspace(tmp_path)
    workspace.settings = workspace.settings.model_copy(update={"network_steps": 100})
    files = Files(table[:2_000].to_reader)
    with curves.recording() as losses:
        manifest = train(workspace, files, Course("dgnn"), clock(), silent).manifest
    assert losses["validation"][-1][0] == len(losses["training"]) == 100
    assert manifest.nodes is None
    with world.Bank(tmp_path) as bank:
        assert roc_auc_score(is_fraud[2_000:], bank.backfill(table[2_000:])["score"]) > 0.9
