"""Scores rows with a model that was just fitted, without making a release of it."""

import numpy as np

from fraudline_featurestore.offline.surroundings import surrounded
from fraudline_model_repo.networks import load_network
from fraudline_model_repo.runtime import EmbeddedRuntime
from fraudline_scoring.node_states import step_of
from fraudline_scoring.passes import run_frame


def log_odds(fitted, encoder, frames):
    runtime = EmbeddedRuntime(fitted.artifacts, fitted.steps)
    chances = np.concatenate([run_frame(runtime, encoder, frame)["chances"] for frame in frames])
    return np.log(chances[:, 1].astype(float) + 1e-30) - np.log(chances[:, 0] + 1e-30)


def replayed_log_odds(db, lesson, fitted, replayed):
    """`replayed` is what `replay` yielded from `db`. The result is in the order of `seq`."""
    step, encoder = None, lesson.encoder
    if nodes := fitted.nodes:
        network = load_network(fitted.artifacts[nodes.step.name])
        step = step_of(nodes, network, encoder)
    frames = (frame for _, frame in surrounded(db, lesson.workspace, replayed, encoder, step))
    order = np.concatenate([seqs for seqs, _ in replayed]).argsort()
    return log_odds(fitted, encoder, frames)[order]
