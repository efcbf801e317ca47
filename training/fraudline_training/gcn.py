"""The graph network of "Non-Euclidean Models for Fraud Detection in Irregular Temporal Data
Environments", on a past-only graph.

For each relation, H2 = relu(A relu(A X W1) W2) is an embedding of 8 numbers, learned through a
linear head. A is the normalised time-kernel adjacency of `kernels.graph`.
"""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

with warnings.catch_warnings(action="ignore"):  # PyG warns that TorchScript is deprecated.
    from torch_geometric.nn import GCNConv

HIDDEN = 16
EMBEDDING = 8


class Gcn(nn.Module):
    """One relation, over an edge list: the form that is trained."""

    def __init__(self, scale: Tensor) -> None:
        super().__init__()
        self.scale = scale
        self.first = GCNConv(len(scale), HIDDEN, normalize=False)
        self.second = GCNConv(HIDDEN, EMBEDDING, normalize=False)
        self.head = nn.Linear(EMBEDDING, 1)

    def embed(self, nodes: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        """[E, F] nodes, [2, M] edges from past to present and their [M] weights, to [E, 8]."""
        hidden = self.first(nodes / self.scale, edges, weights).relu()
        return nn.functional.leaky_relu(self.second(hidden, edges, weights))

    def forward(self, nodes: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(nodes, edges, weights)).squeeze(1)
        return logits


class PaddedGcn(nn.Module):
    """All relations, over padded neighbourhoods: the form that is exported.

    Triton's batcher cannot join edge lists, and a scripted GCNConv does not load. The sums are
    in float64 and rounded once, as trees would turn a rounding difference into another leaf.
    """

    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor

    def __init__(self, relations: Sequence[Gcn]) -> None:
        super().__init__()
        stacks = {
            "first": [(gcn.first.lin.weight.double() / gcn.scale).T for gcn in relations],
            "first_bias": [gcn.first.bias[None] for gcn in relations],
            "second": [gcn.second.lin.weight.T for gcn in relations],
            "second_bias": [gcn.second.bias[None] for gcn in relations],
        }
        for name, tensors in stacks.items():
            self.register_buffer(name, torch.stack(tensors).detach().double())

    def forward(self, tabular: Tensor, neighbours: Tensor, weights: Tensor) -> Tensor:
        """[B, T] features, [B, R, N, F] first aggregates and [B, R, N] weights, to [B, T + 8R]."""
        rows, relations, size, width = neighbours.shape
        aggregates = neighbours.double().transpose(0, 1).reshape(relations, rows * size, width)
        hidden = torch.baddbmm(self.first_bias, aggregates, self.first).relu_()
        edges = weights.double().transpose(0, 1).reshape(relations * rows, 1, size)
        summed = torch.bmm(edges, hidden.view(relations * rows, size, -1))
        embedded = torch.baddbmm(self.second_bias, summed.view(relations, rows, -1), self.second)
        embedded = nn.functional.leaky_relu(embedded).transpose(0, 1).flatten(1)
        return torch.cat([tabular, embedded.float()], dim=1)
