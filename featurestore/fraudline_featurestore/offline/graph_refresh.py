"""Passes a release's states through the windows that are due, stores them, and publishes them."""

from itertools import chain

import numpy as np

from fraudline_featurestore.offline.checkpoints import Checkpoint, between
from fraudline_featurestore.offline.graph_nodes import GraphNodes
from fraudline_featurestore.offline.node_refresh import table_of, writing_nodes
from fraudline_featurestore.offline.stream import CHUNK_ROWS
from fraudline_featurestore.offline.window_graphs import GraphStep
from fraudline_featurestore.store import history
from fraudline_featurestore.store.nodes import node_table
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.store.snapshots import Mark
from fraudline_featurestore.workspace import Workspace


def refresh_graph(
    workspace: Workspace, step: GraphStep, until: int, now: int, *, afresh: bool = False
) -> Mark:
    """Goes on from the checkpoint, or from the period of the oldest event that came late.

    History is written first, then the checkpoint, then the online store. Whichever of them a
    killed refresh did not reach, the next one brings level.
    """
    release = step.release
    with (
        workspace.lock("refresh"),
        workspace.database() as db,
        open_live(workspace) as live,
        open_snapshots(workspace) as store,
    ):
        published, saved = store.node_mark(release), Checkpoint.load(workspace, release, step.width)
        old = max(published, saved.marks[-1])
        cutoff = max(old.cutoff, workspace.calendar.cutoff(min(until, now)))
        new = Mark(old.refreshes + 1, cutoff, history.attach(db, workspace, live))
        # Of two rows for one node and cutoff the later stamp counts, whoever waited for the lock.
        created = max(now, saved.created + 1)
        if afresh:
            saved = Checkpoint(release, GraphNodes.none(step.width))
        start = saved.sound_until(db, workspace, "transactions")
        level = published == saved.marks[-1] and published.refreshes > 0
        if level and start == cutoff:
            # An empty write ends a publication that was committed and then cut short.
            with store.writing():
                return published
        saved.rewind(db, workspace, start)
        nodes = saved.nodes
        periods = nodes.roll(db, between("transactions", start, cutoff), step, workspace.calendar)
        if first := next(periods, None):
            with writing_nodes(workspace) as part:
                for _, slots in chain([first], periods):
                    rows = nodes.records["rows"][slots, 0]
                    part.write(table_of(release, nodes.keys[slots], rows, created))
        Checkpoint(release, nodes, (*saved.marks, new), created).save(workspace)

        due = np.flatnonzero(nodes.records["rows"]["cutoff"][:, 0] > (start if level else 0))
        with store.writing():
            store.put_node_mark(release, new)
            if not level:
                store.clear(node_table(release))
            for some in np.split(due, range(CHUNK_ROWS, len(due), CHUNK_ROWS)):
                values = [record.tobytes() for record in nodes.records[some]]
                store.put_values(node_table(release), nodes.keys[some].tolist(), values)
    return new
