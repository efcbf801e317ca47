"""Opens a workspace's stores, wherever it keeps them."""

from typing import TYPE_CHECKING

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.store import history
from fraudline_featurestore.store.live import LiveStore
from fraudline_featurestore.store.snapshots import SnapshotStore
from fraudline_featurestore.store.sqlite.live import SqliteLive
from fraudline_featurestore.store.sqlite.snapshots import SqliteSnapshots
from fraudline_featurestore.workspace import Workspace

if TYPE_CHECKING:
    from fraudline_featurestore.store.redis.link import Link


def redis_of(workspace: Workspace) -> Link | None:
    """None if the stores are embedded. Settings alone never switch stores, as one would be old."""
    if not workspace.exists:
        return None
    if (prefix := workspace.facts.redis_prefix) is None:
        if workspace.settings.redis_url:
            raise WorkspaceError(
                f"redis_url is set, but the state of {workspace.home} is not in Redis. "
                "Move it there with `fraudline rebuild`."
            )
        return None
    from fraudline_featurestore.store.redis.link import Link

    return Link.existing(workspace, prefix)


def open_live(workspace: Workspace) -> LiveStore:
    if history.is_ahead_of(workspace, live := _open_live(workspace)):
        live.close()
        raise WorkspaceError("Live state is older than history. Run `fraudline rebuild`.")
    return live


def _open_live(workspace: Workspace) -> LiveStore:
    if link := redis_of(workspace):
        from fraudline_featurestore.store.redis.live import RedisLive

        return RedisLive(link)
    path = workspace.state / "live.db"
    if not path.exists() and workspace.has_history:
        raise WorkspaceError(f"{path} is missing. Restore it, or run `fraudline rebuild`.")
    return SqliteLive(path)


def open_snapshots(workspace: Workspace) -> SnapshotStore:
    if link := redis_of(workspace):
        from fraudline_featurestore.store.redis.snapshots import RedisSnapshots

        return RedisSnapshots(link)
    return SqliteSnapshots(workspace.state / "batch.db")
