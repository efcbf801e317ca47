"""Window graphs against plain loops over the events."""

from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline_featurestore.events import category_code
from fraudline_featurestore.fields import Fields
from fraudline_featurestore.inputs import Encoder, InputSpec, WindowGraph
from fraudline_featurestore.kernels import traits, windows
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import DAY, HOUR, SECOND
from fraudline_featurestore.offline.window_graphs import ENTRY, connect, nearest

CATEGORIES = "b", "c", "a"
NODES = 6
ENCODER = Encoder(
    InputSpec(
        fields=Fields(),
        required=(),
        label_delay=None,
        categories=CATEGORIES,
        norms=np.random.default_rng(0).normal(2, 5, (4, traits.AMOUNT_BINS, 3)).tolist(),
        risks={},
        time_scales=(),
        window_graph=WindowGraph(window=timedelta(hours=1), neighbours=2),
    )
)
# Any node may pay any other, or itself, as accounts do.
payments = st.lists(
    st.tuples(
        st.sampled_from([0, 0.2, 0.9, 1, 5, 23.9, 24, 30, 50, 400]),
        st.integers(-1, NODES - 1),
        st.integers(-1, NODES - 1),
        st.sampled_from([-12.0, 0.0, 3.5, 80.0, 1e9]),
        st.sampled_from([*CATEGORIES, "unknown"]),
    ),
    min_size=1,
    max_size=40,
).map(lambda drawn: sorted(((int((48 + h) * HOUR), *rest) for h, *rest in drawn)))


def graphs_of(rows):
    entries = np.zeros(len(rows), ENTRY)
    entries["event"] = [(time, 0, amount, category_code(c)) for time, _, _, amount, c in rows]
    entries["local"] = entries["event"]["time"]
    entries["window"] = entries["local"] // HOUR
    parties, last = np.array([row[1:3] for row in rows]), np.zeros(NODES, np.int64)
    described = ENCODER.describe(entries["event"].copy(), entries["local"].copy())
    return connect(entries, parties, last, ENCODER, Calendar("UTC")), described, last


def tents(place, bins):
    return np.maximum(0, 1 - abs(np.clip(place, 0, bins - 1) - np.arange(bins)))


def rank(category):
    return CATEGORIES.index(category) if category in CATEGORIES else windows.CATEGORIES - 1


@settings(max_examples=40)
@given(rows=payments)
def test_visits_and_their_edges_equal_a_plain_loop(rows):
    graphs, described, last = graphs_of(rows)
    counts, edges, latest = {}, defaultdict(list), {}
    for (time, payer, payee, amount, category), own in zip(rows, described, strict=True):
        window = time // HOUR
        for role, node in enumerate((payer, payee)):
            if node < 0:
                continue
            if (window, node) not in counts:
                row = counts[window, node] = np.zeros(windows.WIDTH)
                edges[window, node] += [(min(time // DAY - latest.get(node, 0) // DAY, 2), node)]
                row[windows.NEW] = node not in latest
                if node in latest:
                    minutes = (time - latest[node]) / SECOND / 60
                    row[windows.IDLE : windows.SURPRISE] = tents(np.log1p(minutes) / 1.5, 8)
            latest[node] = time
            counts[window, node] += np.r_[
                role == 0,
                role == 1,
                0,
                amount < 0,
                time // DAY % 7 in (2, 3),
                tents(2 * np.log1p(abs(amount)), 20),
                np.eye(12)[window % 24 // 2],
                np.eye(windows.CATEGORIES)[rank(category)],
                np.zeros(8),
                tents(0.75 * (own[traits.SURPRISE] - 1), 8),
                tents(1.25 * (own[traits.RISK] + 6), 16),
            ]
        if min(payer, payee) >= 0:
            edges[window, payer] += [(windows.PAYEE, payee)]
            edges[window, payee] += [(windows.PAYER, payer)]

    assert graphs.nodes.tolist() == [node for _, node in counts]
    assert last.tolist() == [latest.get(node, 0) for node in range(NODES)]
    for v, ((window, node), row) in enumerate(counts.items()):
        assert graphs.features[v] == pytest.approx(np.log1p(row), abs=1e-5)
        span = slice(*graphs.starts[v : v + 2])
        found = list(zip(graphs.relations[span], graphs.nodes[graphs.sources[span]], strict=True))
        assert found[0] == edges[window, node][0]
        assert sorted(e for e in found if e[0] != windows.SIMILAR) == sorted(edges[window, node])
        payers = {n for (w, n), other in counts.items() if w == window and other[windows.PAID]}
        similar = {source for relation, source in found if relation == windows.SIMILAR}
        assert similar <= payers - {node}
        assert len(similar) == (node in payers) * min(2, len(payers) - 1)
        own_window = graphs.bounds.searchsorted([v, *graphs.sources[span]], "right")
        assert len(set(own_window)) == 1


@settings(max_examples=20)
@given(rows=payments)
def test_behaviours_and_gathered_states_equal_a_plain_loop(rows):
    graphs, described, _ = graphs_of(rows)
    size, ranks = len(graphs.nodes), np.array([rank(row[-1]) for row in rows])
    points = windows.behaviours(graphs.payers, described, ranks, size)
    states = np.random.default_rng(0).normal(size=(NODES, 3)).astype(np.float32)
    gathered = windows.gather(states, graphs.nodes, graphs.starts, graphs.sources, graphs.relations)
    assert len(gathered) == size
    for v in range(size):
        if (own := graphs.payers == v).any():
            logs = described[own, traits.LOG_AMOUNT]
            plain = 2 * np.log(own.sum()), logs.mean(), max(0, *logs), ranks[own].mean() / 2
            assert points[v] == pytest.approx(plain, abs=1e-5)
        span = slice(*graphs.starts[v : v + 2])
        for relation in range(windows.RELATIONS):
            heard = states[graphs.nodes[graphs.sources[span][graphs.relations[span] == relation]]]
            assert gathered[v, relation] == pytest.approx(
                heard.sum(0) / max(1, len(heard)), abs=1e-5
            )


@pytest.mark.parametrize("size", [2, 5, 300])
def test_nearest_neighbours_are_those_of_all_pairs_even_among_equal_points(size):
    points = np.random.default_rng(size).integers(0, 5, (size, 2)).astype(float)
    own, other = nearest(points, 4)
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(size, np.inf))
    most = min(4, size - 1)
    assert own.tolist() == np.arange(size).repeat(most).tolist()
    assert (distances[own, other].reshape(size, most) == np.sort(distances)[:, :most]).all()
