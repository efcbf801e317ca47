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
        """The last step's input and output, by name."""


def in_pieces(
    run: Callable[[Mapping[str, Array]], dict[str, Array]], inputs: Mapping[str, Array], most: int
) -> dict[str, Array]:
    """What `run` makes of the inputs, when it is given at most `most` rows at a time."""
    if (rows := len(next(iter(inputs.values())))) <= most:
        return run(inputs)
    whole: dict[str, Array] = {}
    for start in range(0, rows, most):
        some = slice(start, start + most)
        for name, piece in run({name: array[some] for name, array in inputs.items()}).items():
            if not start:
                whole[name] = np.empty((rows, *piece.shape[1:]), piece.dtype)
            whole[name][some] = piece
    return whole


class EmbeddedRuntime:
    def __init__(
        self, artifacts: Mapping[str, bytes], steps: tuple[Step, ...], placement: Placement = CPU
    ) -> None:
        self.forest: Forest | None = None
        # Trees are walked on the CPU, and the little that feeds them is not worth a transfer.
        self._placement = None if steps[-1].kind == "lightgbm" else placement
        self._steps = [(step, self._load(step, artifacts[step.name])) for step in steps]
        self._wanted = steps[-1].inputs[0].name, steps[-1].output.name
        self.sliding = next(((s.output.name, call) for s, call in self._steps if s.slides), None)

    @staticmethod
    def of(
        repository: Repository, manifest: Manifest, placement: Placement = CPU
    ) -> EmbeddedRuntime:
        artifacts = {step.name: repository.artifact(manifest, step) for step in manifest.steps}
        return EmbeddedRuntime(artifacts, manifest.steps, placement)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The last step gives the chances of genuine and of fraud."""
        return in_pieces(self._run, inputs, _ROWS_A_CALL)

    def _run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        tensors = dict(inputs)
        for step, call in self._steps:
            if step.output.name not in inputs:
                tensors[step.output.name] = call(*[tensors[tensor.name] for tensor in step.inputs])
        return {name: tensors[name] for name in self._wanted}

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
