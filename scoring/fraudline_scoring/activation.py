"""Puts a release into service, or takes the one before it back."""

from fraudline_featurestore.errors import InvalidInputError, NotFoundError
from fraudline_featurestore.files.headers import shown
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.repository import Repository
from fraudline_scoring.lineup import Post, changing_lineup, read_lineup
from fraudline_scoring.node_states import catch_up
from fraudline_scoring.release import Release


def load_release(workspace: Workspace, name: str) -> Release:
    if name not in Repository(workspace.model_repo).releases():
        raise NotFoundError(f"There is no release {shown(name)}. See `fraudline releases`.")
    return Release(workspace, name)


def activate(workspace: Workspace, name: str, now: int) -> None:
    """Only once the release has loaded and has its snapshots. Else nothing changes."""
    model = load_release(workspace, name).manifest.model
    catch_up(workspace, name, now)
    with changing_lineup(workspace) as lineup:
        post = lineup.models.setdefault(model, Post(active=name))
        if post.active != name:
            post.active, post.previous = name, post.active


def roll_back(workspace: Workspace, model: str | None, now: int) -> str:
    """Activates the release that was active before, and returns it."""
    lineup = read_lineup(workspace)
    post = lineup.models[lineup.name(model)]
    if post.previous is None:
        raise InvalidInputError(f"No release was active before {post.active}.")
    activate(workspace, post.previous, now)
    return post.previous
