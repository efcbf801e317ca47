"""Scores transactions of the timeline by replay, for a backfill, an audit or a comparison."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import torch

from fraudline_featurestore.frame import Frame
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.offline.surroundings import surrounded
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.node_states import node_step
from fraudline_scoring.release import Release
from fraudline_scoring.serving import Model

_REASON_SEPARATOR = "; "


def target_frames(
    db: Database, workspace: Workspace, release: Release, *, as_published: bool = False
) -> Iterator[tuple[Array, Frame]]:
    """The table `targets`, as the release takes them."""
    spec, delay = release.spec, release.encoder.label_delay
    frames = replay(db, workspace.calendar, spec.fields, delay, spec.hindsight)
    step = node_step(workspace, release.manifest)
    return surrounded(db, workspace, frames, release.encoder, step, as_published=as_published)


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

    def scored(seqs: Array, frame: Frame) -> pa.Table:
        scores, features = release.score(frame)
        verdicts = model.thresholds.verdicts(scores)
        texts = np.full(len(seqs), None)
        for row, notes in (release.reasons(features, verdicts) if reasons else {}).items():
            texts[row] = _REASON_SEPARATOR.join(f"{code}: {text}" for code, text in notes)
        columns = [seqs, scores, verdicts, pa.array(texts, pa.string())]
        return pa.table(columns, ["seq", "score", "verdict", "reasons"])

    # The model runs on one frame while the next is replayed. Trees gain nothing by threads.
    threads = 1 if release.runtime.forest else torch.get_num_threads()
    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads,)) as pool:
        frames = target_frames(db, workspace, release, as_published=as_published)
        jobs = (pool.submit(scored, *framed) for framed in frames)
        for job, _ in pairwise(chain(jobs, [None])):
            assert job
            db.from_arrow(rows := job.result()).insert_into("scores")
            advance(len(rows))
