"""Looks inside any release, by what its manifest and its TorchScript files offer.

A step may export `attention`. On the step that takes the sequence, it gives a weight for each
token; on the last step, one for each counterparty. The last step may also have `embed`.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import lightgbm
import numpy as np
import torch

from fraudline_featurestore.frame import Frame
from fraudline_featurestore.inputs import SEQUENCE
from fraudline_featurestore.kernels import counterparties, merchants, sequences, tabular
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.networks import load_script
from fraudline_model_repo.repository import Repository
from fraudline_scoring.release import Release
from fraudline_scoring.shapley import sampled_shapley

ORDERS = 64
"""Of the features, for a network's SHAP values."""


@dataclass(frozen=True)
class Shares:
    method: Literal["tree_shap", "sampled_shap", "release"]
    log_odds: Array
    """[B, N]: what each feature adds to the log-odds of the calibrated score."""
    base: Array | None
    """[B]: what they are added to, for a method whose shares add up."""


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    """Both are positions in the frame's events."""
    time_scale: timedelta
    weight: float


@dataclass(frozen=True)
class Weights:
    """How one transaction weighed its context. What a model does not have is empty."""

    edges: list[Edge]
    attention: list[float]
    """To its card's latest events, ending with itself."""
    neighbours: list[tuple[int, float]]
    """Merchants, and the attention to each."""


class Insight:
    def __init__(self, workspace: Workspace, release: Release) -> None:
        self.release, manifest = release, release.manifest
        repository, last = Repository(workspace.model_repo), manifest.steps[-1]
        scripts = {
            step: load_script(repository.artifact(manifest, step))
            for step in (*manifest.steps, manifest.explainer)
            if step and step.kind == "torchscript"
        }
        self._last = scripts.get(last)
        self._explainer = scripts[manifest.explainer] if manifest.explainer else None
        readers = (step for step in manifest.steps if [t.name for t in step.inputs] == [SEQUENCE])
        self._temporal = next((scripts[step] for step in readers), None)
        self._has_gcn = any(t.name == "weights" for t in manifest.steps[0].inputs)
        self._trees = None
        if last.kind == "lightgbm":
            self._trees = lightgbm.Booster(model_str=repository.artifact(manifest, last).decode())

    def shares(self, features: Array, orders: int = ORDERS) -> Shares | None:
        """Of the last step's [B, N] inputs."""
        calibration = self.release.manifest.calibration
        slope, intercept = calibration.slope, calibration.intercept
        if self._trees:
            found = slope * np.asarray(
                self._trees.predict(features, pred_contrib=True, num_threads=1)
            )
            return Shares("tree_shap", found[:, :-1], found[:, -1] + intercept)
        if self._explainer is None:
            return None
        if not hasattr(self._explainer, "usual"):
            return Shares("release", slope * _call(self._explainer, features), None)
        usual, players = self._explainer.usual.numpy(), self._players()
        found = np.array(
            [sampled_shapley(self._log_odds, row, usual, players, orders) for row in features]
        )
        base = slope * self._log_odds(usual[None]) + intercept
        return Shares("sampled_shap", slope * found, base.repeat(len(features)))

    def embedding(self, features: Array) -> Array:
        """What the model learned to make of each row."""
        if embed := getattr(self._last, "embed", None):
            return _call(embed, features)
        return features[:, len(self.release.encoder.features) :]

    def weights(self, frame: Frame, features: Array) -> Weights:
        """For a frame of one transaction, and the [1, N] features that were recorded for it."""
        attention: list[float] = []
        if attend := getattr(self._temporal, "attention", None):
            window = sequences.stretches(self.release.encoder.tokens(frame), frame.at, 1)
            attention = _call(attend, window)[0, -frame.at[0] - 1 :].tolist()
        edges = self._edges(frame) if self._has_gcn else []
        return Weights(edges, attention, self._neighbours(frame, features))

    def _edges(self, frame: Frame) -> list[Edge]:
        """Two layers read the edges into the transaction, and those into its neighbours."""
        encoder, (at,) = self.release.encoder, frame.at.tolist()
        return [
            Edge(target - back, target, scale, float(weights[target, back]))
            for scale, weights in zip(
                encoder.spec.time_scales, encoder.edge_weights(frame), strict=True
            )
            for target in (at - np.flatnonzero(weights[at])).tolist()
            for back in np.flatnonzero(weights[target]).tolist()
        ]

    def _neighbours(self, frame: Frame, features: Array) -> list[tuple[int, float]]:
        if (attend := getattr(self._last, "attention", None)) is None:
            return []
        (shares,) = _call(attend, features)
        (keys,), _ = counterparties.latest(frame.events, frame.depth, frame.at, len(shares))
        return [pair for pair in zip(keys.tolist(), shares.tolist(), strict=True) if pair[1]]

    def _players(self) -> Array:
        """Each aggregate alone. The rest go together where they have one text, as embeddings do."""
        alone = len(tabular.FEATURES + merchants.FEATURES)
        texts = [f"{f.reason} {f.text}" for f in self.release.manifest.features[alone:]]
        players: Array = np.r_[:alone, alone + np.unique(texts, return_inverse=True)[1]]
        return players

    def _log_odds(self, features: Array) -> Array:
        logs = np.log(_call(self._last, features).astype(np.float64) + 1e-30)
        log_odds: Array = logs[:, 1] - logs[:, 0]
        return log_odds


def _call(method: Any, array: Array) -> Array:
    with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        output: Array = method(torch.tensor(array)).numpy()
    return output
