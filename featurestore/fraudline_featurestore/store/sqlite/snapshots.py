"""`batch.db`: profiles and node states. A file of its own, so a refresh never holds up Score."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.kernels.profiles import PROFILE
from fraudline_featurestore.keys import ENTITIES, Entity
from fraudline_featurestore.store.nodes import node_table
from fraudline_featurestore.store.snapshots import Mark, SnapshotStore, profile_view
from fraudline_featurestore.store.sqlite.file import SharedFile, keyed
from fraudline_featurestore.store.tables import unpacked

_PROFILES = """SELECT (SELECT min(cutoff) * (count(*) = 2) FROM marks),
    (SELECT value FROM card_profile WHERE key = ?),
    (SELECT value FROM merchant_profile WHERE key = ?)"""


class SqliteSnapshots(SharedFile, SnapshotStore):
    def __init__(self, path: Path) -> None:
        mark = "TEXT PRIMARY KEY, refreshes INTEGER, cutoff INTEGER, seq INTEGER"
        marks = f"marks (entity {mark})", f"node_marks (release {mark})"
        tables = [*marks, *(keyed(profile_view(entity)) for entity in ENTITIES)]
        super().__init__(path, tables)

    def mark(self, entity: Entity) -> Mark:
        query = "SELECT refreshes, cutoff, seq FROM marks WHERE entity = ?"
        return Mark(*self._run(query, (entity,)).fetchone() or ())

    def put_mark(self, entity: Entity, mark: Mark) -> None:
        self._run("REPLACE INTO marks VALUES (?, ?, ?, ?)", (entity, *mark))

    def node_mark(self, release: str) -> Mark:
        query = "SELECT refreshes, cutoff, seq FROM node_marks WHERE release = ?"
        return Mark(*self._run(query, (release,)).fetchone() or ())

    def put_node_mark(self, release: str, mark: Mark) -> None:
        self._run(f"CREATE TABLE IF NOT EXISTS {keyed(node_table(release))}")
        self._run("REPLACE INTO node_marks VALUES (?, ?, ?, ?)", (release, *mark))

    def drop_nodes(self, keep: Iterable[str]) -> None:
        marked = {name for (name,) in self._run("SELECT release FROM node_marks")}
        for release in marked - set(keep):
            self._run(f"DROP TABLE {node_table(release)}")
            self._run("DELETE FROM node_marks WHERE release = ?", (release,))

    def profiles(self, pairs: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
        if len(pairs) == 1:
            # One statement needs no transaction around it.
            cutoff, *values = self._run(_PROFILES, pairs[0]).fetchone()
        else:
            with self.reading():
                keys = zip(*pairs, strict=True)
                columns = map(self.values, map(profile_view, ENTITIES), keys, strict=True)
                values = [value for pair in zip(*columns, strict=True) for value in pair]
                cutoff = self.cutoff()
        return np.full(len(pairs), cutoff or 0), unpacked([v or b"" for v in values], PROFILE)
