"""A release's manifest: all that serving knows of a model."""

from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from fraudline_model_repo.compiled import compiled

FORMAT = 1
_TINY = 1e-30


class ReleaseError(Exception):
    """A release is damaged, or is not one that this version can run."""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Tensor(_Frozen):
    """A float32 array. `dims` leaves out the batch axis."""

    name: str
    dims: tuple[int, ...]


class Step(_Frozen):
    """One model file. Its inputs are the release's inputs, or outputs of the steps before."""

    name: str
    kind: Literal["torchscript", "lightgbm"]
    inputs: tuple[Tensor, ...]
    output: Tensor
    sha256: str
    slides: bool = False
    """Given n more tokens than its `dims` say, it gives the outputs of n more windows."""


class Nodes(_Frozen):
    """How a release computes node states.

    A step that slides reads an account's latest tokens before a cutoff. Any other reads a node of
    a window's graph: its features, and the earlier states around it.
    """

    entity: Literal["card", "merchant"]
    step: Step

    @property
    def width(self) -> int:
        return self.step.output.dims[-1]


class Attribution(_Frozen):
    """One input of the last step, and what an alert says when it drives the score."""

    name: str
    reason: str
    text: str


class Calibration(_Frozen):
    """Platt scaling: the score is sigmoid(slope * logit(last step's output) + intercept)."""

    slope: float
    intercept: float

    def scores(self, chances: NDArray[Any]) -> NDArray[np.float64]:
        """From the last step's [B, 2] chances of genuine and of fraud."""
        return _platt(np.asarray(chances, np.float64), self.slope, self.intercept)


@compiled
def _platt(chances: NDArray[np.float64], slope: float, intercept: float) -> NDArray[np.float64]:
    scores = np.empty(len(chances))
    for i in range(len(chances)):
        logit = np.log((chances[i, 1] + _TINY) / (chances[i, 0] + _TINY))
        scores[i] = 1 / (1 + np.exp(-slope * logit - intercept))
        if np.isnan(scores[i]):
            raise FloatingPointError("A model gave a score that is not a number.")
    return scores


class OperatingPoint(_Frozen):
    """What flagging every score at or above `threshold` did on the validation period."""

    threshold: float
    false_positive_rate: float
    recall: float
    precision: float


class Histogram(_Frozen):
    """The shares of validation rows up to each edge, above the last, and missing."""

    edges: tuple[float, ...]
    shares: tuple[float, ...]


class Training(_Frozen):
    first_time: datetime
    last_time: datetime
    """Every labelled row between the two served to fit or to validate."""
    validation_start: datetime
    targets: int
    frauds: int
    validation_frauds: int
    validation_average_precision: float
    seed: int


class Manifest(_Frozen):
    format: int = FORMAT
    model: str
    release: str
    created: datetime
    key_fingerprint: str
    training: Training
    steps: tuple[Step, ...]
    features: tuple[Attribution, ...]
    """In the order in which the last step takes them."""
    calibration: Calibration
    best_f1: OperatingPoint
    operating_points: tuple[OperatingPoint, ...]
    """From the highest threshold down."""
    score_histogram: Histogram
    histograms: tuple[Histogram, ...]
    """One for each of `features`."""
    example: dict[str, Any]
    """Typical values of the event columns."""
    inputs: dict[str, Any]
    """How the feature store makes the input arrays. It is the feature store's to read."""
    nodes: Nodes | None = None
    explainer: Step | None = None
    """Maps the last step's input to each feature's contribution. Trees need none."""

    @property
    def all_steps(self) -> tuple[Step, ...]:
        """With those that no transaction's score passes through."""
        aside = self.nodes.step if self.nodes else None, self.explainer
        return (*self.steps, *filter(None, aside))

    def step_model(self, step: Step) -> str:
        """Steps are Triton models of their own, as versions of one model cannot differ in dims."""
        return f"{self.release}-{step.name}"

    def within(self, budget: float) -> OperatingPoint:
        """The point that catches most while flagging at most this share of genuine rows."""
        return [p for p in self.operating_points if p.false_positive_rate <= budget][-1]
