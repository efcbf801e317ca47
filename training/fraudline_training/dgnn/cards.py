"""Trains the graph network: to tell nodes apart without labels, then to rate cards as well."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fraudline_featurestore.kernels import windows
from fraudline_featurestore.kernels.compiled import Array
from fraudline_model_repo.networks import load_network
from fraudline_training.calibration import calibrate
from fraudline_training.dgnn.network import Dgnn, PaddedDgnn
from fraudline_training.dgnn.recipe import Draws, Recipe, descend
from fraudline_training.dgnn.unrolled import Periods, Unrolled
from fraudline_training.fitted import torchscript
from fraudline_training.info_nce import info_nce

_STEPS_A_SWEEP = 300


class CardLearner:
    def __init__(
        self, unrolled: Unrolled, fitted: Periods, recipe: Recipe, seed: int, *, linked: bool = True
    ) -> None:
        """Unless `linked`, a node hears from no other."""
        torch.manual_seed(seed)
        self.network, self._rng = Dgnn(recipe.dropout), np.random.default_rng(seed)
        self._unrolled, self._fitted, self._recipe, self._linked = unrolled, fitted, recipe, linked
        self._draws = Draws(fitted.is_fraud, recipe, self._rng)

    def pretrain(self, advance: Callable[[int], None]) -> None:
        def loss(step: int) -> Tensor:
            if step % _STEPS_A_SWEEP == 0:
                self.sweep()
            return self.losses(np.empty(0, np.int64), self._recipe.batch // 2, from_labels=False)[1]

        descend(self.network, self._recipe, self._recipe.pretraining_steps, loss, advance)

    def train(self, advance: Callable[[int], None]) -> None:
        recipe, fitted = self._recipe, self._fitted

        def loss(step: int) -> Tensor:
            if step % _STEPS_A_SWEEP == 0:
                risks = self.sweep()
                if step:
                    self._draws.note(risks[fitted.visit[self._draws.genuine]])
            rows = self._draws.draw()
            states, contrast = self.losses(
                fitted.visit[rows], recipe.batch // 8 * (recipe.contrast > 0)
            )
            truth = torch.from_numpy(fitted.is_fraud[rows]).float()
            logits = self.network.mlp(states).squeeze(1)
            entropy = functional.binary_cross_entropy_with_logits(logits, truth)
            return entropy + recipe.contrast * contrast

        descend(self.network, recipe, recipe.steps, loss, advance)

    def calibrated(self, validation: Periods) -> PaddedDgnn:
        risks = self.sweep()[validation.visit].astype(np.float64)
        # In float32, a sure fraud's risk rounds to 1.
        chances = np.stack([np.maximum(1 - risks, 1e-8), risks], 1)
        return PaddedDgnn(self.network, calibrate(chances, validation.is_fraud, validation.weight))

    def sweep(self) -> Array:
        return self._unrolled.sweep(load_network(torchscript(PaddedDgnn(self.network))))

    def losses(
        self, rated: Array, pairs: int, *, from_labels: bool = True
    ) -> tuple[Tensor, Tensor]:
        """The states of the `rated` visits, and L_ssl over `pairs` others of the fitted period.

        A node's positives are itself in a perturbed graph: in the same window, and in its window
        before. The other nodes are its negatives.
        """
        drawn = self._rng.integers(self._fitted.visit.max() + 1, size=pairs)
        ends = np.concatenate([rated, drawn, drawn])
        perturbed = np.arange(len(ends)) >= len(rated) + pairs
        chains = self._unrolled.chains(ends, perturbed, self._rng, linked=self._linked)
        if not from_labels:
            chains.features[:, windows.FROM_LABELS :] = 0
        *_, before, now = self.network(chains)
        if not pairs:
            return now, torch.zeros(())
        project, temperature = self.network.projection, self._recipe.temperature
        anchor, same = project(now[len(rated) :]).chunk(2)
        contrast = info_nce(anchor, same, temperature)
        if (seasoned := chains.there[-2, -pairs:, 0] > 0).any():
            adjacent = project(before[-pairs:][seasoned])
            contrast = (contrast + info_nce(anchor[seasoned], adjacent, temperature)) / 2
        return now[: len(rated)], contrast
