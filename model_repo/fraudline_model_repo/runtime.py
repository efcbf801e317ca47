"""The embedded runtime: runs a release's TorchScript and trees in this process."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from numpy.typing import NDArray

from fraudline_model_repo.forest import Forest
from fraudline_model_repo.manifest import Manifest, Step
from fraudline_model_repo.repository import Repository

Array = NDArray[Any]


class EmbeddedRuntime:
    def __init__(self, artifacts: Mapping[str, bytes], steps: tuple[Step, ...]) -> None:
        self.forest: Forest | None = None
        self._steps = [(step, self._load(step, artifacts[step.name])) for step in steps]

    @staticmethod
    def of(repository: Repository, manifest: Manifest) -> "EmbeddedRuntime":
        artifacts = {step.name: repository.artifact(manifest, step) for step in manifest.steps}
        return EmbeddedRuntime(artifacts, manifest.steps)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Every tensor by name. The last step gives the chances of genuine and of fraud."""
        tensors = dict(inputs)
        for step, call in self._steps:
            tensors[step.output.name] = call(*[tensors[tensor.name] for tensor in step.inputs])
        return tensors

    def _load(self, step: Step, artifact: bytes) -> Callable[..., Array]:
        if step.kind == "lightgbm":
            self.forest = Forest(artifact.decode())
            return self.forest.chances
        with warnings.catch_warnings(action="ignore"):
            forward = torch.jit.load(io.BytesIO(artifact), map_location="cpu").forward  # type: ignore[no-untyped-call]

        def call(*arrays: Array) -> Array:
            output: Array = forward(*map(torch.from_numpy, arrays)).numpy()
            return output

        return call
