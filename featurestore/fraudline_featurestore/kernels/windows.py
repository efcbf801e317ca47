"""One graph for each window of time. A visit is an account's node in one of them.

A visit's features are histograms of its events, so a linear map of them can add up any function
of an event's amount, hour or category, however many events the window holds.
"""

import numpy as np

from fraudline_featurestore.kernels import traits
from fraudline_featurestore.kernels.compiled import DAY, HOUR, SECOND, Array, kernel

TODAY, YESTERDAY, EARLIER, PAYEE, PAYER, SIMILAR = range(6)
"""What an edge's source is to its target. The first three are self-loops, by the last activity."""
RELATIONS = 6

CATEGORIES = 16
"""The commonest categories have a column each, and the rest share the last."""
PAID, RECEIVED, NEW, REFUNDS, WEEKEND, AMOUNT, HOURS, CATEGORY, IDLE, SURPRISE, RISK, WIDTH = (
    int(start) for start in np.cumsum([0, 1, 1, 1, 1, 1, 20, 12, CATEGORIES, 8, 8, 16])
)
FROM_LABELS = SURPRISE
"""The columns from here on come from norms, which were learned with labels."""
_BEHAVIOURS = 4


@kernel
def visit(
    events: Array,
    local: Array,
    windows: Array,
    parties: Array,
    described: Array,
    ranks: Array,
    last: Array,
    last_local: Array,
) -> tuple[Array, Array, Array, Array, Array]:
    """Events in time order, with their [E, 2] payers and payees as nodes; -1 for a missing one.

    Moves on each node's `last` event time, which is 0 for a new node. Returns the events' [E, 2]
    visits, where each window's visits start, and each visit's node, self-loop and features.
    """
    most = 2 * len(events)
    visits, bounds = np.full((len(events), 2), -1), np.empty(len(events) + 1, np.int64)
    nodes, loops = np.empty(most, np.int64), np.empty(most, np.int8)
    features = np.zeros((most, WIDTH), np.float32)
    latest, size, count = np.full(len(last), -1), 0, 0
    for e in range(len(events)):
        if not e or windows[e] != windows[e - 1]:
            bounds[count] = size
            count += 1
        for role in range(2):
            node = parties[e, role]
            if node < 0:
                continue
            if latest[node] < bounds[count - 1]:
                latest[node], nodes[size] = size, node
                days = local[e] // DAY - last_local[node] // DAY
                loops[size] = min(max(days, TODAY), EARLIER)
                if last[node]:
                    minutes = (events[e]["time"] - last[node]) / (60 * SECOND)
                    _spread(features[size, IDLE:SURPRISE], np.log1p(minutes) / 1.5)
                else:
                    features[size, NEW] = 1
                size += 1
            visits[e, role] = latest[node]
            row = features[latest[node]]
            last[node], last_local[node] = events[e]["time"], local[e]
            row[PAID + role] += 1
            _count(row, described[e], local[e], ranks[e])
    bounds[count] = size
    for v in range(size):
        for k in range(WIDTH):
            if features[v, k]:
                features[v, k] = np.log1p(features[v, k])
    return visits, bounds[: count + 1], nodes[:size], loops[:size], features[:size]


@kernel
def _count(row: Array, described: Array, local: int, rank: int) -> None:
    row[REFUNDS] += described[traits.LOG_AMOUNT] < 0
    row[WEEKEND] += (local // DAY + 3) % 7 >= 5
    row[HOURS + local % DAY // (2 * HOUR)] += 1
    row[CATEGORY + min(rank, CATEGORIES - 1)] += 1
    _spread(row[AMOUNT:HOURS], 2 * abs(described[traits.LOG_AMOUNT]))
    _spread(row[SURPRISE:RISK], described[traits.SURPRISE] * 0.75 - 0.75)
    _spread(row[RISK:WIDTH], described[traits.RISK] * 1.25 + 7.5)


@kernel
def _spread(bins: Array, place: float) -> None:
    """Shares one count between the two bins around `place`."""
    place = min(max(place, 0.0), len(bins) - 1.0)
    below = min(int(place), len(bins) - 2)
    bins[below] += below + 1 - place
    bins[below + 1] += place - below


@kernel
def behaviours(payers: Array, described: Array, ranks: Array, size: int) -> Array:
    """Where each visit lies among the others: by how often, how much and on what it spent."""
    points = np.zeros((size, _BEHAVIOURS))
    for e in range(len(payers)):
        if payers[e] >= 0:
            point, amount = points[payers[e]], described[e, traits.LOG_AMOUNT]
            point[0] += 1
            point[1] += amount
            point[2] = max(point[2], amount)
            point[3] += min(ranks[e], CATEGORIES - 1) / 2
    for point in points:
        count = point[0]
        if count:
            point[0], point[1], point[3] = 2 * np.log(count), point[1] / count, point[3] / count
    return points


@kernel
def gather(states: Array, reads: Array, starts: Array, sources: Array, relations: Array) -> Array:
    """A H, which has no parameters: [V, RELATIONS, D] means of the states before the window.

    The edges into visit v are those from `starts[v]` on. A source's state is row `reads[source]`.
    """
    out = np.zeros((len(starts) - 1, RELATIONS, states.shape[1]), np.float32)
    counts = np.empty(RELATIONS, np.float32)
    for v in range(len(out)):
        counts[:] = 0
        for edge in range(starts[v], starts[v + 1]):
            relation, row = relations[edge], reads[sources[edge]]
            counts[relation] += 1
            for k in range(out.shape[2]):
                out[v, relation, k] += states[row, k]
        for relation in range(RELATIONS):
            if counts[relation] > 1:
                for k in range(out.shape[2]):
                    out[v, relation, k] /= counts[relation]
    return out
