"""Attributions for an alert: how far the log-odds fall when inputs take their usual values."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from fraudline_featurestore.kernels.catalogue import Feature


class Classifier(Protocol):
    def logits(self, features: Tensor, /) -> Tensor: ...


class Explainer(nn.Module):
    """Features that share a reason stand in for each other, so they are hidden together.

    The reason's whole effect goes to the one of them that matters most alone, which words it.
    """

    usual: Tensor
    members: Tensor
    hidden: Tensor
    worded: Tensor

    def __init__(self, classifier: Classifier, features: Sequence[Feature], usual: Tensor) -> None:
        super().__init__()
        self.classifier = classifier
        reasons = sorted({feature.reason for feature in features})
        members = torch.tensor([[f.reason == reason for f in features] for reason in reasons])
        # Where all of a reason's features have one text, there is nothing to choose.
        texts = {reason: {f.text for f in features if f.reason == reason} for reason in reasons}
        worded = torch.tensor([k for k, f in enumerate(features) if len(texts[f.reason]) > 1])
        alone = torch.eye(len(features), dtype=torch.bool)[worded]
        self.register_buffer("usual", usual)
        self.register_buffer("members", members)
        self.register_buffer("worded", worded)
        self.register_buffer("hidden", torch.cat([torch.zeros_like(alone[:1]), members, alone]))

    def forward(self, features: Tensor) -> Tensor:
        """[B, N] rows to their [B, N] contributions."""
        reasons = self.members.size(0)
        contributions = torch.zeros_like(features)
        for row in range(features.size(0)):
            logits = self.classifier.logits(torch.where(self.hidden, self.usual, features[row]))
            falls = logits[0] - logits[1:]
            alone = torch.zeros_like(self.usual).index_copy(0, self.worded, falls[reasons:])
            strongest = torch.where(self.members, alone, float("-inf")).argmax(1)
            contributions[row].index_copy_(0, strongest, falls[:reasons])
        return contributions


def usual_values(rows: Tensor) -> Tensor:
    """Each column's median; missing where most rows lack it, as they do a merchant's frauds."""
    mostly_missing = rows.isnan().float().mean(0) > 0.5
    return rows.nanmedian(0).values.masked_fill(mostly_missing, float("nan"))
