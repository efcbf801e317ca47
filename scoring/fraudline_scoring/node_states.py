"""Which releases need node states, and the step with which each computes them."""

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.inputs import Encoder, InputSpec
from fraudline_featurestore.offline.node_refresh import refresh_nodes
from fraudline_featurestore.offline.nodes import NodeStep
from fraudline_featurestore.store.snapshots import SnapshotStore
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.manifest import Manifest, ReleaseError
from fraudline_model_repo.networks import Placement, load_network
from fraudline_model_repo.repository import Repository
from fraudline_scoring.lineup import read_lineup, read_manifest
from fraudline_scoring.placement import placement_of


def node_step(workspace: Workspace, manifest: Manifest) -> NodeStep | None:
    if (nodes := manifest.nodes) is None:
        return None
    try:
        artifact = Repository(workspace.model_repo).artifact(manifest, nodes.step)
    except ReleaseError as error:
        raise WorkspaceError(str(error)) from None
    # Never in half precision: a stored state must not depend on the machine that took it.
    network = load_network(artifact, Placement(placement_of(workspace.settings).device))
    encoder = Encoder(InputSpec.model_validate(manifest.inputs))
    return NodeStep(network, encoder, nodes.entity, nodes.width, recurrent=not nodes.step.slides)


def catch_up(workspace: Workspace, release: str, now: int) -> None:
    """Takes a release's states as far as the profiles reach. Call it before serving a release."""
    with SnapshotStore(workspace) as snapshots:
        published = snapshots.cutoff()
    _refresh(workspace, release, published, now)


def refresh_releases(workspace: Workspace, until: int, now: int) -> None:
    for release in releases_in_use(workspace):
        _refresh(workspace, release, until, now)


def releases_in_use(workspace: Workspace) -> list[str]:
    """Each active release, the one before it to go back to, and the newest to go on to."""
    repository, used = Repository(workspace.model_repo), []
    for model, post in read_lineup(workspace).models.items():
        releases = repository.releases(model)
        before = releases[: releases.index(post.active)] if post.active in releases else []
        used += [post.active, *before[-1:], *releases[-1:]]
    return list(dict.fromkeys(used))


def _refresh(workspace: Workspace, release: str, until: int, now: int) -> None:
    if step := node_step(workspace, read_manifest(workspace, release)):
        refresh_nodes(workspace, release, step, until, now)
