"""A transaction as a node of its own, whose one edge is from its card's last state.

Its window is still open when it is scored, so it can hear from no other. Without a card, as in
the ULB data, the state is blank and h = relu(x U).
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_featurestore.kernels.compiled import Array
from fraudline_training import curves
from fraudline_training.dgnn.recipe import Draws, Recipe, descend
from fraudline_training.info_nce import info_nce
from fraudline_training.ramps import Ramps

_WIDTH = 256
_BINS = 8
_SAMPLE = 20_000
_BORROWED = 0.3
_STEPS_A_SWEEP = 300
_CHECKS = 5
_ROWS_A_CALL = 4_096
_FROM_LABELS = ("risk", "surprise", "fraud", "genuine", "card_state_")


class TransactionNetwork(nn.Module):
    varied: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor, dropout: float) -> None:
        """Columns that never vary in the `sample` are unused: without cards, that is most."""
        super().__init__()
        filled = sample.nan_to_num(-1e30)
        self.register_buffer("varied", (filled != filled[:1]).any(0).nonzero().squeeze(1))
        sample = sample[:, self.varied]
        self.ramps = Ramps(sample, _BINS, raw=True)
        # Ramps end at the sample's extremes and are coarse near them, which is where fraud lies.
        values = sample.asinh()
        self.register_buffer("centre", values.nanmean(0).nan_to_num())
        spread = (values - self.centre).square().nanmean(0).sqrt().nan_to_num()
        self.register_buffer("scale", spread.clamp(min=0.05))
        self.node = nn.Linear(self.ramps.width + len(self.varied), _WIDTH)
        self.mlp = nn.Sequential(
            nn.Dropout(dropout),
            nn.Linear(_WIDTH, _WIDTH // 2),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(_WIDTH // 2, 1),
        )

    def embed(self, features: Tensor) -> Tensor:
        values = features.index_select(1, self.varied)
        plain = ((values.asinh() - self.centre) / self.scale).nan_to_num().clamp(-8, 8)
        node: Tensor = self.node(torch.cat([self.ramps(values), plain], dim=1))
        return node.relu()

    @torch.jit.export
    def logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.mlp(self.embed(features))
        return logits.squeeze(1)

    def forward(self, features: Tensor) -> Tensor:
        """[B, N] features to the [B, 2] chances of genuine and of fraud."""
        logits = self.logits(features)
        return torch.stack([-logits, logits], dim=1).sigmoid()


def fit_transactions(
    rows: Array,
    is_fraud: Array,
    labelled: Array,
    features: Sequence[Feature],
    recipe: Recipe,
    seed: int,
    advance: Callable[[int], None],
    validation_loss: Callable[[TransactionNetwork], float],
) -> TransactionNetwork:
    """All `rows` serve the contrastive loss, and the `labelled` ones the cross-entropy.

    The validation loss is only for whoever records curves: it stops nothing.
    """
    torch.manual_seed(seed)
    rng, table, known = np.random.default_rng(seed), torch.from_numpy(rows), labelled.nonzero()[0]
    network = TransactionNetwork(table[rng.permutation(len(rows))[:_SAMPLE]], recipe.dropout)
    projection, draws = nn.Linear(_WIDTH, _WIDTH // 4), Draws(is_fraud[known], recipe, rng)
    both = nn.ModuleList([network, projection])
    taught = torch.tensor([_learned_from_labels(feature.name) for feature in features])

    def perturbed(own: Tensor, share: float) -> Tensor:
        others = table[rng.integers(len(rows), size=len(own))]
        return torch.where(torch.rand_like(own) < share, others, own)

    def contrast(size: int, *, from_labels: bool) -> Tensor:
        """A node's positive is itself with some features, or its edge, from another node."""
        own = table[rng.integers(len(rows), size=size)]
        views = torch.cat([own, perturbed(own, _BORROWED)])
        if not from_labels:
            views[:, taught] = 0
        first, second = projection(network.embed(views)).chunk(2)
        return info_nce(first, second, recipe.temperature)

    def joint(step: int) -> Tensor:
        if step and step % _STEPS_A_SWEEP == 0:
            draws.note(chances_of(network, table, known[draws.genuine]))
        if curves.are_recorded() and (recipe.steps - 1 - step) % -(-recipe.steps // _CHECKS) == 0:
            curves.note("validation", step + 1, validation_loss(network))
        network.train()
        batch = known[draws.draw()]
        truth = torch.from_numpy(is_fraud[batch]).float()
        logits = network.logits(perturbed(table[batch], recipe.noise))
        loss = functional.binary_cross_entropy_with_logits(logits, truth)
        if recipe.contrast:
            loss = loss + recipe.contrast * contrast(recipe.batch // 8, from_labels=True)
        curves.note("training", step + 1, loss.item())
        return loss

    def alone(step: int) -> Tensor:
        return contrast(recipe.batch // 2, from_labels=False)

    descend(both, recipe, recipe.pretraining_steps, alone, advance)
    descend(both, recipe, recipe.steps, joint, advance)
    return network


@torch.no_grad()
def chances_of(network: TransactionNetwork, table: Tensor, rows: Array) -> Array:
    pieces = np.split(rows, range(_ROWS_A_CALL, len(rows), _ROWS_A_CALL))
    return np.concatenate([network.eval()(table[piece])[:, 1].numpy() for piece in pieces])


def _learned_from_labels(name: str) -> bool:
    kind, dot, _ = name.partition(".")
    return kind == "categories" if dot else any(word in name for word in _FROM_LABELS)
