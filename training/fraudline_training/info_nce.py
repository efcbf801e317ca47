"""The contrastive loss, with in-batch negatives."""

import torch
from torch import Tensor
from torch.nn import functional


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Row i of both is one transaction. Every other row of the other view is a negative."""
    similarity = functional.normalize(first) @ functional.normalize(second).T / temperature
    pairs = torch.arange(len(first), device=first.device)
    both = functional.cross_entropy(similarity, pairs) + functional.cross_entropy(
        similarity.T, pairs
    )
    return both / 2
