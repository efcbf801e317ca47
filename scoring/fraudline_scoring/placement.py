"""Turns the device settings into the place where networks run."""

import torch

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.settings import Settings
from fraudline_model_repo.networks import CPU, Placement


def placement_of(settings: Settings) -> Placement:
    device, found = settings.device, torch.cuda.device_count()
    if device == "cpu" or (device == "auto" and not found):
        return CPU
    device = "cuda" if device == "auto" else device
    if (torch.device(device).index or 0) >= found:
        raise InvalidInputError(
            f"The setting device is {device}, but PyTorch sees {found} CUDA devices. "
            "Set it to auto or cpu."
        )
    return Placement(device, settings.half_precision)
