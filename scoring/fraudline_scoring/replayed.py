"""Scores transactions of the timeline by replay, for a backfill, an audit or a comparison."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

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
_MOST_FRAMES_AT_ONCE = 4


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

    def keep(job: Future[pa.Table]) -> None:
        db.from_arrow(rows := job.result()).insert_into("scores")
        advance(len(rows))

    # Replay goes on meanwhile. A frame for each thread beats several threads on one frame.
    cores = torch.get_num_threads()
    at_once = min(cores, _MOST_FRAMES_AT_ONCE)
    each = 1 if release.runtime.forest else cores // at_once
    running: deque[Future[pa.Table]] = deque()
    with ThreadPoolExecutor(at_once, initializer=torch.set_num_threads, initargs=(each,)) as pool:
        for framed in target_frames(db, workspace, release, as_published=as_published):
            running.append(pool.submit(scored, *framed))
            if len(running) > at_once:
                keep(running.popleft())
        for job in running:
            keep(job)
