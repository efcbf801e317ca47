"""Calibrates a fitted model, and writes it to the model repository as a release."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from fraudline_featurestore.durable import replacing
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels.calendar import as_datetime
from fraudline_featurestore.sql import Database
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.manifest import Attribution, Manifest, Training
from fraudline_model_repo.repository import Repository
from fraudline_model_repo.runtime import EmbeddedRuntime
from fraudline_scoring.drift import histogram
from fraudline_scoring.passes import run_frame
from fraudline_training.calibration import calibrate, operating_points
from fraudline_training.examples import Examples
from fraudline_training.fitted import Fitted
from fraudline_training.targets import Targets


@dataclass(frozen=True)
class Lesson:
    """All that a model learns from."""

    targets: Targets
    examples: Examples
    encoder: Encoder
    example: dict[str, Any]
    workspace: Workspace
    db: Database
    """Holds the `timeline` and the `targets`, while the model is being fitted."""


def export(
    workspace: Workspace, model: str, fitted: Fitted, lesson: Lesson, seed: int, now: int
) -> Manifest:
    """Thresholds come from running the exported files, so they hold for what is served."""
    examples, targets = lesson.examples, lesson.targets
    runtime, last = EmbeddedRuntime(fitted.artifacts, fitted.steps), fitted.steps[-1]
    pieces = []
    for held, frame in examples.by_frame(examples.validation):
        tensors = run_frame(runtime, lesson.encoder, frame)
        pieces.append([tensors[tensor.name][held] for tensor in (last.inputs[0], last.output)])
    features, chances = map(np.concatenate, zip(*pieces, strict=True))
    is_fraud, weight = examples.is_fraud[examples.validation], examples.weight[examples.validation]
    calibration = calibrate(chances, is_fraud, weight)
    scores = calibration.scores(chances)
    points, best_f1 = operating_points(scores, is_fraud, weight)
    training = Training(
        first_time=targets.first_time,
        last_time=targets.last_time,
        validation_start=targets.validation_start,
        targets=targets.labelled,
        frauds=targets.frauds,
        validation_frauds=is_fraud.sum(),
        validation_average_precision=average_precision_score(
            is_fraud, scores, sample_weight=weight
        ),
        seed=seed,
    )
    repository = Repository(workspace.model_repo)
    with workspace.lock("export"):
        manifest = Manifest(
            model=model,
            release=repository.next_release(model),
            created=as_datetime(now),
            key_fingerprint=workspace.facts.key_fingerprint,
            training=training,
            steps=fitted.steps,
            features=tuple(Attribution(**asdict(feature)) for feature in fitted.features),
            calibration=calibration,
            best_f1=best_f1,
            operating_points=points,
            score_histogram=histogram(scores, weight),
            histograms=tuple(histogram(column, weight) for column in features.T),
            example=lesson.example,
            inputs=lesson.encoder.spec.model_dump(mode="json"),
            nodes=fitted.nodes,
            explainer=fitted.explainer,
        )
        for path, content in repository.files(manifest, fitted.artifacts).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(content)
    return manifest
