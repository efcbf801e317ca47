"""The graph encoder (section 3.6): attention over the accounts that a card has paid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fraudline_featurestore.kernels import counterparties
from fraudline_training.gtct.temporal import HEADS, WIDTH
from fraudline_training.ramps import Ramps

STATE_WIDTH = 32
_NODE_WIDTH = 64


class PaddedAttention(nn.Module):
    """PyG's GATConv with edge attributes, over padded neighbourhoods, which Triton can batch.

    alpha_ij = softmax_j LeakyReLU(a . [W h_i, W h_j, W e_ij]), and h'_i = sum_j alpha_ij W h_j.
    The centre and the edge count only through `a`, so their products with it are learned whole.
    """

    def __init__(self, centre: int, neighbour: int, edge: int) -> None:
        super().__init__()
        self.heads = HEADS
        self.message = nn.Linear(neighbour, WIDTH, bias=False)
        self.of_message = nn.Parameter(torch.randn(HEADS, WIDTH // HEADS) * 0.1)
        self.of_centre = nn.Linear(centre, HEADS, bias=False)
        self.of_edge = nn.Linear(edge, HEADS, bias=False)

    def forward(self, centre: Tensor, neighbours: Tensor, edges: Tensor, there: Tensor) -> Tensor:
        """[B, C], [B, K, N], [B, K, E] and a [B, K] mask with one true at least, to [B, D]."""
        weights, messages = self.weigh(centre, neighbours, edges, there)
        return (weights.unsqueeze(3) * messages).sum(1).flatten(1)

    def weigh(
        self, centre: Tensor, neighbours: Tensor, edges: Tensor, there: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each head's [B, K, H] weights, and the messages that they apply to."""
        messages = self.message(neighbours).view(there.size(0), there.size(1), self.heads, -1)
        logits = (messages * self.of_message).sum(3) + self.of_edge(edges)
        logits = functional.leaky_relu(logits + self.of_centre(centre).unsqueeze(1), 0.2)
        return logits.masked_fill(~there.unsqueeze(2), float("-inf")).softmax(1), messages


class GraphEncoder(nn.Module):
    is_payee: Tensor

    def __init__(self, sample: Tensor, profiles: Tensor) -> None:
        """Ramps are fitted to [N, K, ...] counterparties and the [N, P] profiles of the first."""
        super().__init__()
        self.payments_at = counterparties.PAYMENTS
        self.activity_at, self.state_at = counterparties.ACTIVITY, counterparties.STATE
        self.register_buffer("is_payee", torch.arange(sample.size(1)) == 0)
        there = sample[(sample[:, :, self.payments_at] > 0) | self.is_payee]
        self.edge = Ramps(there[:, : self.activity_at], 4, raw=True)
        activity = sample[:, 0, self.activity_at : self.state_at]
        self.activity = Ramps(activity, 8, raw=True)
        self.profile = Ramps(profiles, 4, raw=True)
        self.node = nn.Linear(self.activity.width + self.edge.width, _NODE_WIDTH)
        # States join late in training, and must not upset what has been learned by then.
        self.of_state = nn.Parameter(torch.zeros(sample.size(2) - self.state_at, _NODE_WIDTH))
        self.attention = PaddedAttention(WIDTH, _NODE_WIDTH, self.edge.width + 1)
        self.payee = nn.Linear(_NODE_WIDTH + self.profile.width, WIDTH)

    def forward(self, account: Tensor, around: Tensor, profile: Tensor) -> Tensor:
        """[B, D] accounts, their [B, K, ...] counterparties and the payee's profile, to [B, D]."""
        nodes, edges, there = self._neighbourhood(around)
        # The edge being scored also skips the attention, which could otherwise lose it.
        payee = self.payee(torch.cat([nodes[:, 0], self.profile(profile)], dim=1))
        return functional.elu(self.attention(account, nodes, edges, there) + payee)

    def weights(self, account: Tensor, around: Tensor) -> Tensor:
        """[B, K]: the heads' mean attention to each counterparty."""
        nodes, edges, there = self._neighbourhood(around)
        return self.attention.weigh(account, nodes, edges, there)[0].mean(2)

    def _neighbourhood(self, around: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        edges = self.edge(around[:, :, : self.activity_at])
        live = self.activity(around[:, :, self.activity_at : self.state_at])
        stale = around[:, :, self.state_at :] @ self.of_state
        nodes = (self.node(torch.cat([live, edges], dim=2)) + stale).relu()
        is_payee = self.is_payee.expand(around.size(0), -1)
        edges = torch.cat([edges, is_payee.unsqueeze(2).to(edges.dtype)], dim=2)
        return nodes, edges, (around[:, :, self.payments_at] > 0) | is_payee


class NoGraphEncoder(nn.Module):
    """The ablation: nothing of any merchant."""

    def forward(self, account: Tensor, around: Tensor, profile: Tensor) -> Tensor:
        return torch.zeros_like(account)

    def weights(self, account: Tensor, around: Tensor) -> Tensor:
        return torch.zeros_like(around[:, :, 0])
