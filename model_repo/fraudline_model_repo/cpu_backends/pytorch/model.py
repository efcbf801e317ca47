"""Stands in for Triton's libtorch backend, in a build that has only the Python one."""

from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton_python_backend_utils as backend


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        torch.set_num_threads(1)
        path = Path(backend.get_model_dir(), "model.pt")
        self._module = torch.jit.load(path, "cpu")  # type: ignore[no-untyped-call]

    def execute(self, requests: list[Any]) -> list[Any]:
        """As libtorch does, it joins the batch's requests and binds `name__N` by position."""
        given = [sorted(request.inputs(), key=_position) for request in requests]
        arrays = [[tensor.as_numpy() for tensor in tensors] for tensors in given]
        joined = [torch.from_numpy(np.concatenate(parts)) for parts in zip(*arrays, strict=True)]
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            output = self._module(*joined).numpy()
        pieces = np.split(output, list(accumulate(len(first) for first, *_ in arrays))[:-1])
        return [backend.InferenceResponse([backend.Tensor("output__0", piece)]) for piece in pieces]


def _position(tensor: Any) -> int:
    return int(tensor.name().rpartition("__")[2])
