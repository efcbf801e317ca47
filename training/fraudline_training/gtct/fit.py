"""From a lesson to `gtct`'s release, with neighbours as stale as serving will find them."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from fraudline_featurestore.inputs import AccountGraph, Encoder
from fraudline_featurestore.kernels import counterparties
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline.nodes import NodeStep
from fraudline_featurestore.offline.surroundings import Surroundings
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.settings import Settings
from fraudline_model_repo.networks import Placement, load_network
from fraudline_scoring.placement import placement_of
from fraudline_training.export import Lesson
from fraudline_training.fitted import Fitted, torchscript
from fraudline_training.gtct.batches import Corpus, Stretches
from fraudline_training.gtct.graph import STATE_WIDTH
from fraudline_training.gtct.learning import Learner
from fraudline_training.gtct.network import Gtct
from fraudline_training.gtct.recipe import PRESETS, Recipe
from fraudline_training.gtct.steps import as_steps
from fraudline_training.scarce import with_few_labels

NEIGHBOURS = 4
_TYPICAL_STRETCHES = 128


def recipe_of(settings: Settings) -> Recipe:
    preset, without = PRESETS[settings.network_preset], settings.network_without
    return replace(
        preset,
        steps=settings.network_steps or preset.steps,
        temporal="temporal" not in without,
        graph="graph" not in without,
        contrast=0 if "contrastive" in without else preset.contrast,
    )


def fit(
    lesson: Lesson, seed: int, progress: Progress, recipe: Recipe | None = None
) -> tuple[Fitted, Lesson]:
    """Also returns the validation rows as the release takes them, to calibrate it on."""
    workspace, examples = lesson.workspace, lesson.examples
    recipe = recipe or recipe_of(workspace.settings)
    device = placement_of(workspace.settings).device
    spec, labelled = with_few_labels(lesson, workspace.settings.network_label_share, seed)
    has_states = recipe.temporal and recipe.graph
    graph = AccountGraph(neighbours=NEIGHBOURS, state_width=STATE_WIDTH * has_states)
    encoder = Encoder(spec.model_copy(update={"account_graph": graph}))

    progress("Visiting neighbours", None)
    around = Surroundings(lesson.db, workspace, NEIGHBOURS)
    corpus = _corpus(lesson, encoder, around, labelled)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = Gtct(corpus.sample(rng), encoder.features, len(spec.categories), recipe)
    learner = Learner(network, corpus, recipe, seed, torch.device(device))

    advance = progress("Fitting the transformer", learner.steps)
    learner.begin(advance)
    node_network: nn.Module | None = None
    if has_states:
        node_network = learner.node_network().cpu()
        exported = load_network(torchscript(node_network), Placement(device))
        states = around.states(NodeStep(exported, encoder, "merchant", STATE_WIDTH))
        corpus.counterparties[:, :, counterparties.STATE :] = states
    network = learner.finish(advance)

    fitted = Stretches(corpus, corpus.fitted, torch.device("cpu"))
    typical, _ = fitted.batch(rng.choice(len(fitted.rows), _TYPICAL_STRETCHES))
    validation = examples.only(examples.validation, corpus.counterparties)
    return (
        as_steps(network, node_network, encoder.features, typical),
        replace(lesson, examples=validation, encoder=encoder),
    )


def _corpus(lesson: Lesson, encoder: Encoder, around: Surroundings, labelled: Array) -> Corpus:
    """Its node states are still blank."""
    examples, graph = lesson.examples, encoder.spec.account_graph
    assert graph
    shape = len(labelled), graph.neighbours, counterparties.STATE + graph.state_width
    visited = np.zeros(shape, np.float32)
    visited[:, :, : counterparties.ACTIVITY] = examples.gather(around.add)
    activity = slice(counterparties.ACTIVITY, counterparties.STATE)
    visited[:, :, activity] = around.activity(encoder.label_delay)
    offsets = np.cumsum([0, *(len(frame.events) for frame in examples.frames[:-1])])
    return Corpus(
        tokens=examples.gather(encoder.tokens),
        at=np.concatenate(
            [f.at + start for f, start in zip(examples.frames, offsets, strict=True)]
        ),
        tabular=examples.gather(lambda frame: encoder.tabular(frame, encoder.nodes(frame))),
        counterparties=visited,
        is_fraud=examples.is_fraud,
        weight=examples.weight,
        fitted=~examples.validation,
        labelled=labelled,
        validation=examples.validation,
    )
