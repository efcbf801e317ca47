"""Stands in for Triton's FIL backend, in a build that has only the Python one."""

from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import triton_python_backend_utils as backend


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        path = Path(backend.get_model_dir(), "model.txt")
        self._trees = lightgbm.Booster(model_file=path)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [backend.InferenceResponse([self._chances(request)]) for request in requests]

    def _chances(self, request: Any) -> Any:
        rows = backend.get_input_tensor_by_name(request, "input__0").as_numpy()
        margins = np.asarray(self._trees.predict(rows, raw_score=True, num_threads=1))
        chances = 1 / (1 + np.exp(np.stack([margins, -margins], axis=1)))
        return backend.Tensor("output__0", chances.astype(np.float32))
