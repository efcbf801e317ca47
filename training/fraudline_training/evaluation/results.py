"""What an evaluation finds. `metrics.json` is an `Evaluation`, and the report is drawn from one."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Kind = Literal["model", "baseline", "release", "hindsight"]
"""A `release` existed before the evaluation. One in `hindsight` reads later transactions too."""


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, from resampling cards."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Outcome:
    """What flagging the test scores at or above a threshold from the validation period did."""

    threshold: float
    budget: float | None
    """The share of false positives that the threshold was chosen for."""
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    precision: float
    recall: float
    f1: float
    accuracy: float
    balanced_accuracy: float
    false_positive_rate: float
    false_alerts_a_day: float
    amount_stopped: float


@dataclass(frozen=True)
class Group:
    """Some of the test frauds, and the share of them that the review threshold flags."""

    name: str
    frauds: int
    recall: float


@dataclass(frozen=True)
class Metrics:
    average_precision: Estimate
    auc: float
    brier: float
    recall_at_false_positive_rate: dict[str, float]
    first_fraud_recall: Estimate | None
    small_amount_recall: Estimate | None
    """Both at 0.1% false positives. None if there is no such fraud."""
    card_precision: float
    best_f1: Outcome
    review: Outcome
    decline: Outcome
    budgets: list[Outcome]
    categories: list[Group]


Line = tuple[list[float], list[float]]
"""Its x and its y values."""


@dataclass(frozen=True)
class Lines:
    precision_by_recall: Line
    recall_by_false_positive_rate: Line
    fraud_rate_by_score: Line
    small_fraud_scores: Line
    large_fraud_scores: Line
    """Cumulative shares by score."""
    loss_by_step: dict[str, Line]


@dataclass(frozen=True)
class EmbeddingMap:
    x: list[float]
    y: list[float]
    is_fraud: list[bool]


@dataclass(frozen=True)
class Portrait:
    """What a release goes by, on a sample of the test rows that has as many frauds as it can."""

    reasons: dict[str, float]
    features: dict[str, float]
    """Both the mean size of the contribution to the log-odds, largest first."""
    embedding_map: EmbeddingMap | None


@dataclass(frozen=True)
class Result:
    kind: Kind
    description: str
    metrics: Metrics
    behind_best: Estimate
    """In average precision, with both measured on the same resamples."""
    validation_average_precision: float
    training_cpu_seconds: float | None
    lines: Lines
    portrait: Portrait | None


@dataclass(frozen=True)
class Period:
    """Of the labelled rows."""

    start: datetime
    end: datetime
    rows: int
    frauds: int


@dataclass(frozen=True)
class Split:
    time_zone: str
    training: Period
    validation_start: datetime
    gap_days: float
    label_delay_days: float | None
    network_steps: int | None
    """The networks' budget. None for releases that existed before."""


@dataclass(frozen=True)
class Tested:
    period: Period
    days: float
    cards: int
    fraud_amount: float
    first_frauds: int
    small_amount: float
    small_frauds: int
    top_cards: int
    unlabelled_rows: int
    """They serve as context, and are not tested."""


@dataclass(frozen=True)
class Evaluation:
    best: str
    split: Split
    tested: Tested
    bad_rows: int
    seed: int
    failures: dict[str, str]
    """Why each model that is not among `models` could not be trained."""
    models: dict[str, Result]
    """By average precision, best first."""
