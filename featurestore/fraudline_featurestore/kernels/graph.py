"""The past-only time-kernel graph over a card's transactions.

Each event has a self-loop, and an edge from each of its latest predecessors with weight
exp(-dt^2 / scale^2). Degrees count incoming edges alone, so no later event can change them.
"""

import numpy as np

from fraudline_featurestore.kernels.cards import CONTEXT
from fraudline_featurestore.kernels.compiled import Array, kernel

NEIGHBOURS = CONTEXT // 3
"""Two layers reach two hops back, and the degrees there a third: all within the context."""
_REACH = 4.0
"""Beyond this many scales a weight is below 1e-6, and there is no edge."""


@kernel
def edge_weights(events: Array, depth: Array, scales: Array) -> Array:
    """[R, E, N + 1] entries of D^-1/2 A D^-1/2. `[r, e, k]` is for the edge from e - k to e."""
    weights = np.zeros((len(scales), len(events), NEIGHBOURS + 1))
    norm = np.empty(len(events))
    for r in range(len(scales)):
        for e in range(len(events)):
            degree, edges = 0.0, 0
            while edges <= min(depth[e], NEIGHBOURS):
                gap = (events[e]["time"] - events[e - edges]["time"]) / scales[r]
                if gap > _REACH:
                    break
                weights[r, e, edges] = np.exp(-gap * gap)
                degree += weights[r, e, edges]
                edges += 1
            norm[e] = 1 / np.sqrt(degree)
            for k in range(edges):
                weights[r, e, k] *= norm[e] * norm[e - k]
    return weights


@kernel
def neighbourhoods(nodes: Array, weights: Array, at: Array) -> tuple[Array, Array]:
    """The padded input of the exported network, for the events at `at`.

    The first aggregation has no parameters, so it is done here, once for each event.
    Returns the neighbours' aggregates [B, R, N + 1, F] and their weights [B, R, N + 1].
    """
    relations, width = len(weights), nodes.shape[1]
    padded = np.zeros((len(at), relations, NEIGHBOURS + 1, width), np.float32)
    edges = np.zeros((len(at), relations, NEIGHBOURS + 1), np.float32)
    for r in range(relations):
        sums = np.zeros((len(nodes), width), np.float32)
        summed = np.zeros(len(nodes), np.bool_)
        for i in range(len(at)):
            for k in range(NEIGHBOURS + 1):
                if weights[r, at[i], k] == 0:
                    break
                e = at[i] - k
                if not summed[e]:
                    _aggregate(nodes, weights[r, e], e, sums[e])
                    summed[e] = True
                edges[i, r, k] = weights[r, at[i], k]
                for f in range(width):
                    padded[i, r, k, f] = sums[e, f]
    return padded, edges


@kernel
def _aggregate(nodes: Array, weights: Array, e: int, out: Array) -> None:
    for k in range(NEIGHBOURS + 1):
        if weights[k] == 0:
            break
        weight, node = np.float32(weights[k]), nodes[e - k]
        for f in range(len(out)):
            out[f] += weight * node[f]
