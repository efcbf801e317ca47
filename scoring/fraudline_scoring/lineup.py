"""`releases.json`: which release of each model is active, and its false-positive budgets."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict, ValidationError

from fraudline_featurestore.durable import replacing
from fraudline_featurestore.errors import InvalidInputError, NotFoundError, WorkspaceError
from fraudline_featurestore.files.headers import shown
from fraudline_featurestore.store.opening import redis_of
from fraudline_featurestore.workspace import FORMAT, Workspace, check_format
from fraudline_model_repo.manifest import Manifest, ReleaseError
from fraudline_model_repo.repository import Repository

DEFAULT_MODEL = "gcn_lgbm"
HINDSIGHT_MODEL = "gcn_lgbm_hindsight"
"""A model of its own, so that its releases never take the place of one that can Score."""


class Budgets(BaseModel):
    """The shares of genuine transactions that may be flagged at all, and declined."""

    model_config = ConfigDict(frozen=True)

    review: float = 0.005
    decline: float = 0.0005


class Post(BaseModel):
    """One model's place in the lineup. Its budgets outlive its releases."""

    active: str
    previous: str | None = None
    budgets: Budgets = Budgets()


class Lineup(BaseModel):
    format: int = FORMAT
    models: dict[str, Post] = {}

    def require_some(self) -> None:
        if not self.models:
            raise WorkspaceError("No release is active yet. Run `fraudline train FILE` first.")

    def name(self, model: str | None) -> str:
        """The model asked for. With none, it is the default one, or else the only one."""
        self.require_some()
        name = model or (next(iter(self.models)) if len(self.models) == 1 else DEFAULT_MODEL)
        if name not in self.models:
            raise NotFoundError(
                f"model {shown(name)} has no active release; these have: {', '.join(self.models)}"
            )
        return name


def read_lineup(workspace: Workspace) -> Lineup:
    """Gateways that share a Redis go by its copy, which all of them see change at once."""
    path, link = workspace.lineup, redis_of(workspace)
    stored = (link and link.note(path.name)) or (path.read_bytes() if path.exists() else b"{}")
    try:
        lineup = Lineup.model_validate_json(stored)
    except ValidationError:
        raise WorkspaceError(f"{path} is damaged.") from None
    check_format(path, lineup.format)
    return lineup


def read_manifest(workspace: Workspace, release: str) -> Manifest:
    try:
        return Repository(workspace.model_repo).manifest(release)
    except ReleaseError as error:
        raise WorkspaceError(str(error)) from None


@contextmanager
def changing_lineup(workspace: Workspace) -> Iterator[Lineup]:
    """A running gateway follows the change within a second."""
    with workspace.lock("lineup"):
        lineup = read_lineup(workspace)
        yield lineup
        stored = lineup.model_dump_json(indent=2).encode()
        with replacing(workspace.lineup) as draft:
            draft.write_bytes(stored)
            if link := redis_of(workspace):
                link.put_note(workspace.lineup.name, stored)


def set_budgets(
    workspace: Workspace, model: str | None, review: float | None, decline: float | None
) -> None:
    with changing_lineup(workspace) as lineup:
        post = lineup.models[lineup.name(model)]
        review = post.budgets.review if review is None else review
        decline = post.budgets.decline if decline is None else decline
        if not 0 <= decline <= review < 1:
            raise InvalidInputError(
                f"Budgets must keep 0 <= decline <= review < 100%, as the review budget covers "
                f"declines too; these are {decline:.3%} and {review:.3%}."
            )
        post.budgets = Budgets(review=review, decline=decline)
