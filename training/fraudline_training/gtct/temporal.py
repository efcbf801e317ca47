"""The temporal encoder (section 3.5): a causal transformer over an account's events.

Each layer attends a fixed way back, and knows where an event lies only relative to the one that
asks. One pass along a history therefore gives every event what its own window would.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fraudline_featurestore.kernels import sequences, traits
from fraudline_training.ramps import Ramps

WIDTH = 128
HEADS = 4
_FEED_FORWARD = 256
_KNOTS = (1.0, 3.0, 5.0, 6.5, 7.5, 8.3, 9.0, 10.0)
"""On the scale of `sequences.elapsed`: from no time at all to about six days."""


class DualChannelLayer(nn.Module):
    """Half of the heads place an earlier event by its order, and half by the time since."""

    knots: Tensor

    def __init__(self, band: int) -> None:
        super().__init__()
        self.band, self.heads = band, HEADS
        self.norm = nn.LayerNorm(WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.key_value = nn.Linear(WIDTH, 2 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, _FEED_FORWARD),
            nn.ReLU(),
            nn.Linear(_FEED_FORWARD, WIDTH),
        )
        # Each channel starts with a short-sighted head and a far-sighted one.
        self.by_order = nn.Parameter(torch.arange(-band, 1.0)[:, None] * torch.tensor([0.7, 0.1]))
        self.by_time = nn.Parameter(torch.zeros(len(_KNOTS), HEADS // 2))
        self.by_time.data[2, 0], self.by_time.data[5, 1] = -1.0, -2.0
        self.register_buffer("knots", torch.tensor(_KNOTS))

    def forward(self, states: Tensor, gaps: Tensor) -> Tensor:
        """[B, band + n, D] states and their [B, band + n, BAND] gaps, to [B, n, D]."""
        normed = self.norm(states)
        query = self._split(self.query(normed[:, self.band :]))
        key, value = self.key_value(normed).chunk(2, dim=2)
        bias = self._bias(gaps[:, self.band :, -self.band :]).to(query.dtype)
        seen = functional.scaled_dot_product_attention(
            query, self._split(key), self._split(value), bias
        )
        states = states[:, self.band :] + self.mix(seen.transpose(1, 2).flatten(2))
        out: Tensor = states + self.feed_forward(states)
        return out

    def flow(self, states: Tensor, gaps: Tensor) -> Tensor:
        """[B, n, band + n]: the heads' mean attention, averaged with the residual connection."""
        normed = self.norm(states)
        query = self._split(self.query(normed[:, self.band :]))
        key = self._split(self.key_value(normed).chunk(2, dim=2)[0])
        logits: Tensor = query @ key.transpose(2, 3) / query.size(3) ** 0.5
        weights = (logits + self._bias(gaps[:, self.band :, -self.band :])).softmax(3).mean(1)
        return (weights + torch.eye(states.size(1), device=states.device)[self.band :]) / 2

    def _split(self, states: Tensor) -> Tensor:
        return states.reshape(states.size(0), states.size(1), self.heads, -1).transpose(1, 2)

    def _bias(self, gaps: Tensor) -> Tensor:
        """[B, H, n, band + n], minus infinity outside the band."""
        rows, n = gaps.size(0), gaps.size(1)
        # An event always sees itself, so a new card's softmax has something to weigh.
        gaps = functional.pad(gaps, [0, 1], value=1.0).unsqueeze(3)
        by_time = (gaps - self.knots).relu() @ self.by_time
        band = torch.cat([self.by_order.expand_as(by_time).to(by_time.dtype), by_time], dim=3)
        band = band.masked_fill(gaps == 0, float("-inf")).permute(0, 3, 1, 2)
        # Rows that are one longer than they are read shift by one each: the band turns diagonal.
        padded = functional.pad(band, [0, n], value=float("-inf")).flatten(2)
        return padded[:, :, : n * (self.band + n)].reshape(rows, self.heads, n, self.band + n)


class TemporalEncoder(nn.Module):
    own_columns: Tensor
    transition_columns: Tensor
    high_amount: Tensor

    def __init__(self, sample: Tensor, categories: int, high_amount: float, dates: bool) -> None:
        """Ramps are fitted to the `sample` of tokens. `high_amount` is a log, as in a token."""
        super().__init__()
        calendar = range(sequences.TIME_OF_DAY, sequences.WEEKEND + 1 + 2 * dates)
        own = torch.tensor([*range(traits.NIGHT, traits.WIDTH), *calendar])
        change = torch.tensor([*range(sequences.AMOUNT_CHANGE, sequences.GAPS), -1])
        self.register_buffer("own_columns", own)
        self.register_buffer("transition_columns", change % sequences.WIDTH)
        self.register_buffer("high_amount", torch.tensor(high_amount))
        self.amount_at, self.category_at = traits.LOG_AMOUNT, sequences.CATEGORY
        self.gaps_at = sequences.GAPS

        self.amount = Ramps(sample[:, traits.LOG_AMOUNT, None], 32)
        self.own = Ramps(sample[:, own], 8)
        self.event = nn.Linear(self.amount.width + self.own.width + 1, WIDTH)
        self.category = nn.Embedding(categories + 1, WIDTH)
        nn.init.normal_(self.category.weight, std=0.2)
        # The context transition encoder: what changed since the account's event before.
        ramps = Ramps(sample[:, change], 8)
        self.transition = nn.Sequential(
            ramps, nn.Linear(ramps.width, 32), nn.ReLU(), nn.Linear(32, WIDTH)
        )
        # A token already looks one event back, so the first layer looks one less.
        self.first = DualChannelLayer(sequences.LEAD - sequences.BAND)
        self.second = DualChannelLayer(sequences.BAND)
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, sequence: Tensor) -> Tensor:
        """[B, LEAD + n, F] tokens to the [B, n, D] states of the last n."""
        gaps = sequence[:, :, self.gaps_at :]
        states = self.first(self._embedded(sequence), gaps)
        out: Tensor = self.norm(self.second(states, gaps[:, self.first.band :]))
        return out

    @torch.jit.export
    def attention(self, sequence: Tensor) -> Tensor:
        """[B, LEAD + n]: the last event's attention to each, rolled out through both layers."""
        states, gaps = self._embedded(sequence), sequence[:, :, self.gaps_at :]
        second = self.second.flow(self.first(states, gaps), gaps[:, self.first.band :])
        return (second @ self.first.flow(states, gaps))[:, -1]

    def _embedded(self, sequence: Tensor) -> Tensor:
        amount = sequence[:, :, self.amount_at].unsqueeze(2)
        own = self.own(sequence.index_select(2, self.own_columns))
        is_high = (amount > self.high_amount).to(own.dtype)
        states: Tensor = (
            self.event(torch.cat([self.amount(amount), own, is_high], dim=2))
            + self.category(sequence[:, :, self.category_at].long())
            + self.transition(sequence.index_select(2, self.transition_columns))
        )
        return states


class NoTemporalEncoder(nn.Module):
    """The ablation: a state that is one zero."""

    def __init__(self) -> None:
        super().__init__()
        self.lead = sequences.LEAD

    def forward(self, sequence: Tensor) -> Tensor:
        return torch.zeros_like(sequence[:, self.lead :, :1])
