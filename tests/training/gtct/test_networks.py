"""Each fast form of the network against a plain one."""

from functools import cache

import numpy as np
import pytest
import torch
from torch_geometric.nn import GATConv

from fraudline_featurestore.kernels import (
    cards,
    counterparties,
    merchants,
    sequences,
    tabular,
    traits,
)
from fraudline_featurestore.kernels.compiled import DAY
from fraudline_featurestore.offline.replay import depths
from fraudline_model_repo.networks import Placement, load_network
from fraudline_model_repo.runtime import EmbeddedRuntime
from fraudline_training.fitted import torchscript
from fraudline_training.gtct import contrast
from fraudline_training.gtct.batches import Batch
from fraudline_training.gtct.graph import STATE_WIDTH, PaddedAttention
from fraudline_training.gtct.network import Gtct, Sample
from fraudline_training.gtct.recipe import Recipe
from fraudline_training.gtct.steps import as_steps
from fraudline_training.gtct.temporal import HEADS, WIDTH
from fraudline_training.info_nce import info_nce

FEATURES = (*tabular.FEATURES, *merchants.FEATURES)
RUNS = (1, 150, 2, 33, 70, 1)


def tokens_of(events, depth):
    codes, norms = np.array([1, 2]), np.arange(3 * 64 * 3, dtype=np.float32).reshape(3, 64, 3) / 99
    local = events["time"].copy()
    described = traits.describe(events, local, codes, norms)
    return sequences.tokenise(events, local, depth, described, codes)


@cache
def history():
    rng, events = np.random.default_rng(0), np.zeros(sum(RUNS), cards.EVENT)
    events["time"] = rng.choice([0, 10**6, 10**9, DAY, 40 * DAY], len(events)).cumsum()
    events["amount"] = rng.lognormal(3, 2, len(events)) * rng.choice([1, 1, -1], len(events))
    events["merchant"], events["category"] = rng.integers(1, 4, (2, len(events)))
    return events, depths(np.repeat(np.arange(len(RUNS)), RUNS))


def batch():
    """A window for each event, beside random features of which some are missing."""
    torch.manual_seed(0)
    at = np.arange(sum(RUNS))
    own = torch.randn(len(at), len(FEATURES)) * 50
    own[torch.rand_like(own) < 0.2] = float("nan")
    around = torch.randn(len(at), 4, counterparties.STATE + STATE_WIDTH)
    windows = torch.from_numpy(sequences.stretches(tokens_of(*history()), at, 1))
    return Batch(windows, torch.from_numpy(at), own, around)


def network_of(**recipe):
    rows = batch()
    sample = Sample(rows.sequence[:, -1], rows.tabular, rows.counterparties, rows.tabular[0], 5.0)
    network = Gtct(sample, FEATURES, 2, Recipe(**recipe)).eval().requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    return network


def test_one_banded_pass_equals_a_window_of_live_state_for_each_event():
    encoder = load_network(torchscript(network_of(dates=True).temporal))
    events, depth = history()
    passed = sequences.slide(encoder, tokens_of(events, depth), np.arange(len(events)))
    for e in range(len(events)):
        live = events[e - min(depth[e], cards.CONTEXT) : e + 1]
        tokens = tokens_of(live, np.arange(len(live)))
        alone = encoder(sequences.stretches(tokens, np.array([len(live) - 1]), 1))
        assert alone[0, 0] == pytest.approx(passed[e], abs=2e-5)


def test_a_state_reads_all_of_the_context_and_nothing_else():
    encoder, (events, depth), e = network_of().temporal, history(), 100

    def state(changed):
        other = events.copy()
        other["amount"][changed] = 1e-3 if events["amount"][changed] > 20 else 900
        window = sequences.stretches(tokens_of(other, depth), np.array([e - 10]), 20)
        return encoder.double()(torch.from_numpy(window).double())[0, 10]

    assert torch.equal(state(e + 1), state(e - cards.CONTEXT - 1))
    assert not torch.equal(state(e + 1), state(e - cards.CONTEXT))


def test_padded_attention_equals_pyg():
    torch.manual_seed(0)
    pyg = GATConv((6, 5), WIDTH // HEADS, HEADS, edge_dim=3, add_self_loops=False, bias=False)
    padded = PaddedAttention(centre=5, neighbour=6, edge=3)

    def folded(linear, vector):
        return (linear.weight.view(HEADS, WIDTH // HEADS, -1) * vector[0, :, :, None]).sum(1)

    padded.load_state_dict(
        {
            "message.weight": pyg.lin_src.weight,
            "of_message": pyg.att_src[0],
            "of_centre.weight": folded(pyg.lin_dst, pyg.att_dst),
            "of_edge.weight": folded(pyg.lin_edge, pyg.att_edge),
        }
    )
    centres, neighbours, edges = torch.randn(4, 5), torch.randn(4, 4, 6), torch.randn(4, 4, 3)
    there = torch.ones(4, 4).tril().bool()
    edge_list = torch.stack([torch.arange(int(there.sum())), there.nonzero()[:, 0]])
    expected = pyg((neighbours[there], centres), edge_list, edges[there])
    torch.testing.assert_close(padded(centres, neighbours, edges, there), expected)


@pytest.mark.parametrize("recipe", [{}, {"temporal": False}, {"graph": False}])
def test_exported_equals_eager_at_any_batch_size(recipe):
    network, rows = network_of(**recipe), batch()
    eager = network.classifier(rows.features(network)).numpy()
    fitted = as_steps(network, None, FEATURES, rows)
    runtime = EmbeddedRuntime(fitted.artifacts, fitted.steps)
    given = {n: getattr(rows, n).numpy() for n in ("sequence", "tabular", "counterparties")}
    for size in (1, 3, len(eager)):
        tensors = runtime.run({name: array[:size] for name, array in given.items()})
        assert tensors["chances"] == pytest.approx(eager[:size], abs=1e-6)
    tensors = dict(given)
    for step in fitted.steps:
        inputs = [tensors[tensor.name] for tensor in step.inputs]
        tensors[step.output.name] = load_network(fitted.artifacts[step.name])(*inputs)
        for tensor in (*step.inputs, step.output):
            assert tensors[tensor.name].shape[1:] == tensor.dims
    # Triton warms a step up on zeros.
    blank = runtime.run({name: np.zeros_like(array[:1]) for name, array in given.items()})
    assert np.isfinite(blank["chances"]).all()


def test_the_one_file_also_runs_in_half_precision_and_on_another_device():
    file, windows = torchscript(network_of().temporal), batch().sequence[:8]
    exact = load_network(file)(windows.numpy())
    assert load_network(file, Placement(half=True))(windows.numpy()) == pytest.approx(
        exact, abs=0.1
    )
    # The meta device refuses to mix with the CPU, as CUDA does, so a stray constant would raise.
    network, rows = network_of().to("meta"), batch()
    elsewhere = Batch(*(tensor.to("meta") for tensor in vars(rows).values()))
    for view in (contrast.first_view, contrast.second_view):
        assert network.classifier(view(elsewhere).features(network)).is_meta


def test_views_differ_but_keep_the_edge_being_scored_and_the_gaps_that_are_there():
    rows = batch()
    for view in (contrast.first_view(rows), contrast.second_view(rows)):
        assert not torch.equal(view.sequence, rows.sequence)
        assert not torch.equal(view.counterparties, rows.counterparties)
        assert torch.equal(view.counterparties[:, 0], rows.counterparties[:, 0])
        gaps = view.sequence[:, :, sequences.GAPS :], rows.sequence[:, :, sequences.GAPS :]
        assert torch.equal(gaps[0] == 0, gaps[1] == 0)


def test_info_nce_is_the_papers_formula():
    rows = torch.eye(3) * 7
    assert float(info_nce(rows, rows, 0.5)) == pytest.approx(-np.log(1 / (1 + 2 / np.e**2)))


def test_tokens_know_the_calendar():
    days = np.arange(0, 84_000, 7)
    events = np.zeros(len(days), cards.EVENT)
    events["time"] = (days := days + days // 7 % 5) * DAY
    tokens, dates = tokens_of(events, np.zeros_like(days)), days.astype("M8[D]").tolist()
    found = tokens[:, [sequences.MONTH, sequences.DAY_OF_MONTH, sequences.WEEKDAY]]
    assert found.tolist() == [[date.month, date.day, date.weekday()] for date in dates]


def test_counterparties_are_the_latest_distinct_merchants():
    events, depth = history()
    keys, edges = counterparties.latest(events, depth, np.arange(len(events)), 2)
    for e in range(len(events)):
        recent = events["merchant"][e - min(depth[e], cards.CONTEXT) : e + 1][::-1].tolist()
        distinct = list(dict.fromkeys(recent))
        assert keys[e].tolist() == [*distinct, 0][:2]
        assert edges[e, :, counterparties.PAYMENTS].tolist() == list(map(recent.count, keys[e]))
        assert edges[e, 0, counterparties.OUT_DEGREE] == len(distinct)
