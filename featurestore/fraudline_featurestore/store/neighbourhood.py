"""A card's neighbours as Score finds them: live activity, joined with published node states."""

from dataclasses import dataclass

import numpy as np

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.inputs import AccountGraph, CardStates
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.store import nodes
from fraudline_featurestore.store.snapshots import Mark, SnapshotStore


@dataclass(frozen=True, slots=True)
class Outlook:
    """What a release reads around a card."""

    release: str
    graph: AccountGraph | None
    card_states: CardStates | None = None


@dataclass(frozen=True, slots=True)
class Asked:
    """The node states that a batch reads: equally many for each transaction."""

    release: str
    width: int
    keys: list[int]
    slots: Array
    settled: Array

    def rows(
        self, snapshots: SnapshotStore, cutoffs: Array, taken: Array, stale: Array, partial: Array
    ) -> Array:
        """What a state lacks goes into the last three, the batch's `Soundness`."""
        with snapshots.reading():
            mark = published_mark(snapshots, self.release)
            record = nodes.state_record(self.width)
            records = snapshots.states(nodes.node_table(self.release), self.keys, record)
        each = len(self.slots) // len(cutoffs)
        rows, behind, gone = nodes.choose(records, self.slots, self.settled, cutoffs.repeat(each))
        np.minimum(taken, mark.cutoff, out=taken)
        stale |= behind.reshape(-1, each).any(1) | (cutoffs > mark.cutoff)
        partial |= gone.reshape(-1, each).any(1)
        return rows


def published_mark(snapshots: SnapshotStore, release: str) -> Mark:
    if not (mark := snapshots.node_mark(release)).refreshes:
        raise WorkspaceError(f"{release} has no node states. Run `fraudline refresh`.")
    return mark


@dataclass(frozen=True, slots=True)
class Visits:
    """A batch's neighbours. The arrays have a row for each neighbour of each transaction."""

    release: str
    graph: AccountGraph
    keys: list[int]
    slots: Array
    found: Array
    """Edges and activity."""
    evicted: Array
    settled: Array

    def counterparties(
        self, snapshots: SnapshotStore, cutoffs: Array, taken: Array, stale: Array, partial: Array
    ) -> Array:
        """[B, K, ...]. The last three are as for `Asked.rows`."""
        graph, found = self.graph, self.found
        partial |= self.evicted.reshape(-1, graph.neighbours).any(1)
        if graph.state_width:
            asked = Asked(self.release, graph.state_width, self.keys, self.slots, self.settled)
            rows = asked.rows(snapshots, cutoffs, taken, stale, partial)
            found = np.concatenate([found, rows["state"]], axis=1)
        return found.reshape(len(cutoffs), graph.neighbours, -1)
