import numpy as np
import pytest
import torch
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from fraudline_featurestore.kernels import graph
from fraudline_featurestore.kernels.cards import EVENT
from fraudline_featurestore.kernels.compiled import HOUR
from fraudline_model_repo.networks import load_script
from fraudline_training.fitted import torchscript
from fraudline_training.gcn import Gcn, PaddedGcn
from fraudline_training.gcn_fit import edge_list

SCALES = np.array([2.0 * HOUR, 24.0 * HOUR])
RNG = np.random.default_rng(0)
DEPTH = np.r_[np.arange(45), 0, np.arange(4)]
EVENTS = np.zeros(len(DEPTH), EVENT)
EVENTS["time"] = RNG.exponential(HOUR, len(DEPTH)).cumsum()
NODES = RNG.normal(size=(len(DEPTH), 5)).astype(np.float32)


def pyg_graph(scale):
    """Past-only edges with the paper's weights, normalised by PyG itself."""
    pairs = [
        (e - k, e) for e, depth in enumerate(DEPTH) for k in range(min(depth, graph.NEIGHBOURS) + 1)
    ]
    edges = torch.tensor(pairs).T
    gaps = torch.from_numpy(EVENTS["time"] / scale)[edges].diff(dim=0)[0]
    return gcn_norm(edges, torch.exp(-(gaps**2)).float(), add_self_loops=False)


def test_the_exported_form_equals_pyg():
    torch.manual_seed(0)
    relations = [Gcn(torch.rand(5) + 0.5) for _ in SCALES]
    for parameter in (p for gcn in relations for p in gcn.parameters()):
        parameter.data.normal_()
    weights = graph.edge_weights(EVENTS, DEPTH, SCALES)
    padded = map(torch.from_numpy, graph.neighbourhoods(NODES, weights, np.arange(len(DEPTH))))
    exported = load_script(torchscript(PaddedGcn(relations)))
    joined = exported(torch.from_numpy(NODES), *padded)

    nodes = torch.from_numpy(NODES)
    for edges in ([pyg_graph(scale) for scale in SCALES], map(edge_list, weights)):
        embedded = [gcn.embed(nodes, *edge) for gcn, edge in zip(relations, edges, strict=True)]
        expected = torch.cat([nodes, *embedded], dim=1).detach().numpy()
        assert joined.numpy() == pytest.approx(expected, abs=1e-4, rel=1e-4)
