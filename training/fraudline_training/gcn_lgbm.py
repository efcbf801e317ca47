"""`gcn_lgbm`: graph embeddings of a card's recent transactions join the trees' other features."""

import torch

from fraudline_featurestore.frame import Frame
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.progress import Progress
from fraudline_model_repo.manifest import Step, Tensor
from fraudline_model_repo.repository import checksum
from fraudline_training.examples import Examples
from fraudline_training.fitted import Fitted, torchscript
from fraudline_training.gcn import EMBEDDING, PaddedGcn
from fraudline_training.gcn_fit import STEPS, fit_gcn
from fraudline_training.trees import fit_trees


def fit(examples: Examples, encoder: Encoder, seed: int, progress: Progress) -> Fitted:
    network = fit_network(examples, encoder, seed, progress)
    booster = fit_trees(embedded(examples, encoder, network), examples, seed, progress)
    embedding = (
        Feature(
            f"gcn_{relation}_{k}", "RECENT_PATTERN", "The pattern of the card's latest purchases"
        )
        for relation in range(len(encoder.spec.time_scales))
        for k in range(EMBEDDING)
    )
    features = (*encoder.features, *embedding)
    artifacts = {"gcn": torchscript(network), "trees": booster.model_to_string().encode()}
    inputs = encoder.encode(examples.frames[0])
    joined = Tensor(name="features", dims=(len(features),))
    gcn = Step(
        name="gcn",
        kind="torchscript",
        inputs=tuple(Tensor(name=name, dims=array.shape[1:]) for name, array in inputs.items()),
        output=joined,
        sha256=checksum(artifacts["gcn"]),
    )
    trees = Step(
        name="trees",
        kind="lightgbm",
        inputs=(joined,),
        output=Tensor(name="chances", dims=(2,)),
        sha256=checksum(artifacts["trees"]),
    )
    return Fitted((gcn, trees), artifacts, features)


def fit_network(examples: Examples, encoder: Encoder, seed: int, progress: Progress) -> PaddedGcn:
    relations = range(len(encoder.spec.time_scales))
    advance = progress("Fitting the graph network", STEPS * len(relations))
    torch.manual_seed(seed)
    return PaddedGcn(
        [fit_gcn(examples, encoder, r, ~examples.validation, advance) for r in relations]
    )


def embedded(examples: Examples, encoder: Encoder, network: PaddedGcn) -> Array:
    """The trees' input, from the very form of the network that is exported."""

    def features(frame: Frame) -> Array:
        joined: Array = network(*map(torch.from_numpy, encoder.encode(frame).values())).numpy()
        return joined

    return examples.gather(features)
