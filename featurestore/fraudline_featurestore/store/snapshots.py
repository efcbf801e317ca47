"""`batch.db`: the published profiles. A file of its own, so a refresh never holds up a Score."""

from typing import NamedTuple

from fraudline_featurestore.keys import ENTITIES, Entity
from fraudline_featurestore.store.sqlite import SharedFile, keyed
from fraudline_featurestore.workspace import Workspace


class Mark(NamedTuple):
    """A view holds every event that is before `cutoff` and was committed up to `seq`."""

    refreshes: int = 0
    cutoff: int = 0
    seq: int = 0


def profile_view(entity: Entity) -> str:
    return f"{entity}_profile"


class SnapshotStore(SharedFile):
    def __init__(self, workspace: Workspace) -> None:
        marks = "marks (entity TEXT PRIMARY KEY, refreshes INTEGER, cutoff INTEGER, seq INTEGER)"
        tables = [marks, *(keyed(profile_view(entity)) for entity in ENTITIES)]
        super().__init__(workspace.state / "batch.db", tables)

    def mark(self, entity: Entity) -> Mark:
        query = "SELECT refreshes, cutoff, seq FROM marks WHERE entity = ?"
        return Mark(*self._run(query, (entity,)).fetchone() or ())

    def put_mark(self, entity: Entity, mark: Mark) -> None:
        self._run("REPLACE INTO marks VALUES (?, ?, ?, ?)", (entity, *mark))

    def cutoff(self) -> int:
        """The latest cutoff that every view has reached."""
        query = "SELECT min(cutoff), count(*) FROM marks"
        cutoff, views = self._run(query).fetchone()
        return int(cutoff) if views == len(ENTITIES) else 0
