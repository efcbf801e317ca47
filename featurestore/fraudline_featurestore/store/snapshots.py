"""`batch.db`: profiles and node states. A file of its own, so a refresh never holds up Score."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.kernels.profiles import PROFILE
from fraudline_featurestore.keys import ENTITIES, Entity
from fraudline_featurestore.store.nodes import node_table
from fraudline_featurestore.store.sqlite import SharedFile, keyed, unpacked
from fraudline_featurestore.workspace import Workspace


class Mark(NamedTuple):
    """A view holds every event that is before `cutoff` and was committed up to `seq`."""

    refreshes: int = 0
    cutoff: int = 0
    seq: int = 0


def profile_view(entity: Entity) -> str:
    return f"{entity}_profile"


_PROFILES = """SELECT (SELECT min(cutoff) * (count(*) = 2) FROM marks),
    (SELECT value FROM card_profile WHERE key = ?),
    (SELECT value FROM merchant_profile WHERE key = ?)"""


class SnapshotStore(SharedFile):
    def __init__(self, workspace: Workspace) -> None:
        mark = "TEXT PRIMARY KEY, refreshes INTEGER, cutoff INTEGER, seq INTEGER"
        marks = f"marks (entity {mark})", f"node_marks (release {mark})"
        tables = [*marks, *(keyed(profile_view(entity)) for entity in ENTITIES)]
        super().__init__(workspace.state / "batch.db", tables)

    def mark(self, entity: Entity) -> Mark:
        query = "SELECT refreshes, cutoff, seq FROM marks WHERE entity = ?"
        return Mark(*self._run(query, (entity,)).fetchone() or ())

    def put_mark(self, entity: Entity, mark: Mark) -> None:
        self._run("REPLACE INTO marks VALUES (?, ?, ?, ?)", (entity, *mark))

    def node_mark(self, release: str) -> Mark:
        query = "SELECT refreshes, cutoff, seq FROM node_marks WHERE release = ?"
        return Mark(*self._run(query, (release,)).fetchone() or ())

    def put_node_mark(self, release: str, mark: Mark) -> None:
        """The release's `node_table` exists from its first mark on."""
        self._run(f"CREATE TABLE IF NOT EXISTS {keyed(node_table(release))}")
        self._run("REPLACE INTO node_marks VALUES (?, ?, ?, ?)", (release, *mark))

    def drop_nodes(self, keep: Iterable[str]) -> None:
        """Of every release but these."""
        for release in {name for (name,) in self._run("SELECT release FROM node_marks")} - set(
            keep
        ):
            self._run(f"DROP TABLE {node_table(release)}")
            self._run("DELETE FROM node_marks WHERE release = ?", (release,))

    def cutoff(self) -> int:
        """The latest cutoff that every view has reached."""
        return min(self.mark(entity).cutoff for entity in ENTITIES)

    def profiles(self, pairs: Iterable[tuple[int, int]]) -> tuple[Array, Array]:
        """For each card and merchant, as of one moment: `cutoff()`, and the two's profiles."""
        rows = [self._run(_PROFILES, pair).fetchone() for pair in pairs]
        values = [value or b"" for row in rows for value in row[1:]]
        return np.array([row[0] or 0 for row in rows]), unpacked(values, PROFILE)
