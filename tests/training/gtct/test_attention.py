import torch
from torch.nn import functional

from fraudline_featurestore.kernels import sequences
from fraudline_training.gtct.temporal import TemporalEncoder


def test_the_attention_that_is_shown_is_the_one_that_the_layers_apply(monkeypatch):
    torch.manual_seed(0)
    window = torch.rand(1, sequences.WINDOW, sequences.WIDTH) * 3
    encoder = TemporalEncoder(window[0], 3, 1.0, dates=False).eval()
    attend, flows = functional.scaled_dot_product_attention, []

    def watched(query, key, value, bias):
        one_hot = torch.eye(key.size(2))
        weights = attend(query, key, one_hot.expand(*key.shape[:2], -1, -1), bias).mean(1)
        flows.append((weights + one_hot[-query.size(2) :]) / 2)
        return attend(query, key, value, bias)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", watched)
    encoder(window)
    first, second = flows
    torch.testing.assert_close(encoder.attention(window), (second @ first)[:, 0])
