"""All windows of the training period as one graph of visits, with the states last computed there.

A batch recomputes only its own nodes' latest visits, and reads all other states as they were at
the last sweep. Its cost is then the same for any length of history and any window.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels import windows
from fraudline_featurestore.kernels.compiled import DAY, Array
from fraudline_featurestore.offline.graph_nodes import GraphNodes
from fraudline_featurestore.offline.window_graphs import Graphs, propagate, whole_windows
from fraudline_training.dgnn.network import LOOPS, STATE_WIDTH, Chains
from fraudline_training.export import Lesson

CHAIN = 12
_MOST_EDGES = 32
"""Into one visit of a batch. A busy merchant's payers are sampled."""
_DROPPED = 0.3
_REWIRED = 0.2
_MASKED = 0.15


@dataclass(frozen=True)
class Periods:
    """A card's last visit before a cutoff, and whether it was defrauded in the 24 hours to then."""

    visit: Array
    is_fraud: Array
    weight: Array


class Unrolled:
    def __init__(self, graphs: Graphs) -> None:
        self.graphs, size = graphs, len(graphs.nodes)
        by_node = graphs.nodes.argsort(kind="stable")
        follows = np.flatnonzero(np.diff(graphs.nodes[by_node]) == 0)
        # One more row, which -1 finds, stands for the blank state before a node's first visit.
        self.previous = np.full(size + 1, -1)
        self.previous[by_node[follows + 1]] = by_node[follows]
        self.states = np.zeros((size + 1, STATE_WIDTH), np.float32)

    def sweep(self, call: Callable[..., Array]) -> Array:
        """Computes every state as a refresh would, and returns the risks."""
        own = np.arange(len(self.graphs.nodes))
        return propagate(call, self.graphs, self.states, self.previous, own)

    def chains(
        self, ends: Array, perturbed: Array, rng: np.random.Generator, *, linked: bool = True
    ) -> Chains:
        """Up to these visits. A `perturbed` one loses edges and features, and has edges moved."""
        graphs, steps = self.graphs, [ends]
        for _ in range(CHAIN):
            steps.insert(0, self.previous[steps[0]])
        visits, perturbed = np.concatenate(steps[1:]), np.tile(perturbed, CHAIN)
        there = visits >= 0
        features = graphs.features[visits]
        features[perturbed] *= rng.random((perturbed.sum(), windows.WIDTH), np.float32) >= _MASKED

        # A visit's first edge is its self-loop.
        loops = graphs.starts[visits * there]
        degrees = (graphs.starts[visits + 1] - loops - 1) * there * linked
        counts = np.minimum(degrees, _MOST_EDGES)
        targets = np.arange(len(visits)).repeat(counts)
        nth = np.arange(len(targets)) - (counts.cumsum() - counts)[targets]
        edges = loops[targets] + 1 + nth * degrees[targets] // counts[targets]
        chance = np.where(perturbed[targets], rng.random(len(edges)), 1)
        earlier = self.previous[graphs.sources[edges]]
        earlier = np.where(chance < _DROPPED + _REWIRED, rng.permutation(earlier), earlier)
        kept = chance >= _DROPPED
        kinds = torch.from_numpy(graphs.relations[loops]).long()
        return Chains(
            torch.from_numpy(features),
            functional.one_hot(kinds, LOOPS).float().view(CHAIN, -1, LOOPS),
            torch.from_numpy(there).float().view(CHAIN, -1, 1),
            torch.from_numpy(self.states[steps[0]]),
            torch.from_numpy(self.states[earlier[kept]]),
            torch.from_numpy(targets[kept]),
            torch.from_numpy(graphs.relations[edges[kept]]).long(),
        )


def unroll(lesson: Lesson, encoder: Encoder, labelled: Array) -> tuple[Unrolled, Periods, Periods]:
    """Also the periods to fit, from the `labelled` examples, and those to validate on."""
    examples, calendar = lesson.examples, lesson.workspace.calendar
    usable = labelled | examples.validation
    targets = pd.DataFrame(
        {name: getattr(examples, name)[usable] for name in ("is_fraud", "weight", "validation")},
        index=examples.seq[usable],
    )
    events = """(FROM timeline WHERE event_time <= (
        SELECT max(event_time) FROM timeline SEMI JOIN targets USING (seq)))"""
    nodes, size, edges = GraphNodes.none(0), 0, 0
    parts: list[tuple[Array, ...]] = []
    paid = []
    with tempfile.TemporaryFile(dir=lesson.workspace.scratch) as file:
        for entries in whole_windows(lesson.db, events, calendar, encoder.window):
            g = nodes.enter(entries, encoder, calendar)
            file.write(g.features.tobytes())
            ends = g.bounds[1:] + size, g.starts[1:] + edges
            parts.append((*ends, g.nodes, g.sources + size, g.relations))
            own, payers = entries[g.payers >= 0], g.payers[g.payers >= 0]
            paid.append(
                (own["seq"], own["event"]["time"], own["cutoff"], g.nodes[payers], payers + size)
            )
            size, edges = size + len(g.nodes), edges + len(g.sources)
        file.flush()
        features = np.asarray(np.memmap(file, np.float32, shape=(size, windows.WIDTH)))
    bounds, starts, slots, sources, relations = map(np.concatenate, zip(*parts, strict=True))
    names = "seq", "time", "cutoff", "node", "visit"
    rows = pd.DataFrame(dict(zip(names, map(np.concatenate, zip(*paid, strict=True)), strict=True)))
    payers = rows["visit"].to_numpy()
    graphs = Graphs(np.r_[0, bounds], slots, features, np.r_[0, starts], sources, relations, payers)
    return Unrolled(graphs), *_periods(rows, targets)


def _periods(payments: pd.DataFrame, targets: pd.DataFrame) -> tuple[Periods, Periods]:
    last = payments.groupby(["node", "cutoff"])["visit"].transform("max")
    rows = payments.assign(visit=last).join(targets, on="seq", how="inner")
    how = {"node": "min", "cutoff": "min", "is_fraud": "max", "weight": "min", "validation": "max"}
    periods = pd.merge_asof(
        rows.groupby("visit").agg(how).reset_index(),
        rows.loc[rows["is_fraud"], ["node", "time"]],
        left_on="cutoff",
        right_on="time",
        by="node",
        tolerance=DAY,
        allow_exact_matches=False,
    )
    periods["is_fraud"] |= periods["time"].notna()
    fitted, validation = (
        Periods(*(side[name].to_numpy() for name in ("visit", "is_fraud", "weight")))
        for side in (periods[~periods["validation"]], periods[periods["validation"]])
    )
    return fitted, validation
