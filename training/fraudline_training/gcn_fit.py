"""Fits a relation's graph network: cross-entropy, plus the Laplacian term that smooths it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels.cards import CONTEXT
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.kernels.graph import source
from fraudline_training.examples import Examples
from fraudline_training.gcn import Gcn

STEPS = 600
SMOOTHNESS = 0.05
_TARGETS_A_STEP = 4_096
_LEARNING_RATE = 0.02


@dataclass(frozen=True)
class Graph:
    """A stretch of events, and the targets among them."""

    nodes: Tensor
    edges: Tensor
    weights: Tensor
    at: Tensor
    is_fraud: Tensor


def edge_list(padded: Array) -> tuple[Tensor, Tensor]:
    """PyG's form of one relation's `edge_weights`, less any edge from outside the stretch."""
    target, column = np.nonzero(padded)
    edges = np.stack([source(target, column), target])
    inside = (edges[0] >= 0) & (edges[0] < len(padded))
    return torch.from_numpy(edges[:, inside]), torch.from_numpy(
        padded[target, column][inside]
    ).float()


def fit_gcn(
    examples: Examples,
    encoder: Encoder,
    relation: int,
    fitted: Array,
    advance: Callable[[int], None],
) -> Gcn:
    graphs = list(_graphs(examples, encoder, relation, fitted))
    scale = torch.cat([graph.nodes[graph.at] for graph in graphs]).square().mean(0).sqrt()
    gcn = Gcn(scale.clamp(min=0.1))
    gcn.head.bias.data.fill_(float(np.log(examples.is_fraud[fitted].mean())))
    optimiser = torch.optim.Adam(gcn.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for choice in torch.randperm(max(STEPS, len(graphs)))[:STEPS].tolist():
        graph = graphs[choice % len(graphs)]
        logits = gcn(graph.nodes, graph.edges, graph.weights)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits[graph.at], graph.is_fraud
        )
        # Not plain indexing, whose gradient is summed in whatever order the threads finish.
        start, end = (logits.sigmoid().index_select(0, side) for side in graph.edges)
        loss = loss + SMOOTHNESS * (graph.weights * (start - end).square()).sum() / len(logits)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        advance(1)
    return gcn.eval()


def _graphs(examples: Examples, encoder: Encoder, relation: int, fitted: Array) -> Iterator[Graph]:
    offset = 0
    for frame in examples.frames:
        rows = np.flatnonzero(fitted[offset : offset + len(frame.at)])
        nodes, weights = encoder.nodes(frame), encoder.edge_weights(frame)[relation]
        for piece in np.array_split(rows, -(-len(rows) // _TARGETS_A_STEP)) if len(rows) else ():
            at = frame.at[piece]
            start, stop = max(0, at[0] - CONTEXT), at[-1] + 1 + CONTEXT * encoder.spec.hindsight
            yield Graph(
                torch.from_numpy(nodes[start:stop]),
                *edge_list(weights[start:stop]),
                torch.from_numpy(at - start),
                torch.from_numpy(examples.is_fraud[offset + piece]).float(),
            )
        offset += len(frame.at)
