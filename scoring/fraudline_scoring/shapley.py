"""Shapley values of any function of a row, from a sample of the orders in which inputs enter."""

from collections.abc import Callable

import numpy as np

from fraudline_featurestore.kernels.compiled import Array


def sampled_shapley(
    function: Callable[[Array], Array], row: Array, usual: Array, players: Array, orders: int
) -> Array:
    """A value for each column. They add up to `function(row) - function(usual)` exactly.

    `players` numbers the columns from 0. Those with one number enter together, and share equally.
    Each order is also taken in reverse, which is exact for interactions between two players.
    """
    rng, sizes = np.random.default_rng(0), np.bincount(players)
    entered = np.arange(len(sizes) + 1)[:, None]
    totals = np.zeros(len(sizes))
    for _ in range(orders // 2):
        forward = rng.permutation(len(sizes))
        for turns in (forward, len(sizes) - 1 - forward):
            totals += np.diff(function(np.where(turns[players] < entered, row, usual)))[turns]
    values: Array = (totals / (orders // 2 * 2) / sizes)[players]
    return values
