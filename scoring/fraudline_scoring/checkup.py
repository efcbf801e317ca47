"""Looks a workspace over for anything that needs an operator."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from fraudline_featurestore.errors import FraudlineError
from fraudline_featurestore.kernels.calendar import as_datetime
from fraudline_featurestore.kernels.compiled import HOUR
from fraudline_featurestore.store.live import LiveStore
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring import drift
from fraudline_scoring.lineup import read_lineup
from fraudline_scoring.release import Release

REFRESH_GRACE = 2 * HOUR
SHIFTED = 0.25
_LEAST_FREE_BYTES = 1 << 30
_MOST_UNDRAINED = 1_000_000
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    needs_operator: bool = False


def check_up(workspace: Workspace, now: int) -> Iterator[Finding]:
    calendar = workspace.calendar
    yield Finding("gateway", "running" if workspace.is_served() else "not running")
    try:
        yield Finding("hashing key", f"fingerprint {workspace.hasher.fingerprint}")
    except FraudlineError as error:
        yield Finding("hashing key", str(error), True)
    free = shutil.disk_usage(workspace.home).free
    yield Finding("disk", f"{free / 1e9:,.1f} GB free", free < _LEAST_FREE_BYTES)
    with open_snapshots(workspace) as snapshots:
        published = snapshots.cutoff()
    overdue = published < calendar.cutoff(now - REFRESH_GRACE)
    advice = "; answers are stale until `fraudline refresh`" * overdue
    yield Finding("snapshots", f"up to {as_datetime(published).isoformat()}{advice}", overdue)
    with open_live(workspace) as live:
        waiting = live.last_seq() - live.drained_seq()
        yield Finding("journal", f"{waiting:,} rows not yet in Parquet", waiting > _MOST_UNDRAINED)
        lineup = read_lineup(workspace)
        if not lineup.models:
            yield Finding("releases", "none is active; run `fraudline train FILE`", True)
        for post in lineup.models.values():
            try:
                yield from _check_release(live, Release(workspace, post.active))
            except FraudlineError as error:
                yield Finding(post.active, str(error), True)


def _check_release(live: LiveStore, release: Release) -> Iterator[Finding]:
    name = release.manifest.release
    yield Finding(
        name, f"active; trained on rows up to {release.manifest.training.last_time:%Y-%m-%d}"
    )
    if moved := drift.drift(live, release.manifest):
        worst = max(moved.features, key=moved.features.__getitem__)
        text = f"score drift {moved.score:.2f}; most drifted: {worst}, {moved.features[worst]:.2f}"
        yield Finding(name, text, moved.score > SHIFTED)
    trained, seen = release.spec.label_delay, drift.label_delay(live)
    if trained is not None and seen is not None:
        shorter, longer = sorted((trained.total_seconds() / _DAY_SECONDS, seen / _DAY_SECONDS))
        text = (
            f"labels come {seen / _DAY_SECONDS:.3g} days late; it was trained for "
            f"{trained.total_seconds() / _DAY_SECONDS:.3g}"
        )
        yield Finding(name, text, longer > 2 * shorter + 1)
