"""A card's neighbours in the directed account graph: the merchants that it paid most lately."""

import numpy as np

from fraudline_featurestore.kernels import merchants
from fraudline_featurestore.kernels.cards import CONTEXT
from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_featurestore.kernels.compiled import HOUR, Array, kernel
from fraudline_featurestore.keys import NO_KEY

_USED = "CARD_HABITS", "The card's dealings with its latest merchants"
EDGE_FEATURES = tuple(
    Feature(name, *_USED) for name in ("payments", "last_amount", "hours_since", "out_degree")
)
"""A card's payments to one merchant, within its context, are one edge. Padding has none."""
PAYMENTS, LAST_AMOUNT, HOURS_SINCE, OUT_DEGREE, ACTIVITY = range(len(EDGE_FEATURES) + 1)
STATE = ACTIVITY + len(merchants.FEATURES)
"""A neighbour's input is its edge, its `merchants.FEATURES`, and from here on its node state."""


@kernel
def latest(events: Array, depth: Array, at: Array, most: int) -> tuple[Array, Array]:
    """[B, most] keys and their `EDGE_FEATURES`. The first is the transaction's own merchant."""
    keys = np.full((len(at), most), NO_KEY, np.int64)
    edges = np.zeros((len(at), most, ACTIVITY), np.float32)
    seen = np.empty(CONTEXT + 1, np.int64)
    for i in range(len(at)):
        degree = 0
        for back in range(min(depth[at[i]], CONTEXT) + 1):
            event, k = events[at[i] - back], 0
            if back and event["merchant"] == NO_KEY:
                continue
            while k < degree and seen[k] != event["merchant"]:
                k += 1
            if k == degree:
                seen[k] = event["merchant"]
                degree += 1
                if k < most:
                    keys[i, k] = event["merchant"]
                    edges[i, k, LAST_AMOUNT] = event["amount"]
                    edges[i, k, HOURS_SINCE] = (events[at[i]]["time"] - event["time"]) / HOUR
            if k < most:
                edges[i, k, PAYMENTS] += 1
        edges[i, : min(degree, most), OUT_DEGREE] = degree
    return keys, edges
