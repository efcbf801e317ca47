"""The plainer models that ours have to beat, on the same rows, calibrated in the same way."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import process_time

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from fraudline_featurestore.frame import Frame
from fraudline_featurestore.kernels import merchants, tabular
from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.progress import Progress
from fraudline_training import curves
from fraudline_training.calibration import calibrate, operating_points
from fraudline_training.evaluation.entrants import Entrant
from fraudline_training.evaluation.exam import Exam
from fraudline_training.evaluation.metrics import Points
from fraudline_training.examples import Examples
from fraudline_training.export import Lesson
from fraudline_training.trees import fit_trees

Predict = Callable[[Array], Array]
"""From features to chances of fraud."""


@dataclass(frozen=True)
class Baseline:
    description: str
    fit: Callable[[Array, Examples, int, Progress], Predict]
    aggregates: bool


def is_aggregate(features: Sequence[Feature]) -> Array:
    """Which features read the card's or the merchant's past."""
    past = {
        feature.name for feature in (*tabular.FEATURES[len(tabular.OWN) :], *merchants.FEATURES)
    }
    return np.array([feature.name in past for feature in features])


def standardised(model: object) -> Pipeline:
    """For a model that cannot take heavy tails or missing values as they are."""
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
    return make_pipeline(FunctionTransformer(np.arcsinh), imputer, StandardScaler(), model)


def _trees(features: Array, examples: Examples, seed: int, progress: Progress) -> Predict:
    booster = fit_trees(features, examples, seed, progress)
    return lambda rows: np.asarray(booster.predict(rows))


def _logistic(features: Array, examples: Examples, seed: int, progress: Progress) -> Predict:
    progress("Fitting", None)
    model, fitted = standardised(LogisticRegression(max_iter=200)), ~examples.validation
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(features[fitted], examples.is_fraud[fitted])
    # In float32 the surest rows would all tie at 1.
    return lambda rows: model.predict_proba(rows.astype(np.float64))[:, 1]


BASELINES = {
    "lightgbm_aggregates": Baseline("LightGBM with the aggregates but no graph", _trees, True),
    "lightgbm_tabular": Baseline("LightGBM on the transaction's own fields", _trees, False),
    "logistic_regression": Baseline("Logistic regression with the aggregates", _logistic, True),
}


def sit_baseline(
    exam: Exam, lesson: Lesson, baseline: Baseline, seed: int, progress: Progress
) -> Entrant:
    examples, encoder, start = lesson.examples, lesson.encoder, process_time()
    columns = ~is_aggregate(encoder.features) | baseline.aggregates

    def features_of(frame: Frame) -> Array:
        return encoder.tabular(frame, encoder.nodes(frame)).compress(columns, axis=1)

    features, held = examples.gather(features_of), examples.validation
    with curves.recording() as losses:
        predict = baseline.fit(features, examples, seed, progress)

    def chances(rows: Array) -> Array:
        return np.stack([1 - (of_fraud := predict(rows)), of_fraud], axis=1)

    is_fraud, weight = examples.is_fraud[held], examples.weight[held]
    calibration = calibrate(validated := chances(features[held]), is_fraud, weight)
    validated, seconds = calibration.scores(validated), process_time() - start

    advance, scores = progress("Scoring", len(exam.seq)), np.empty(len(exam.seq))
    exam.aim(exam.seq)
    calendar = exam.workspace.calendar
    for seqs, frame in replay(exam.db, calendar, encoder.spec.fields, encoder.label_delay):
        scores[exam.seq.searchsorted(seqs)] = calibration.scores(chances(features_of(frame)))
        advance(len(seqs))
    return Entrant(
        "baseline",
        baseline.description,
        scores,
        Points(*operating_points(validated, is_fraud, weight)),
        float(average_precision_score(is_fraud, validated, sample_weight=weight)),
        curves=losses,
        training_cpu_seconds=seconds,
    )
