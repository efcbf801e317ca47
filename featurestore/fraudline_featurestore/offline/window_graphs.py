"""Cuts events into windows, makes a graph of each, and passes states through those graphs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from fraudline_featurestore.events import pack_batch
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels import cards, windows
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline import stream
from fraudline_featurestore.sql import Database

ENTRY = np.dtype(
    [
        ("seq", "<i8"),
        ("card", "<i8"),
        ("event", cards.EVENT),
        ("local", "<i8"),
        ("window", "<i8"),
        ("cutoff", "<i8"),
    ]
)
"""An event, when its window starts, and the cutoff that ends its period."""
_VISITS_A_CALL = 4_096


@dataclass(frozen=True, slots=True)
class GraphStep:
    """Maps [B, F] features and [B, R, D] gathered states to [B, 1 + D]: a risk, then the state."""

    call: Callable[..., Array]
    encoder: Encoder
    width: int
    release: str = ""
    """Whose stored states it goes on from. Without one, all of history is replayed."""


@dataclass(frozen=True, slots=True)
class Graphs:
    """The graphs of consecutive windows, as one list of visits."""

    bounds: Array
    """Where each window's visits start, and the last one's end."""
    nodes: Array
    features: Array
    starts: Array
    """Where the edges into each visit start, and the last one's end."""
    sources: Array
    relations: Array
    payers: Array
    """The visit of each event's card; -1 if it has none."""


def whole_windows(db: Database, events: str, calendar: Calendar, length: int) -> Iterator[Array]:
    """`ENTRY`s in time order. A piece holds whole windows, and lies within one period."""
    held: list[Array] = []
    with db.cursor() as cursor:
        ordered = cursor.execute(
            f"""SELECT seq, card, merchant, event_time, amount, category FROM {events}
            ORDER BY event_time, seq"""
        )
        for batch in ordered.to_arrow_reader(stream.CHUNK_ROWS):
            entries = np.empty(len(batch), ENTRY)
            entries["seq"], entries["card"] = batch["seq"].to_numpy(), batch["card"].to_numpy()
            entries["event"] = pack_batch(batch)
            times = entries["event"]["time"].copy()
            entries["local"] = local = calendar.local(times)
            # Windows start anew at each cutoff, so that none of them straddles one.
            entries["window"] = times - (times - calendar.cutoffs(local)) % length
            entries["cutoff"] = calendar.cutoffs(local, 1)
            if still_open := entries["window"].searchsorted(entries["window"][-1]):
                yield from _by_period([*held, entries[:still_open]])
                held = []
            held.append(entries[still_open:])
    if held:
        yield from _by_period(held)


def _by_period(pieces: list[Array]) -> list[Array]:
    entries = np.concatenate(pieces)
    return np.split(entries, np.flatnonzero(np.diff(entries["cutoff"])) + 1)


def connect(
    entries: Array, parties: Array, last: Array, encoder: Encoder, calendar: Calendar
) -> Graphs:
    """`parties` and `last` are as `windows.visit` takes them."""
    assert encoder.spec.window_graph
    events, local = entries["event"].copy(), entries["local"].copy()
    described, ranks = encoder.describe(events, local), encoder.category_ranks(events)
    before = last, calendar.local(last)
    visits, bounds, nodes, loops, features = windows.visit(
        events, local, entries["window"].copy(), parties, described, ranks, *before
    )
    payers, own = visits[:, 0].copy(), np.arange(len(nodes))
    payer, payee = visits[(visits >= 0).all(1)].T
    points = windows.behaviours(payers, described, ranks, len(nodes))
    paying = np.flatnonzero(features[:, windows.PAID])
    edges = [(own, own, loops), (payer, payee, windows.PAYEE), (payee, payer, windows.PAYER)]
    for active in np.split(paying, paying.searchsorted(bounds[1:-1])):
        if len(active) > 1:
            card, similar = nearest(points[active], encoder.spec.window_graph.neighbours)
            edges.append((active[card], active[similar], windows.SIMILAR))
    targets, sources = (np.concatenate([edge[end] for edge in edges]) for end in range(2))
    relations = np.concatenate([np.full(len(to), kind, np.int8) for to, _, kind in edges])
    order = targets.argsort(kind="stable")
    starts = np.r_[0, np.bincount(targets, minlength=len(nodes)).cumsum()]
    return Graphs(bounds, nodes, features, starts, sources[order], relations[order], payers)


def nearest(points: Array, most: int) -> tuple[Array, Array]:
    """Each of two or more points, paired with each of its nearest others, by a k-d tree."""
    _, found = KDTree(points).query(points, min(most + 1, len(points)))
    others = found != np.arange(len(points))[:, None]
    # Among many equal points, one need not find itself.
    others[others.all(1), -1] = False
    return others.nonzero()[0], found[others]


def propagate(
    call: Callable[..., Array], graphs: Graphs, states: Array, reads: Array, writes: Array
) -> Array:
    """Takes the windows in turn, and returns each visit's risk.

    Visit v finds its node's earlier state in `states[reads[v]]`, and leaves the new one in
    `states[writes[v]]`. An idle node's state thus stays as it is.
    """
    risks = np.empty(len(graphs.nodes), np.float32)
    for start, stop in pairwise(graphs.bounds.tolist()):
        out = np.empty((stop - start, 1 + states.shape[1]), np.float32)
        for first in range(start, stop, _VISITS_A_CALL):
            end = min(stop, first + _VISITS_A_CALL)
            edges = graphs.starts[first : end + 1], graphs.sources, graphs.relations
            gathered = windows.gather(states, reads, *edges)
            out[first - start : end - start] = call(graphs.features[first:end], gathered)
        risks[start:stop], states[writes[start:stop]] = out[:, 0], out[:, 1:]
    return risks
