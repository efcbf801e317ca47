"""H_t = tanh(A_t H_{t-1} W + X_t U), and the MLP that reads a card's risk from H_t.

A_t has several relations, each with a W of its own and with rows that sum to 1. A node's self-loop
is of one of three, by when it was last active, so that it can tell today from the days before.
"""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fraudline_featurestore.kernels import windows
from fraudline_model_repo.manifest import Calibration

with warnings.catch_warnings(action="ignore"):  # PyG warns that TorchScript is deprecated.
    from torch_geometric.nn import RGCNConv

STATE_WIDTH = 32
LOOPS = windows.PAYEE
_HIDDEN = 64
_UNCALIBRATED = Calibration(slope=1, intercept=0)


@dataclass(frozen=True)
class Chains:
    """The latest K visits of B nodes, oldest first, as K * B rows."""

    features: Tensor
    loops: Tensor
    """[K, B, LOOPS]: which self-loop leads from the visit before, if any does."""
    there: Tensor
    """[K, B, 1]: a young node's chain starts with padding."""
    first: Tensor
    """[B, D]: the states before the chains."""
    neighbours: Tensor
    """[M, D]: the earlier state at the source of each other edge."""
    targets: Tensor
    relations: Tensor


class Dgnn(nn.Module):
    """Over edge lists: the form that is trained."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.conv = RGCNConv((STATE_WIDTH, windows.WIDTH), STATE_WIDTH, windows.RELATIONS)
        with torch.no_grad():
            # A node starts out remembering its own past, and deaf to what labels have taught.
            self.conv.weight.zero_()
            self.conv.weight[:LOOPS] = torch.tensor([0.9, 0.5, 0.2])[:, None, None] * torch.eye(
                STATE_WIDTH
            )
            self.conv.root[windows.FROM_LABELS :] = 0
        self.hidden, self.out = nn.Linear(STATE_WIDTH, _HIDDEN), nn.Linear(_HIDDEN, 1)
        self.mlp = nn.Sequential(self.hidden, nn.ReLU(), nn.Dropout(dropout), self.out)
        self.projection = nn.Linear(STATE_WIDTH, STATE_WIDTH)

    def forward(self, chains: Chains) -> list[Tensor]:
        """The [B, D] states at each of the K visits. Gradients flow along self-loops only."""
        edges = torch.stack([torch.arange(len(chains.targets)), chains.targets])
        driven = self.conv((chains.neighbours, chains.features), edges, chains.relations)
        weight, state, states = self.conv.weight[:LOOPS].flatten(0, 1), chains.first, []
        for drive, loop, there in zip(
            driven.view(len(chains.loops), -1, STATE_WIDTH), chains.loops, chains.there, strict=True
        ):
            own = (loop[:, :, None] * state[:, None]).flatten(1)
            state = torch.addmm(drive, own, weight).tanh() * there
            states.append(state)
        return states


class PaddedDgnn(nn.Module):
    """Over gathered states: the form that is exported.

    It sums in float64 and rounds once, as a state feeds every later one, and may feed trees.
    """

    weight: Tensor
    bias: Tensor
    hidden: Tensor
    hidden_bias: Tensor
    out: Tensor
    out_bias: Tensor

    def __init__(self, network: Dgnn, calibration: Calibration = _UNCALIBRATED) -> None:
        super().__init__()
        conv, hidden, out = network.conv, network.hidden, network.out
        for name, tensor in {
            "weight": torch.cat([conv.root, conv.weight.flatten(0, 1)]),
            "bias": conv.bias,
            "hidden": hidden.weight.T,
            "hidden_bias": hidden.bias,
            "out": out.weight.T * calibration.slope,
            "out_bias": out.bias * calibration.slope + calibration.intercept,
        }.items():
            self.register_buffer(name, tensor.detach().clone().contiguous())

    def forward(self, features: Tensor, gathered: Tensor) -> Tensor:
        """[B, F] and [B, R, D], to [B, 1 + D]: the risk, then the state."""
        inputs = torch.cat([features, gathered.flatten(1)], dim=1).double()
        state = torch.addmm(self.bias.double(), inputs, self.weight.double()).tanh_().float()
        hidden = torch.addmm(self.hidden_bias.double(), state.double(), self.hidden.double())
        risk = torch.addmm(self.out_bias.double(), hidden.relu_(), self.out.double()).sigmoid_()
        return torch.cat([risk.float(), state], dim=1)
