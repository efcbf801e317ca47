"""Erasure, retention and rebuilding. Each leaves live state equal to a replay of history."""

from collections.abc import Sequence
from contextlib import closing

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.cells import one_id
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.keys import ENTITIES, NO_KEY
from fraudline_featurestore.offline.forget import forget
from fraudline_featurestore.offline.rebuild import rebuild
from fraudline_featurestore.offline.refresh import refresh
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.node_states import retake_node_states


def erase_cards(workspace: Workspace, card_ids: Sequence[str], now: int) -> int:
    """Removes the cards' transactions with their labels and decisions. Returns how many."""
    keys = {workspace.hasher.key("card", one_id(card_id)) for card_id in card_ids} - {NO_KEY}
    if not keys:
        raise InvalidInputError("No card was named.")
    removed = forget(workspace, f"card IN ({', '.join(map(str, keys))})", now)
    _retake_snapshots(workspace, now)
    return removed


def prune(workspace: Workspace, now: int, before: int | None = None) -> int:
    """Removes the transactions before then, by default those older than the retention."""
    settings = workspace.settings
    if before is None:
        if settings.retention is None:
            raise InvalidInputError("Set `retention` in fraudline.toml, or pass --before.")
        before = now - micros(settings.retention)
    if before > now - micros(settings.retry_window):
        raise InvalidInputError(
            f"The last {settings.retry_window.days} days (retry_window) must stay, for retries."
        )
    removed = forget(workspace, f"epoch_us(event_time) < {before}", now)
    _retake_snapshots(workspace, now)
    return removed


def rebuild_state(workspace: Workspace, now: int, progress: Progress) -> int:
    with closing(workspace.claim()):
        rows, cutoff = rebuild(workspace, now, progress)
        progress("Taking snapshots", None)
        _retake_snapshots(workspace, now, cutoff)
    return rows


def _retake_snapshots(workspace: Workspace, now: int, until: int = 0) -> None:
    for entity in ENTITIES:
        refresh(workspace, entity, until, now, afresh=True)
    retake_node_states(workspace, now, until)
