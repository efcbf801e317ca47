"""Scores transactions of the timeline by replay, for a backfill, an audit or a comparison."""

import numpy as np
import pyarrow as pa

from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.offline.surroundings import surrounded
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.node_states import node_step
from fraudline_scoring.serving import Model

_REASON_SEPARATOR = "; "


def score_targets(
    db: Database,
    workspace: Workspace,
    model: Model,
    progress: Progress,
    *,
    reasons: bool = False,
    as_published: bool = False,
) -> None:
    """Makes the table `scores (seq, score, verdict, reasons)` for the table `targets`."""
    release = model.release
    advance = progress("Scoring", one_row(db, "SELECT count(*) FROM targets")[0])
    db.execute(
        "CREATE OR REPLACE TABLE scores (seq BIGINT, score DOUBLE, verdict TINYINT, reasons TEXT)"
    )
    spec, delay = release.spec, release.encoder.label_delay
    frames = replay(db, workspace.calendar, spec.fields, delay, spec.hindsight)
    step = node_step(workspace, release.manifest)
    for seqs, frame in surrounded(
        db, workspace, frames, release.encoder, step, as_published=as_published
    ):
        scores, features = release.score(frame)
        verdicts = model.thresholds.verdicts(scores)
        texts = np.full(len(seqs), None)
        for row, notes in (release.reasons(features, verdicts) if reasons else {}).items():
            texts[row] = _REASON_SEPARATOR.join(f"{code}: {text}" for code, text in notes)
        columns = {
            "seq": seqs,
            "score": scores,
            "verdict": verdicts,
            "reasons": pa.array(texts, pa.string()),
        }
        db.from_arrow(pa.table(columns)).insert_into("scores")
        advance(len(seqs))
