"""What fitting any model yields, ready to be calibrated and exported."""

import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_model_repo.manifest import Nodes, Step


@dataclass(frozen=True)
class Fitted:
    steps: tuple[Step, ...]
    artifacts: Mapping[str, bytes]
    """Each step's file, by the step's name."""
    features: tuple[Feature, ...]
    """The inputs of the last step."""
    nodes: Nodes | None = None
    explainer: Step | None = None


def torchscript(module: torch.nn.Module) -> bytes:
    """Scripted, not traced, so that one file serves any batch size on any device."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.script(module.eval().requires_grad_(False)), buffer)
    return buffer.getvalue()
