"""Sits a release for the exam, by the very path that a backfill takes."""

from dataclasses import dataclass, field

import numpy as np

from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.progress import Progress
from fraudline_scoring.insight import Insight
from fraudline_scoring.lineup import Budgets
from fraudline_scoring.release import Release
from fraudline_scoring.replayed import score_targets, target_frames
from fraudline_scoring.serving import Model
from fraudline_training.curves import Curves
from fraudline_training.evaluation.exam import Exam
from fraudline_training.evaluation.metrics import Points
from fraudline_training.evaluation.portrait import portray, sample_of
from fraudline_training.evaluation.results import Kind, Portrait


@dataclass(frozen=True)
class Entrant:
    kind: Kind
    description: str
    scores: Array
    """Calibrated, for the exam's rows."""
    points: Points
    validation_average_precision: float
    portrait: Portrait | None = None
    curves: Curves = field(default_factory=dict)
    training_cpu_seconds: float | None = None


def sit(exam: Exam, name: str, seed: int, progress: Progress) -> Entrant:
    db, workspace = exam.db, exam.workspace
    release = Release(workspace, name)
    model, manifest = Model.of(release, Budgets()), release.manifest
    exam.aim(exam.seq)
    score_targets(db, workspace, model, progress)
    scores = db.execute("SELECT score FROM scores ORDER BY seq").fetchnumpy()["score"]

    progress("Looking inside", None)
    exam.aim(exam.seq[sample := sample_of(exam.rows.is_fraud, seed)])
    seen = [
        (seqs, release.score(frame)[1]) for seqs, frame in target_frames(db, workspace, release)
    ]
    seqs, features = map(np.concatenate, zip(*seen, strict=True))
    return Entrant(
        "hindsight" if release.spec.hindsight else "release",
        f"A release of {manifest.model}",
        np.asarray(scores),
        Points(manifest.operating_points, manifest.best_f1),
        manifest.training.validation_average_precision,
        portray(
            Insight(workspace, release), features[seqs.argsort()], exam.rows.is_fraud[sample], seed
        ),
    )
