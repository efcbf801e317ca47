"""Gated fusion (section 3.7), the classifier (section 3.8), and the network as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fraudline_featurestore.kernels import merchants, tabular
from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_training.gtct.graph import GraphEncoder, NoGraphEncoder
from fraudline_training.gtct.recipe import Recipe
from fraudline_training.gtct.temporal import WIDTH, NoTemporalEncoder, TemporalEncoder
from fraudline_training.ramps import Ramps


@dataclass(frozen=True)
class Sample:
    """Fitted rows that set the ramps and flags, with fraud and genuine rows in like numbers."""

    tokens: Tensor
    tabular: Tensor
    counterparties: Tensor
    usual: Tensor
    """The median of each tabular column over the fitted rows."""
    high_amount: float
    """Their 90th percentile, as a log."""


class Behaviour(nn.Module):
    """What the tabular features say of the transaction and its card (section 3.2)."""

    columns: Tensor
    numbers: Tensor
    medians: Tensor

    def __init__(self, sample: Sample, features: Sequence[Feature], recipe: Recipe) -> None:
        super().__init__()
        of_merchant = {*merchants.FEATURES, *tabular.MERCHANT_PROFILE}
        columns = [k for k, feature in enumerate(features) if feature not in of_merchant]
        numbers = [k for k, feature in enumerate(features) if feature.name.startswith("numbers.")]
        self.register_buffer("columns", torch.tensor(columns))
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.long))
        self.register_buffer("medians", sample.usual[self.numbers])
        self.amount_at = features.index(tabular.OWN[0])
        self.ramps = Ramps(sample.tabular[:, self.columns], 8, raw=True)
        self.coded = nn.Linear(self.ramps.width, WIDTH)
        self.flagged = nn.Parameter(torch.randn(2 * len(numbers), WIDTH) * 0.2)
        self.out = nn.Sequential(nn.ReLU(), nn.Dropout(recipe.dropout), nn.Linear(WIDTH, WIDTH))

    def forward(self, row: Tensor) -> Tensor:
        numbers = row.index_select(1, self.numbers)
        # No ramp could tell that a payment takes the whole of a balance or a limit.
        flags = torch.cat([numbers > self.medians, numbers == row[:, self.amount_at, None]], dim=1)
        coded = self.coded(self.ramps(row.index_select(1, self.columns)))
        out: Tensor = self.out(coded + flags.to(row.dtype) @ self.flagged)
        return out


class Join(nn.Module):
    """Lays all that the classifier reads in one row, which a decision record keeps."""

    def forward(self, tabular: Tensor, temporal: Tensor, counterparties: Tensor) -> Tensor:
        return torch.cat([tabular, temporal.flatten(1), counterparties.flatten(1)], dim=1)


class Classifier(nn.Module):
    profile_columns: Tensor

    def __init__(self, sample: Sample, features: Sequence[Feature], recipe: Recipe) -> None:
        super().__init__()
        self.temporal_at = len(features)
        self.around_at = len(features) + (WIDTH if recipe.temporal else 1)
        self.neighbours = sample.counterparties.size(1)
        profile = torch.tensor([features.index(feature) for feature in tabular.MERCHANT_PROFILE])
        self.register_buffer("profile_columns", profile)
        self.behaviour = Behaviour(sample, features, recipe)
        self.graph = (
            GraphEncoder(sample.counterparties, sample.tabular[:, profile])
            if recipe.graph
            else NoGraphEncoder()
        )
        self.gate = nn.Linear(2 * WIDTH, WIDTH)
        self.fuse = nn.Sequential(
            nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Dropout(recipe.dropout)
        )
        self.head = nn.Sequential(
            nn.Linear(WIDTH, 64), nn.ReLU(), nn.Dropout(recipe.dropout), nn.Linear(64, 1)
        )

    def embed(self, features: Tensor) -> Tensor:
        """z = MLP([g * account, (1 - g) * graph]), where g = sigmoid(W [account, graph])."""
        account, around = self._sides(features)
        graph = self.graph(account, around, features.index_select(1, self.profile_columns))
        gate = self.gate(torch.cat([account, graph], dim=1)).sigmoid()
        fused: Tensor = self.fuse(torch.cat([gate * account, (1 - gate) * graph], dim=1))
        return fused

    @torch.jit.export
    def attention(self, features: Tensor) -> Tensor:
        """[B, K]: the graph encoder's attention to each counterparty."""
        account, around = self._sides(features)
        return self.graph.weights(account, around)

    def _sides(self, features: Tensor) -> tuple[Tensor, Tensor]:
        account = self.behaviour(features) + features[:, self.temporal_at : self.around_at]
        return account, features[:, self.around_at :].reshape(features.size(0), self.neighbours, -1)

    def logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(features)).squeeze(1)
        return logits

    def forward(self, features: Tensor) -> Tensor:
        """`Join`'s rows to [B, 2] chances of genuine and of fraud, each exact when it is tiny."""
        logits = self.logits(features)
        return torch.stack([-logits, logits], dim=1).sigmoid()


class Gtct(nn.Module):
    def __init__(
        self, sample: Sample, features: Sequence[Feature], categories: int, recipe: Recipe
    ) -> None:
        super().__init__()
        self.temporal = (
            TemporalEncoder(sample.tokens, categories, sample.high_amount, recipe.dates)
            if recipe.temporal
            else NoTemporalEncoder()
        )
        self.classifier = Classifier(sample, features, recipe)
        # InfoNCE acts on a projection, as in SimCLR, so that it need not flatten z itself.
        self.projection = nn.Linear(WIDTH, 64)
