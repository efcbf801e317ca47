"""A card's risk as the latest refresh published it: the chance of fraud on its last active day."""

from dataclasses import dataclass

from fraudline_featurestore.errors import NotFoundError, WorkspaceError
from fraudline_featurestore.inputs import CardStates, InputSpec
from fraudline_featurestore.store import nodes
from fraudline_featurestore.store.neighbourhood import published_mark
from fraudline_featurestore.store.snapshots import SnapshotStore
from fraudline_scoring.release import Release

RISK_MODEL = "dgnn"


@dataclass(frozen=True, slots=True)
class CardRisk:
    score: float
    """The calibrated chance that the card was defrauded in the 24 hours before `time`."""
    time: int
    """The cutoff that it was computed for: the one after the card's last event."""
    snapshot_time: int
    """The latest cutoff that was published. The card was idle from `time` until then."""
    stale: bool
    """A later cutoff is due."""
    release: str


def rated_states(name: str, spec: InputSpec) -> CardStates:
    if spec.card_states is None:
        raise WorkspaceError(
            f"{name} rates no cards. Train {RISK_MODEL} on transactions with card ids."
        )
    return spec.card_states


def card_risk(snapshots: SnapshotStore, release: Release, card: int, due: int) -> CardRisk:
    """`due` is the cutoff that a punctual refresh would have published: `calendar.cutoff(now)`."""
    states = rated_states(release.manifest.release, release.spec)
    name = states.release or release.manifest.release
    with snapshots.reading():
        mark = published_mark(snapshots, name)
        (record,) = snapshots.states(
            nodes.node_table(name), [card], nodes.state_record(states.width)
        )
    row = record["rows"][0]
    if not row["count"]:
        raise NotFoundError("card_id had no transaction before the latest refresh")
    return CardRisk(float(row["risk"]), int(row["cutoff"]), mark.cutoff, mark.cutoff < due, name)
