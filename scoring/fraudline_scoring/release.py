"""A loaded release: from a frame to scores, verdicts and reasons, on every path."""

from dataclasses import dataclass

import numpy as np

from fraudline_featurestore.decisions import Note
from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.frame import Frame
from fraudline_featurestore.inputs import Encoder, InputSpec
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.store.neighbourhood import Outlook
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.manifest import ReleaseError
from fraudline_model_repo.networks import load_network
from fraudline_model_repo.repository import Repository
from fraudline_model_repo.runtime import EmbeddedRuntime, Runtime
from fraudline_scoring.lineup import Budgets
from fraudline_scoring.passes import run_frame
from fraudline_scoring.placement import placement_of
from fraudline_scoring.reasons import Reasons


@dataclass(frozen=True, slots=True)
class Thresholds:
    review: float
    decline: float

    def verdicts(self, scores: Array) -> Array:
        """Positions in `VERDICTS`. A score at a threshold has reached it."""
        return np.array((self.review, self.decline)).searchsorted(scores, "right")


class Release:
    def __init__(self, workspace: Workspace, name: str) -> None:
        repository = Repository(workspace.model_repo)
        try:
            self.manifest = manifest = repository.manifest(name)
            self.runtime = EmbeddedRuntime.of(
                repository, manifest, placement_of(workspace.settings)
            )
            explainer = manifest.explainer and repository.artifact(manifest, manifest.explainer)
        except ReleaseError as error:
            raise WorkspaceError(str(error)) from None
        self.spec = InputSpec.model_validate(manifest.inputs)
        self.encoder = Encoder(self.spec)
        graph, states = self.spec.account_graph, self.spec.card_states
        self.outlook = Outlook(name, graph, states) if graph or states else None
        of_trees = self.runtime.forest.contributions if self.runtime.forest else None
        self._contributions = load_network(explainer) if explainer else of_trees
        computed = [feature.name for feature in self.encoder.features]
        if computed != [feature.name for feature in manifest.features[: len(computed)]]:
            raise WorkspaceError(
                f"{name} was trained on other features than this version computes."
            )
        if manifest.key_fingerprint != workspace.facts.key_fingerprint:
            raise WorkspaceError(f"{name} was trained in another workspace.")
        self._features = manifest.steps[-1].inputs[0].name
        self._chances = manifest.steps[-1].output.name
        self._reasons = Reasons(manifest.features)

    def thresholds(self, budgets: Budgets) -> Thresholds:
        points = map(self.manifest.within, (budgets.review, budgets.decline))
        return Thresholds(*(point.threshold for point in points))

    def score(self, frame: Frame, runtime: Runtime | None = None) -> tuple[Array, Array]:
        """The calibrated scores, and the features that they came from."""
        tensors = run_frame(runtime or self.runtime, self.encoder, frame)
        return self.manifest.calibration.scores(tensors[self._chances]), tensors[self._features]

    def rescore(self, features: Array) -> Array:
        """The scores that recorded features give."""
        return self.manifest.calibration.scores(self.runtime.run_last(features))

    def reasons(self, features: Array, verdicts: Array) -> dict[int, tuple[Note, ...]]:
        """By row, for those that were flagged."""
        (flagged,) = verdicts.nonzero()
        if not len(flagged) or self._contributions is None:
            return {}
        rows = features[flagged]
        notes = map(self._reasons.of, rows, self._contributions(rows), strict=True)
        return dict(zip(flagged.tolist(), notes, strict=True))
