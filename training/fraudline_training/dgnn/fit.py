"""From a lesson to `dgnn`'s release: the step that rates cards, and the one that scores."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sklearn.metrics import log_loss
from torch import nn

from fraudline_featurestore.inputs import CardStates, Encoder, InputSpec, WindowGraph
from fraudline_featurestore.kernels import windows
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import NO_KEY
from fraudline_featurestore.offline.card_states import replay_cards, target_cards
from fraudline_featurestore.offline.window_graphs import GraphStep
from fraudline_featurestore.progress import Progress
from fraudline_model_repo.manifest import Nodes, Step, Tensor
from fraudline_model_repo.networks import load_network
from fraudline_model_repo.repository import checksum
from fraudline_training.dgnn.cards import CardLearner
from fraudline_training.dgnn.network import STATE_WIDTH, PaddedDgnn
from fraudline_training.dgnn.recipe import CARDS, for_transactions
from fraudline_training.dgnn.transactions import TransactionNetwork, chances_of, fit_transactions
from fraudline_training.dgnn.unrolled import unroll
from fraudline_training.examples import Examples
from fraudline_training.explainer import Explainer, usual_values
from fraudline_training.export import Lesson
from fraudline_training.fitted import Fitted, torchscript
from fraudline_training.scarce import with_few_labels

NEIGHBOURS = 4
_TYPICAL_ROWS = 4_096


def graph_encoder(spec: InputSpec, lesson: Lesson) -> Encoder:
    graph = WindowGraph(window=lesson.workspace.settings.graph_window, neighbours=NEIGHBOURS)
    inputs = {"window_graph": graph, "card_states": CardStates(width=STATE_WIDTH)}
    return Encoder(spec.model_copy(update=inputs))


def fit(lesson: Lesson, seed: int, progress: Progress) -> tuple[Fitted, Lesson]:
    """Also returns the validation rows as the release takes them, to calibrate it on."""
    workspace, examples, artifacts = lesson.workspace, lesson.examples, {}

    def step(name: str, module: nn.Module, output: Tensor, *inputs: Tensor) -> Step:
        artifacts[name] = torchscript(module)
        digest = checksum(artifacts[name])
        return Step(name=name, kind="torchscript", inputs=inputs, output=output, sha256=digest)

    spec, labelled = with_few_labels(lesson, workspace.settings.network_label_share, seed)
    spec = spec.model_copy(update={"time_scales": ()})
    encoder, nodes = graph_encoder(spec, lesson), None
    _, cards, cutoffs = target_cards(lesson.db, workspace)
    if (cards != NO_KEY).any() and (rating := fit_cards(lesson, encoder, labelled, seed, progress)):
        own = Tensor(name="visits", dims=(windows.WIDTH,))
        around = Tensor(name="gathered", dims=(windows.RELATIONS, STATE_WIDTH))
        states = Tensor(name="states", dims=(1 + STATE_WIDTH,))
        nodes = Nodes(entity="card", step=step("nodes", rating, states, own, around))
        progress("Replaying card states", None)
        exported = GraphStep(load_network(artifacts["nodes"]), encoder, STATE_WIDTH)
        found = replay_cards(lesson.db, workspace, exported, cards, cutoffs)
        examples = examples.with_card_states(found)
    else:
        encoder = Encoder(spec)

    fitted, features = ~examples.validation, encoder.features
    recipe = for_transactions(int(examples.is_fraud[labelled].sum())).under(workspace.settings)
    advance = progress("Fitting the transaction network", recipe.pretraining_steps + recipe.steps)
    rows, held = _tabular(examples.only(fitted), encoder), examples.only(examples.validation)
    truth = examples.is_fraud[fitted], labelled[fitted]
    network = fit_transactions(
        rows, *truth, features, recipe, seed, advance, partial(_loss, held, encoder)
    )

    usual = usual_values(torch.from_numpy(rows[:: -(-len(rows) // _TYPICAL_ROWS)]))
    tabular = Tensor(name="tabular", dims=(len(features),))
    scoring = step("classifier", network, Tensor(name="chances", dims=(2,)), tabular)
    explainer = Explainer(network, features, usual)
    explaining = step(
        "explainer", explainer, Tensor(name="contributions", dims=tabular.dims), tabular
    )
    return (
        Fitted((scoring,), artifacts, features, nodes, explaining),
        replace(lesson, examples=held, encoder=encoder),
    )


def _tabular(examples: Examples, encoder: Encoder) -> Array:
    return examples.gather(lambda frame: encoder.encode(frame)["tabular"])


def _loss(examples: Examples, encoder: Encoder, network: TransactionNetwork) -> float:
    table = torch.from_numpy(_tabular(examples, encoder))
    chances = chances_of(network, table, np.arange(len(table)))
    return float(log_loss(examples.is_fraud, chances, sample_weight=examples.weight))


def fit_cards(
    lesson: Lesson, encoder: Encoder, labelled: Array, seed: int, progress: Progress
) -> PaddedDgnn | None:
    """None unless cards with and without fraud are there, both to fit and to validate on."""
    progress("Cutting history into graphs", None)
    unrolled, fitted, validation = unroll(lesson, encoder, labelled)
    if any(len(set(periods.is_fraud)) < 2 for periods in (fitted, validation)):
        return None
    settings = lesson.workspace.settings
    recipe, linked = CARDS.under(settings), "graph" not in settings.network_without
    learner = CardLearner(unrolled, fitted, recipe, seed, linked=linked)
    learner.pretrain(progress("Pre-training without labels", recipe.pretraining_steps))
    learner.train(progress("Fitting the graph network", recipe.steps))
    return learner.calibrated(validation)
