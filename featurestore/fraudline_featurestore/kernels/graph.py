"""The past-only time-kernel graph over a card's transactions.

Each event has a self-loop, and an edge from each of its latest predecessors with weight
exp(-dt^2 / scale^2). Degrees count incoming edges alone, so no later event can change them.
In hindsight it also has an edge from each of the `ahead` events that follow it.
"""

from typing import Any

import numpy as np

from fraudline_featurestore.kernels.cards import CONTEXT
from fraudline_featurestore.kernels.compiled import Array, kernel

NEIGHBOURS = CONTEXT // 3
"""Two layers reach two hops back, and the degrees there a third: all within the context."""
_REACH = 4.0
"""Beyond this many scales a weight is below 1e-6, and there is no edge."""


@kernel
def source(e: Any, k: Any) -> Any:
    """Where the edge in column `k` of event `e` comes from: first the past, then the future."""
    return e - k + (k > NEIGHBOURS) * (2 * k - NEIGHBOURS)


@kernel
def edge_weights(events: Array, depth: Array, scales: Array, ahead: int = 0) -> Array:
    """[R, E, N + 1 + ahead] entries of D^-1/2 A D^-1/2, for the edges from each `source`."""
    weights = np.zeros((len(scales), len(events), NEIGHBOURS + 1 + ahead))
    norm = np.empty(len(events))
    for r in range(len(scales)):
        for e in range(len(events)):
            degree = 0.0
            for k in range(weights.shape[2]):
                other = source(e, k)
                if max(e, other) < len(events) and depth[max(e, other)] >= abs(e - other):
                    gap = (events[e]["time"] - events[other]["time"]) / scales[r]
                    if abs(gap) <= _REACH:
                        weights[r, e, k] = np.exp(-gap * gap)
                        degree += weights[r, e, k]
            norm[e] = 1 / np.sqrt(degree)
        for e in range(len(events)):
            for k in range(weights.shape[2]):
                if weights[r, e, k]:
                    weights[r, e, k] *= norm[e] * norm[source(e, k)]
    return weights


@kernel
def neighbourhoods(nodes: Array, weights: Array, at: Array) -> tuple[Array, Array]:
    """The padded input of the exported network, for the events at `at`.

    The first aggregation has no parameters, so it is done here, once for each event.
    Returns the neighbours' aggregates [B, R, K, F] and their weights [B, R, K].
    """
    relations, size, width = len(weights), weights.shape[2], nodes.shape[1]
    padded = np.zeros((len(at), relations, size, width), np.float32)
    edges = np.zeros((len(at), relations, size), np.float32)
    for r in range(relations):
        sums = np.zeros((len(nodes), width), np.float32)
        summed = np.zeros(len(nodes), np.bool_)
        for i in range(len(at)):
            for k in range(size):
                if weights[r, at[i], k] == 0:
                    continue
                e = source(at[i], k)
                if not summed[e]:
                    _aggregate(nodes, weights[r, e], e, sums[e])
                    summed[e] = True
                edges[i, r, k] = weights[r, at[i], k]
                for f in range(width):
                    padded[i, r, k, f] = sums[e, f]
    return padded, edges


@kernel
def _aggregate(nodes: Array, weights: Array, e: int, out: Array) -> None:
    for k in range(len(weights)):
        if weights[k]:
            weight, other = np.float32(weights[k]), source(e, k)
            for f in range(len(out)):
                out[f] += weight * nodes[other, f]
