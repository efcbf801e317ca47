"""The embedded runtime: runs a release's TorchScript and trees in this process."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from fraudline_model_repo.forest import Forest
from fraudline_model_repo.manifest import Manifest, Step
from fraudline_model_repo.networks import CPU, Placement, load_network, load_script
from fraudline_model_repo.repository import Repository

Array = NDArray[Any]
_ROWS_A_CALL = 512
"""Few enough that what a step makes of them stays in the processor's cache."""


class Runtime(Protocol):
    @property
    def sliding(self) -> tuple[str, Callable[..., Array]] | None:
        """The output of a step that can pass along a history, and that step alone."""

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Tensors by name, the last step's input and output among them."""


class EmbeddedRuntime:
    def __init__(
        self, artifacts: Mapping[str, bytes], steps: tuple[Step, ...], placement: Placement = CPU
    ) -> None:
        self.forest: Forest | None = None
        # Trees are walked on the CPU, and the little that feeds them is not worth a transfer.
        self._placement = None if steps[-1].kind == "lightgbm" else placement
        self._steps = [(step, self._load(step, artifacts[step.name])) for step in steps]
        self.sliding = next(((s.output.name, call) for s, call in self._steps if s.slides), None)

    @staticmethod
    def of(
        repository: Repository, manifest: Manifest, placement: Placement = CPU
    ) -> "EmbeddedRuntime":
        artifacts = {step.name: repository.artifact(manifest, step) for step in manifest.steps}
        return EmbeddedRuntime(artifacts, manifest.steps, placement)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Every tensor by name. The last step gives the chances of genuine and of fraud."""
        tensors = dict(inputs)
        if (rows := len(next(iter(inputs.values())))) > _ROWS_A_CALL:
            pieces = [
                self.run({name: array[k : k + _ROWS_A_CALL] for name, array in inputs.items()})
                for k in range(0, rows, _ROWS_A_CALL)
            ]
            made = pieces[0].keys() - inputs.keys()
            return tensors | {n: np.concatenate([piece[n] for piece in pieces]) for n in made}
        for step, call in self._steps:
            if step.output.name not in inputs:
                tensors[step.output.name] = call(*[tensors[tensor.name] for tensor in step.inputs])
        return tensors

    def run_last(self, features: Array) -> Array:
        return self._steps[-1][1](features)

    def _load(self, step: Step, artifact: bytes) -> Callable[..., Array]:
        if step.kind == "lightgbm":
            self.forest = Forest(artifact.decode())
            return self.forest.chances
        if placement := self._placement:
            return load_network(artifact, replace(placement, half=placement.half and step.slides))
        forward = load_script(artifact).forward

        def call(*arrays: Array) -> Array:
            output: Array = forward(*map(torch.from_numpy, arrays)).numpy()
            return output

        return call
