"""What answers calls at one moment: the active releases, loaded, with their thresholds."""

from dataclasses import dataclass

from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.manifest import Manifest
from fraudline_model_repo.repository import Repository
from fraudline_scoring.door import Door, Expectations
from fraudline_scoring.lineup import Budgets, Lineup, read_lineup
from fraudline_scoring.release import Release, Thresholds


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    release: Release
    budgets: Budgets
    thresholds: Thresholds
    expectations: Expectations

    @staticmethod
    def of(release: Release, budgets: Budgets) -> Model:
        return Model(release, budgets, release.thresholds(budgets), Expectations(release.spec))


@dataclass(frozen=True, slots=True)
class Serving:
    """Replaced whole when the lineup changes, so that a call never sees half of a change."""

    lineup: Lineup
    models: dict[str, Model]
    door: Door
    time_zone: str
    repository: Repository

    @staticmethod
    def load(workspace: Workspace, previous: Serving | None = None) -> Serving:
        door, lineup = Door(workspace), read_lineup(workspace)
        lineup.require_some()
        held = previous.models.values() if previous else ()
        loaded = {model.release.manifest.release: model.release for model in held}
        models = {
            name: Model.of(loaded.get(post.active) or Release(workspace, post.active), post.budgets)
            for name, post in lineup.models.items()
        }
        return Serving(
            lineup, models, door, workspace.facts.time_zone, Repository(workspace.model_repo)
        )

    def model(self, name: str | None) -> Model:
        return self.models[self.lineup.name(name)]

    def manifest(self, release: str) -> Manifest:
        """Of any release, active or not."""
        for model in self.models.values():
            if model.release.manifest.release == release:
                return model.release.manifest
        return self.repository.manifest(release)
