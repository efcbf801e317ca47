"""A trained network as the TorchScript steps of a release."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from fraudline_featurestore.inputs import SEQUENCE
from fraudline_featurestore.kernels import counterparties, merchants, sequences
from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_model_repo import manifest
from fraudline_model_repo.repository import checksum
from fraudline_training.explainer import Explainer, usual_values
from fraudline_training.fitted import Fitted, torchscript
from fraudline_training.gtct.batches import Batch
from fraudline_training.gtct.graph import STATE_WIDTH
from fraudline_training.gtct.network import Gtct, Join

_PATTERN = "RECENT_PATTERN", "The pattern of the card's latest purchases"
_PAYEE = "MERCHANT_PATTERN", "The pattern of this merchant's latest sales"
_OTHERS = "LINKED_MERCHANTS", "Fraud or unusual trade at merchants that the card used lately"


def as_steps(
    network: Gtct, node_network: nn.Module | None, tabular: Sequence[Feature], typical: Batch
) -> Fitted:
    """`typical` rows give the shapes, and the usual values that an alert is compared with."""
    artifacts: dict[str, bytes] = {}

    def step(
        name: str, module: nn.Module, inputs: list[manifest.Tensor], output: manifest.Tensor
    ) -> manifest.Step:
        artifacts[name] = torchscript(module)
        return manifest.Step(
            name=name,
            kind="torchscript",
            inputs=tuple(inputs),
            output=output,
            sha256=checksum(artifacts[name]),
            slides=inputs[0].name == SEQUENCE,
        )

    with torch.no_grad():
        rows = typical.features(network.eval())
    temporal_width = network.classifier.around_at - len(tabular)
    neighbours, width = typical.counterparties.shape[1:]
    features = (
        *tabular,
        *(Feature(f"temporal_{k}", *_PATTERN) for k in range(temporal_width)),
        *(feature for k in range(neighbours) for feature in _neighbour_features(k, width)),
    )
    sequence = _tensor(SEQUENCE, sequences.WINDOW, sequences.WIDTH)
    own, around = _tensor("tabular", len(tabular)), _tensor("counterparties", neighbours, width)
    temporal, joined = _tensor("temporal", 1, temporal_width), _tensor("features", len(features))
    steps = (
        step("temporal", network.temporal, [sequence], temporal),
        step("join", Join(), [own, temporal, around], joined),
        step("classifier", network.classifier, [joined], _tensor("chances", 2)),
    )
    explainer = Explainer(network.classifier, features, usual_values(rows))
    explaining = step("explainer", explainer, [joined], _tensor("contributions", len(features)))
    nodes = None
    if node_network:
        states = step("nodes", node_network, [sequence], _tensor("states", 1, STATE_WIDTH))
        nodes = manifest.Nodes(entity="merchant", step=states)
    return Fitted(steps, artifacts, features, nodes, explaining)


def _tensor(name: str, *dims: int) -> manifest.Tensor:
    return manifest.Tensor(name=name, dims=dims)


def _neighbour_features(slot: int, width: int) -> list[Feature]:
    state = [Feature(f"state_{k}", *_PAYEE) for k in range(width - counterparties.STATE)]
    features = [*counterparties.EDGE_FEATURES, *merchants.FEATURES, *state]
    if slot:
        features = [Feature(feature.name, *_OTHERS) for feature in features]
    return [replace(feature, name=f"neighbour_{slot}.{feature.name}") for feature in features]
