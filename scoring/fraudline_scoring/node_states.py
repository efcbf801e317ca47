"""Which releases need node states, and the step with which each computes them."""

from collections.abc import Callable

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.inputs import Encoder, InputSpec
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline.checkpoints import drop_checkpoints
from fraudline_featurestore.offline.graph_refresh import refresh_graph
from fraudline_featurestore.offline.node_refresh import refresh_nodes
from fraudline_featurestore.offline.nodes import NodeStep
from fraudline_featurestore.offline.window_graphs import GraphStep
from fraudline_featurestore.store import history
from fraudline_featurestore.store.nodes import NODE_VIEW
from fraudline_featurestore.store.opening import open_snapshots
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.manifest import Manifest, Nodes, ReleaseError
from fraudline_model_repo.networks import Placement, load_network
from fraudline_model_repo.repository import Repository
from fraudline_scoring.lineup import read_lineup, read_manifest
from fraudline_scoring.placement import placement_of


def node_step(workspace: Workspace, manifest: Manifest) -> NodeStep | GraphStep | None:
    """The step whose states the release reads: its own, or that of the release that it pins."""
    if pinned := pinned_release(manifest):
        manifest = read_manifest(workspace, pinned)
    if (nodes := manifest.nodes) is None:
        return None
    try:
        artifact = Repository(workspace.model_repo).artifact(manifest, nodes.step)
    except ReleaseError as error:
        raise WorkspaceError(str(error)) from None
    # Never in half precision: a stored state must not depend on the machine that took it.
    network = load_network(artifact, Placement(placement_of(workspace.settings).device))
    encoder = Encoder(InputSpec.model_validate(manifest.inputs))
    return step_of(nodes, network, encoder, manifest.release)


def step_of(
    nodes: Nodes, network: Callable[..., Array], encoder: Encoder, release: str = ""
) -> NodeStep | GraphStep:
    if states := encoder.spec.card_states:
        return GraphStep(network, encoder, states.width, release)
    return NodeStep(network, encoder, nodes.entity, nodes.width)


def pinned_release(manifest: Manifest) -> str | None:
    states = InputSpec.model_validate(manifest.inputs).card_states
    return states.release if states else None


def catch_up(workspace: Workspace, release: str, now: int) -> None:
    """Takes a release's states as far as the profiles reach. Call it before serving a release."""
    with open_snapshots(workspace) as snapshots:
        published = snapshots.cutoff()
    _refresh(workspace, release, published, now)


def refresh_releases(workspace: Workspace, until: int, now: int) -> None:
    for release in releases_in_use(workspace):
        _refresh(workspace, release, until, now)


def retake_node_states(workspace: Workspace, now: int, until: int = 0) -> None:
    """After transactions were removed. Every state from before goes, online and in history."""
    superseded, in_use = history.parts(workspace, NODE_VIEW), releases_in_use(workspace)
    for release in in_use:
        _refresh(workspace, release, until, now, afresh=True)
    with workspace.lock("refresh"), open_snapshots(workspace) as snapshots:
        with snapshots.writing():
            snapshots.drop_nodes(keep=in_use)
        snapshots.scrub_log()
        drop_checkpoints(workspace, keep=in_use)
        for part in superseded:
            part.unlink(missing_ok=True)


def releases_in_use(workspace: Workspace) -> list[str]:
    """Each active release, the one to roll back to, and the newest, to go on to.

    One that pins another has no states of its own, and is listed as that other.
    """
    repository, used = Repository(workspace.model_repo), []
    for model, post in read_lineup(workspace).models.items():
        for name in (post.active, post.previous or post.active, *repository.releases(model)[-1:]):
            try:
                manifest = read_manifest(workspace, name)
                if manifest.nodes:
                    repository.artifact(manifest, manifest.nodes.step)
            except (WorkspaceError, ReleaseError) as error:
                # A damaged one cannot be activated, and must not keep the others from a refresh.
                if name == post.active:
                    raise WorkspaceError(str(error)) from None
            else:
                used.append(pinned_release(manifest) or name)
    return list(dict.fromkeys(used))


def _refresh(
    workspace: Workspace, release: str, until: int, now: int, *, afresh: bool = False
) -> None:
    step = node_step(workspace, read_manifest(workspace, release))
    if isinstance(step, GraphStep):
        refresh_graph(workspace, step, until, now, afresh=afresh)
    elif step:
        refresh_nodes(workspace, release, step, until, now, afresh=afresh)
