"""The one mode that looks forward."""

import numpy as np
import pytest

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.kernels import graph
from fraudline_featurestore.kernels.cards import EVENT
from fraudline_featurestore.offline import stream
from fraudline_scoring.lineup import HINDSIGHT_MODEL
from tests import world
from tests.world import Bank, purchase


def test_the_two_sided_graph_is_the_papers_normalised_kernel():
    depth, events = np.r_[np.arange(25), np.arange(3)], np.zeros(28, EVENT)
    events["time"] = np.random.default_rng(0).exponential(100, 28).cumsum()
    weights = graph.edge_weights(events, depth, np.array([500.0]), graph.NEIGHBOURS)[0]
    found, (rows, columns) = np.zeros((28, 28)), weights.nonzero()
    found[rows, graph.source(rows, columns)] = weights[rows, columns]

    place, gaps = np.arange(28), np.subtract.outer(events["time"], events["time"]) / 500
    near = abs(np.subtract.outer(place, place)) <= graph.NEIGHBOURS
    kernel = np.exp(-(gaps**2)) * near * np.equal.outer(place < 25, place < 25)
    degrees = kernel.sum(1)
    assert found == pytest.approx(kernel / np.sqrt(np.outer(degrees, degrees)), abs=1e-6)


def test_later_rows_count_in_backfill_and_score_refuses_the_release(home, monkeypatch):
    assert world.train_into(home, hindsight=True).manifest.release == f"{HINDSIGHT_MODEL}-1"
    rows = world.later()
    burst = [purchase(f"b{k}", 1.1 + k / 9, amount=900.0, category="electronics") for k in range(5)]
    with Bank(home, HINDSIGHT_MODEL) as bank:
        assert (
            bank.backfill_scores([purchase(), *burst])[0] != bank.backfill_scores([purchase()])[0]
        )
        whole = bank.backfill_scores(rows)
        bank.ingest(world.table_of(rows))
        monkeypatch.setattr(stream, "CHUNK_ROWS", 97)
        assert bank.backfill_scores(rows[:900:7]) == whole[:900:7]
        (refused,) = bank.score([purchase()])
        assert isinstance(refused, InvalidInputError) and "hindsight" in str(refused)
    with Bank(home) as bank:
        assert bank.score([purchase()])[0].release == "gcn_lgbm-1"
