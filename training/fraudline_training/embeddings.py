"""Gives a lesson the active `dgnn` release's card states, joined point-in-time through Feast."""

from dataclasses import replace

import numpy as np
import pandas as pd
from feast import FeatureStore

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.inputs import CardStates, Encoder
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import key_text
from fraudline_featurestore.offline.card_states import replay_cards, target_cards
from fraudline_featurestore.offline.checkpoints import Checkpoint
from fraudline_featurestore.offline.window_graphs import GraphStep
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.store.nodes import NODE_VIEW, card_features, state_row
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.lineup import read_lineup, read_manifest
from fraudline_scoring.node_states import node_step
from fraudline_training.export import Lesson

_ASKED_AT_ONCE = 20_000
"""Feast pairs each row that is asked about with every earlier state of its key that is at hand."""


def with_embeddings(lesson: Lesson, progress: Progress) -> Lesson:
    """States that the offline store lacks, as the file is not yet history, are replayed."""
    workspace, db = lesson.workspace, lesson.db
    post = read_lineup(workspace).models.get("dgnn")
    step = node_step(workspace, read_manifest(workspace, post.active)) if post else None
    if not isinstance(step, GraphStep):
        raise InvalidInputError(
            "The setting graph_embeddings needs an active dgnn release that rates cards. Run "
            "`fraudline train --model dgnn` first, on transactions with card ids."
        )
    progress(f"Joining the card states of {step.release}", None)
    _, cards, cutoffs = target_cards(db, workspace)
    saved = Checkpoint.load(workspace, step.release, step.width)
    stored = cutoffs <= saved.sound_until(db, workspace, "timeline")
    states = np.empty((len(cards), 1 + step.width), np.float32)
    states[stored] = _from_feast(workspace, step, cards[stored], cutoffs[stored])
    states[~stored] = replay_cards(db, workspace, step, cards[~stored], cutoffs[~stored])
    pinned = CardStates(width=step.width, release=step.release)
    encoder = Encoder(lesson.encoder.spec.model_copy(update={"card_states": pinned}))
    return replace(lesson, examples=lesson.examples.with_card_states(states), encoder=encoder)


def _from_feast(workspace: Workspace, step: GraphStep, cards: Array, cutoffs: Array) -> Array:
    """Feast's join is inclusive, which suits states: one holds only events before its stamp."""
    store = FeatureStore(repo_path=str(workspace.feature_repo))
    pairs, places = np.unique(np.stack([cutoffs, cards], 1), axis=0, return_inverse=True)
    rows = np.zeros(len(pairs), state_row(step.width))
    features = [f"{NODE_VIEW}:{name}" for name in ("event_count", "risk", "state")]
    for start in range(0, len(pairs), _ASKED_AT_ONCE):
        times, keys = pairs[start : start + _ASKED_AT_ONCE].T
        asked = {
            "release": step.release,
            "node_key": [key_text(key) for key in keys.tolist()],
            "event_timestamp": pd.to_datetime(times, unit="us", utc=True),
            "place": start + np.arange(len(keys)),
        }
        found = store.get_historical_features(pd.DataFrame(asked), features).to_arrow()
        found = found.filter(found["state"].is_valid())
        at = found["place"].to_numpy()
        rows["count"][at], rows["risk"][at] = (found[n].to_numpy() for n in ("event_count", "risk"))
        rows["state"][at] = (
            found["state"].combine_chunks().flatten().to_numpy().reshape(-1, step.width)
        )
    return card_features(rows[places.ravel()])
