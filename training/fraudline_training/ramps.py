"""Numbers as piecewise-linear codes, which let a network draw thresholds as trees do."""

import torch
from torch import Tensor, nn

_NARROWEST = 0.01
"""A ramp between two nearly equal knots would only magnify rounding."""


class Ramps(nn.Module):
    """Each column becomes `bins` ramps from 0 to 1, between the quantiles of a sample."""

    start: Tensor
    slope: Tensor
    mean: Tensor

    def __init__(self, sample: Tensor, bins: int, *, raw: bool = False) -> None:
        """`raw` columns may be heavy-tailed or missing: one more ramp tells which are there."""
        super().__init__()
        self.raw = raw
        values = _squashed(sample) if raw else sample
        knots = values.nanquantile(torch.linspace(0, 1, bins + 1), dim=0).nan_to_num()
        start, width = knots[:-1], knots.diff(dim=0)
        slope = torch.where(width > 0, 1 / width.clamp(min=_NARROWEST), 0)
        if raw:
            start = torch.cat([start, torch.full_like(start[:1], -999)])
            slope = torch.cat([slope, torch.ones_like(slope[:1])])
        self.register_buffer("start", start.clone())
        self.register_buffer("slope", slope)
        self.register_buffer("mean", torch.zeros_like(slope))
        self.mean += self(sample).mean(0).view_as(slope)
        self.width = slope.numel()

    def forward(self, values: Tensor) -> Tensor:
        """[..., C] to [..., width], centred on the sample."""
        if self.raw:
            values = _squashed(values).nan_to_num(-1000.0, 100.0, -100.0)
        ramps = (values.unsqueeze(-2) - self.start).mul_(self.slope).clamp_(0, 1)
        return ramps.sub_(self.mean).flatten(-2)


def _squashed(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()
