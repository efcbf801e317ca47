"""The two views of the contrastive objective (section 3.7, algorithm 2)."""

from dataclasses import replace

import torch
from torch import Tensor

from fraudline_featurestore.kernels import counterparties, sequences, traits
from fraudline_training.gtct.batches import Batch

_JITTER = 0.1
_MASKED = 0.1
_DROPPED = 0.2
_PERTURBED = 0.2


def first_view(batch: Batch) -> Batch:
    """Temporal jitter and subgraph sampling. The edge being scored always stays."""
    sequence, around = batch.sequence.clone(), batch.counterparties.clone()
    gaps = sequence[:, :, sequences.GAPS :]
    # Gaps are logs, so this stretches all the times since earlier events by one factor.
    shift = _JITTER * torch.randn_like(gaps[:, :, :1])
    gaps.copy_(torch.where(gaps > 0, (gaps + shift).clamp(min=1), gaps))
    payments = around[:, 1:, counterparties.PAYMENTS]
    payments *= torch.rand_like(payments) >= _DROPPED
    return replace(batch, sequence=sequence, counterparties=around)


def second_view(batch: Batch) -> Batch:
    """Feature masking, with values from another row, and edges led to other merchants."""
    sequence, around = batch.sequence.clone(), batch.counterparties.clone()
    sequence[:, :, : traits.WIDTH] = _mixed(sequence[:, :, : traits.WIDTH], _MASKED)
    nodes = around[:, 1:, counterparties.ACTIVITY :]
    rewired = torch.rand_like(nodes[:, :, :1]) < _PERTURBED
    nodes.copy_(torch.where(rewired, nodes[torch.randperm(len(nodes))], nodes))
    return Batch(sequence, batch.place, _mixed(batch.tabular, _MASKED), around)


def _mixed(values: Tensor, share: float) -> Tensor:
    """Zero is a telling value for most features, so a masked one is borrowed instead."""
    return torch.where(torch.rand_like(values) < share, values[torch.randperm(len(values))], values)
