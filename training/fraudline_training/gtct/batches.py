"""The examples as stretches of history, and the choice of stretches for each step."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fraudline_featurestore.kernels import sequences, traits
from fraudline_featurestore.kernels.compiled import Array
from fraudline_training.gtct.network import Gtct, Join, Sample
from fraudline_training.gtct.recipe import Recipe

STRIDE = 32
_SAMPLE = 10_000


@dataclass(frozen=True)
class Batch:
    sequence: Tensor
    """[S, LEAD + STRIDE, F]. The rest has a row for each target among those events."""
    place: Tensor
    """Ascending, among the S * STRIDE."""
    tabular: Tensor
    counterparties: Tensor

    def first(self, stretches: int) -> Batch:
        rows = int((self.place < stretches * STRIDE).sum())
        return Batch(
            self.sequence[:stretches],
            self.place[:rows],
            self.tabular[:rows],
            self.counterparties[:rows],
        )

    def features(self, network: Gtct) -> Tensor:
        states = network.temporal(self.sequence).flatten(0, 1).index_select(0, self.place)
        return Join().forward(self.tabular, states.float(), self.counterparties)


@dataclass(frozen=True)
class Corpus:
    """All frames end to end. Everything but `tokens` has a row for each target."""

    tokens: Array
    at: Array
    tabular: Array
    counterparties: Array
    is_fraud: Array
    weight: Array
    fitted: Array
    labelled: Array
    """The fitted rows whose labels may be learned from."""
    validation: Array

    def sample(self, rng: np.random.Generator) -> Sample:
        plain = rng.choice(np.flatnonzero(self.fitted), _SAMPLE)
        frauds = rng.choice(np.flatnonzero(self.labelled & self.is_fraud), _SAMPLE // 2)
        rows = np.r_[plain, frauds]
        return Sample(
            torch.from_numpy(self.tokens[self.at[rows]]),
            torch.from_numpy(self.tabular[rows]),
            torch.from_numpy(self.counterparties[rows]),
            torch.from_numpy(self.tabular[plain]).nanmedian(0).values,
            float(np.quantile(self.tokens[self.at[self.fitted], traits.LOG_AMOUNT], 0.9)),
        )


class Stretches:
    """Stretches that cover the chosen targets."""

    def __init__(self, corpus: Corpus, chosen: Array, device: torch.device) -> None:
        self._corpus, self._device = corpus, device
        rows = np.flatnonzero(chosen)
        self._starts = sequences.cover(corpus.at[rows], STRIDE)
        stretch = self._starts.searchsorted(corpus.at[rows], "right") - 1
        self.rows = np.full((len(self._starts), STRIDE), -1)
        """The target at each event of each stretch; -1 where it is only context."""
        self.rows[stretch, corpus.at[rows] - self._starts[stretch]] = rows

    def batch(self, which: Array) -> tuple[Batch, Array]:
        """With the corpus's row of each target."""
        corpus, rows = self._corpus, self.rows[which].ravel()
        place = np.flatnonzero(rows >= 0)
        arrays = (
            sequences.stretches(corpus.tokens, self._starts[which], STRIDE),
            place,
            corpus.tabular[rows[place]],
            corpus.counterparties[rows[place]],
        )
        return Batch(*(torch.from_numpy(a).to(self._device) for a in arrays)), rows[place]


class Curriculum:
    """Nearly every genuine row is easy, so frauds and near misses come round more often."""

    def __init__(
        self, stretches: Stretches, is_fraud: Array, recipe: Recipe, rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self._with_fraud = np.flatnonzero((is_fraud[stretches.rows] & (stretches.rows >= 0)).any(1))
        self._size = recipe.batch // STRIDE
        self._frauds = round(self._size * recipe.fraud_share)
        self._hard = round(self._size * recipe.hard_share)
        self._hardness = np.full(len(stretches.rows), 1e-9)
        self._queue = np.empty(0, np.int64)

    def draw(self) -> Array:
        """Those that come in their turn are first: the second view is taken from the front."""
        plain = self._size - self._frauds - self._hard
        while len(self._queue) < plain:
            self._queue = np.r_[self._queue, self._rng.permutation(len(self._hardness))]
        in_turn, self._queue = self._queue[:plain], self._queue[plain:]
        chances = self._hardness / self._hardness.sum()
        hard = self._rng.choice(len(chances), self._hard, p=chances)
        return np.concatenate([in_turn, hard, self._rng.choice(self._with_fraud, self._frauds)])

    def note(self, which: Array, place: Array, false_alarms: Array) -> None:
        """Takes the score of each target of a batch, or 0 unless it is known to be genuine."""
        worst = np.full(len(which), 1e-9)
        np.maximum.at(worst, place // STRIDE, false_alarms)
        self._hardness[which] = worst
