"""How the two networks are trained: first on L_ssl alone, then on L_sup + lambda L_ssl."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.settings import Settings


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    learning_rate: float
    weight_decay: float
    dropout: float
    fraud_share: float
    """The share of a batch that is drawn from the frauds."""
    hard_share: float
    """The share that is drawn from the genuine rows by how much they look like fraud."""
    noise: float = 0.0
    """The share of a labelled transaction's features that is borrowed from another."""
    pretraining: float = 0.25
    """Steps without labels, as a share of those with them."""
    contrast: float = 0.05
    """Lambda."""
    temperature: float = 0.5

    @property
    def pretraining_steps(self) -> int:
        return round(self.pretraining * self.steps)

    def under(self, settings: Settings) -> Recipe:
        recipe = replace(self, steps=min(self.steps, settings.network_steps or self.steps))
        if "contrastive" in settings.network_without:
            return replace(recipe, pretraining=0, contrast=0)
        return recipe


CARDS = Recipe(
    steps=1_200,
    batch=256,
    learning_rate=1e-2,
    weight_decay=0.1,
    dropout=0.1,
    fraud_share=0.2,
    hard_share=0.33,
)


def for_transactions(frauds: int) -> Recipe:
    """The fewer the frauds, the sooner they are learned by heart."""
    scarcity = min(1.0, (300 / frauds) ** 0.5)
    return Recipe(
        steps=min(max(2 * frauds, 300), 1_200),
        batch=512,
        learning_rate=2e-3,
        weight_decay=3 * scarcity,
        dropout=0.2,
        fraud_share=0.05,
        hard_share=0.33 - 0.23 * scarcity,
        noise=0.15 * scarcity,
    )


def descend(
    network: nn.Module,
    recipe: Recipe,
    steps: int,
    loss: Callable[[int], Tensor],
    advance: Callable[[int], None],
) -> None:
    """AdamW with a warm-up and a cosine. `loss` takes the number of the step."""
    optimiser = torch.optim.AdamW(
        network.parameters(), weight_decay=recipe.weight_decay, fused=True
    )
    for step in range(steps):
        rate = min(1, 20 * (step + 1) / steps) * (1 + np.cos(np.pi * step / steps)) / 2
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * float(rate)
        network.train()
        optimiser.zero_grad()
        loss(step).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        advance(1)
    network.eval()


class Draws:
    """Batches of labelled rows: frauds, genuine rows, and genuine rows that look like fraud."""

    def __init__(self, is_fraud: Array, recipe: Recipe, rng: np.random.Generator) -> None:
        self._frauds, self.genuine = np.flatnonzero(is_fraud), np.flatnonzero(~is_fraud)
        self._recipe, self._rng = recipe, rng
        self.note(np.ones(len(self.genuine)))

    def note(self, risks: Array) -> None:
        """What the network now makes of the `genuine` rows."""
        self._hardness = np.sqrt(risks + 1e-12, dtype=np.float64).cumsum()

    def draw(self) -> Array:
        rng, size = self._rng, self._recipe.batch
        frauds = rng.choice(self._frauds, round(size * self._recipe.fraud_share))
        hard = self._hardness.searchsorted(
            rng.random(round(size * self._recipe.hard_share)) * self._hardness[-1]
        )
        rest = rng.choice(self.genuine, size - len(frauds) - len(hard))
        return np.concatenate([frauds, self.genuine[hard], rest])
