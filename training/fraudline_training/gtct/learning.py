"""The training loop (algorithm 1): L = cross-entropy + lambda InfoNCE, by AdamW on a cosine."""

from collections.abc import Callable
from copy import deepcopy
from math import cos, pi
from typing import Any

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from fraudline_featurestore.kernels.compiled import Array
from fraudline_training import curves
from fraudline_training.gtct import contrast
from fraudline_training.gtct.batches import STRIDE, Batch, Corpus, Curriculum, Stretches
from fraudline_training.gtct.graph import STATE_WIDTH
from fraudline_training.gtct.network import Gtct
from fraudline_training.gtct.recipe import Recipe
from fraudline_training.gtct.temporal import WIDTH
from fraudline_training.info_nce import info_nce

_WARM_UP = 0.05
_STATES_FROM = 0.3
"""The share of the steps after which the node step is fixed, and neighbours get their states."""
_STRETCHES_A_CALL = 64
_CRITERIA = {"average_precision": average_precision_score, "auc": roc_auc_score}


class Learner:
    def __init__(
        self, network: Gtct, corpus: Corpus, recipe: Recipe, seed: int, device: torch.device
    ) -> None:
        self.network, self._corpus, self._recipe = network.to(device), corpus, recipe
        self._device, self._rng = device, np.random.default_rng(seed)
        self._fitted = Stretches(corpus, corpus.fitted, device)
        frauds = corpus.is_fraud & corpus.labelled
        self._curriculum = Curriculum(self._fitted, frauds, recipe, self._rng)
        by_epochs = max(10, recipe.epochs * len(self._fitted.rows) * STRIDE // recipe.batch)
        self.steps = min(by_epochs, recipe.steps or by_epochs)
        self._done = 0
        matrices = [p for p in network.parameters() if p.dim() > 1]
        others = [p for p in network.parameters() if p.dim() <= 1]
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": others, "weight_decay": 0}]
        self._optimiser = torch.optim.AdamW(
            groups,
            recipe.learning_rate,
            weight_decay=recipe.weight_decay,
            fused=True,
        )
        self._schedule = torch.optim.lr_scheduler.LambdaLR(self._optimiser, self._rate)

    def begin(self, advance: Callable[[int], None]) -> None:
        """Trains without node states, until the temporal encoder is fit to compute them."""
        self._train_until(round(_STATES_FROM * self.steps), advance)

    def node_network(self) -> nn.Module:
        """A frozen copy of the temporal encoder, cut down to its principal components.

        Training and serving then read the very same states, and training computes them once.
        """
        encoder = deepcopy(self.network.temporal).eval()
        batch, _ = self._fitted.batch(self._rng.choice(len(self._fitted.rows), 256))
        with torch.no_grad():
            states = encoder(batch.sequence).flatten(0, 1)[batch.place]
            variances, axes = torch.linalg.eigh(torch.cov(states.T))
            # One scale for all, as whitening would magnify the rounding in the least of them.
            axes = axes[:, -STATE_WIDTH:] / variances.sum().clamp(min=1).sqrt()
            squeeze = nn.Linear(WIDTH, STATE_WIDTH, device=self._device)
            squeeze.weight.copy_(axes.T)
            squeeze.bias.copy_(-states.mean(0) @ axes)
        return nn.Sequential(encoder, squeeze).requires_grad_(False)

    def finish(self, advance: Callable[[int], None]) -> Gtct:
        """Returns the network as it was at its best check, on the CPU."""
        corpus, recipe = self._corpus, self._recipe
        is_fraud, weight = corpus.is_fraud[corpus.validation], corpus.weight[corpus.validation]
        best, best_network, waited = -np.inf, self.network, 0
        for step in np.unique(np.linspace(self._done, self.steps, recipe.checks + 1)[1:].round()):
            self._train_until(int(step), advance)
            logits = self.logits(corpus.validation)
            merit = _CRITERIA[recipe.criterion](is_fraud, logits, sample_weight=weight)
            losses = np.logaddexp(0, np.where(is_fraud, -logits, logits))
            curves.note("validation", self._done, np.average(losses, weights=weight))
            waited += 1
            # With few frauds, checks tie, and the later network has learned more.
            if merit >= best:
                best, best_network, waited = merit, deepcopy(self.network), 0
            if waited >= recipe.patience:
                break
        return best_network.cpu().eval()

    @torch.no_grad()
    def logits(self, chosen: Array) -> Array:
        self.network.eval()
        stretches = Stretches(self._corpus, chosen, self._device)
        count, found = len(stretches.rows), []
        for first in range(0, count, _STRETCHES_A_CALL):
            batch, _ = stretches.batch(np.arange(first, min(count, first + _STRETCHES_A_CALL)))
            found.append(self.network.classifier.logits(batch.features(self.network)))
        return torch.cat(found).cpu().numpy()

    def _rate(self, step: int) -> float:
        warmth = min(1.0, (step + 1) / (_WARM_UP * self.steps))
        return warmth * (1 + cos(pi * step / self.steps)) / 2

    def _train_until(self, step: int, advance: Callable[[int], None]) -> None:
        self.network.train()
        on_gpu = self._device.type == "cuda"
        while self._done < step:
            which = self._curriculum.draw()
            with torch.autocast(self._device.type, torch.bfloat16, enabled=on_gpu):
                loss = self._loss(which, *self._fitted.batch(which))
            self._optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
            self._optimiser.step()
            self._schedule.step()
            self._done += 1
            advance(1)

    def _loss(self, which: Array, batch: Batch, rows: Array) -> Tensor:
        network, recipe = self.network, self._recipe
        is_fraud, labelled = self._corpus.is_fraud[rows], self._corpus.labelled[rows]
        # The first view is mild enough to learn the labels from, which saves a third pass.
        seen = contrast.first_view(batch) if recipe.contrast else batch
        fused = network.classifier.embed(seen.features(network))
        logits = network.classifier.head(fused).squeeze(1).float()
        scores = logits.detach().sigmoid().cpu().numpy()
        self._curriculum.note(which, batch.place.cpu().numpy(), scores * (labelled & ~is_fraud))
        truth, counts = (torch.from_numpy(a).to(logits) for a in (is_fraud, labelled))
        loss = functional.binary_cross_entropy_with_logits(logits, truth, counts, reduction="sum")
        loss = loss / counts.sum().clamp(min=1)
        if curves.are_recorded():
            curves.note("training", self._done + 1, loss.item())
        if recipe.contrast:
            other = contrast.second_view(batch.first(round(len(which) * recipe.contrast_share)))
            second = network.projection(network.classifier.embed(other.features(network)))
            first = network.projection(fused[: len(second)])
            loss = loss + recipe.contrast * info_nce(first, second, recipe.temperature)
        return loss
