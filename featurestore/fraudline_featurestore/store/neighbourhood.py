"""A card's neighbours as Score finds them: live activity, joined with published node states."""

from dataclasses import dataclass

import numpy as np

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.inputs import AccountGraph
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.store import nodes
from fraudline_featurestore.store.snapshots import SnapshotStore


@dataclass(frozen=True, slots=True)
class Outlook:
    """What a release reads around a card."""

    release: str
    graph: AccountGraph


@dataclass(frozen=True, slots=True)
class Visits:
    """A batch's neighbours. The arrays have a row for each neighbour of each transaction."""

    outlook: Outlook
    keys: list[int]
    slots: Array
    found: Array
    """Edges and activity."""
    evicted: Array
    settled: Array

    def counterparties(
        self, snapshots: SnapshotStore, cutoffs: Array, taken: Array, stale: Array, partial: Array
    ) -> Array:
        """[B, K, ...]. What a neighbour lacks goes into the last three, the batch's `Soundness`."""
        release, graph = self.outlook.release, self.outlook.graph
        shape, found = (len(cutoffs), graph.neighbours), self.found
        partial |= self.evicted.reshape(shape).any(1)
        if graph.state_width:
            with snapshots.reading():
                if not (mark := snapshots.node_mark(release)).refreshes:
                    raise WorkspaceError(f"{release} has no node states. Run `fraudline refresh`.")
                record = nodes.state_record(graph.state_width)
                records = snapshots.states(nodes.node_table(release), self.keys, record)
            asked = cutoffs.repeat(graph.neighbours)
            states, behind, gone = nodes.choose(records, self.slots, self.settled, asked)
            found = np.concatenate([found, states], axis=1)
            np.minimum(taken, mark.cutoff, out=taken)
            stale |= behind.reshape(shape).any(1) | (cutoffs > mark.cutoff)
            partial |= gone.reshape(shape).any(1)
        return found.reshape(*shape, -1)
