"""The batch views that a refresh publishes: profiles and node states."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import ENTITIES, Entity
from fraudline_featurestore.store.tables import Tables


class Mark(NamedTuple):
    """A view holds every event that is before `cutoff` and was committed up to `seq`."""

    refreshes: int = 0
    cutoff: int = 0
    seq: int = 0


def profile_view(entity: Entity) -> str:
    return f"{entity}_profile"


class SnapshotStore(Tables, Protocol):
    def mark(self, entity: Entity) -> Mark: ...

    def put_mark(self, entity: Entity, mark: Mark) -> None: ...

    def node_mark(self, release: str) -> Mark: ...

    def put_node_mark(self, release: str, mark: Mark) -> None:
        """The release's `node_table` exists from its first mark on."""

    def drop_nodes(self, keep: Iterable[str]) -> None:
        """Of every release but these."""

    def clear(self, table: str) -> None: ...

    def profiles(self, pairs: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
        """For each card and merchant: `cutoff()`, and the two's profiles, which are no older."""

    def cutoff(self) -> int:
        """The latest cutoff that every view has reached."""
        return min(self.mark(entity).cutoff for entity in ENTITIES)
