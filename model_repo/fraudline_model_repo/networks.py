"""Runs one TorchScript file on arrays, on the CPU or on CUDA."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    half: bool = False
    """Float16 for a step that slides, which is where the arithmetic is. The rest stay exact."""


CPU = Placement()


def load_script(artifact: bytes, device: str = "cpu") -> Any:
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.load(io.BytesIO(artifact), map_location=device)  # type: ignore[no-untyped-call]


def load_network(artifact: bytes, placement: Placement = CPU) -> Callable[..., Array]:
    dtype = torch.float16 if placement.half else torch.float32
    module = load_script(artifact, placement.device).to(dtype)
    with warnings.catch_warnings(action="ignore"):
        # Freezing folds weights and dropout away, which a lone row gains a tenth by.
        forward = (torch.jit.freeze(module) if placement == CPU else module).forward

    def call(*arrays: Array) -> Array:
        tensors = [torch.from_numpy(array).to(placement.device, dtype) for array in arrays]
        # The JIT's optimiser would stall a call whenever it meets a new batch size.
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            output: Array = forward(*tensors).to("cpu", torch.float32).numpy()
        return output

    return call
