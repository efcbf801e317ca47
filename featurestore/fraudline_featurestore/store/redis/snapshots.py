"""Profiles and node states in Redis.

A refresh is too large for one command, which would hold up Score. It is written beside the
tables, committed by its marks, and then copied in. An answer that meets a row not yet copied is
marked stale, as the row counts too few events. The next refresh ends a copy that was cut short.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import batched, chain
from typing import Any

import msgspec
import numpy as np

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.kernels.profiles import PROFILE
from fraudline_featurestore.keys import ENTITIES, Entity
from fraudline_featurestore.store.nodes import node_table
from fraudline_featurestore.store.redis.link import LOST, META, Link
from fraudline_featurestore.store.snapshots import Mark, SnapshotStore, profile_view
from fraudline_featurestore.store.tables import unpacked

_KEYS_A_CALL = 1_000
_NODES = "nodes:"
_decode = msgspec.msgpack.Decoder(Mark).decode


class RedisSnapshots(SnapshotStore):
    """Writers hold the workspace's refresh lock, so there is one at a time."""

    def __init__(self, link: Link) -> None:
        self._link, self._marks = link, link.key("marks")
        self._drafts, self._due = link.key("drafts"), link.key("drafts_due")
        self._drafted: set[str] = set()
        self._cleared: set[str] = set()
        self._at_commit: list[tuple[object, ...]] = []

    def close(self) -> None:
        """Connections belong to the process's pool."""

    def reading(self) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def writing(self, *, keep: bool = True) -> Iterator[None]:
        self._settle()
        try:
            yield
            if keep:
                self._commit()
        finally:
            self._drafted, self._cleared, self._at_commit = set(), set(), []
        self._settle()

    def values(self, table: str, keys: Sequence[int]) -> list[bytes]:
        found: list[bytes | None] = [None] * len(keys)
        if table not in self._cleared:
            found = self._get(self._link.key(table), keys)
        if table in self._drafted:
            drafted = self._get(self._draft(table), keys)
            found = [old if new is None else new for old, new in zip(found, drafted, strict=True)]
        return [value or b"" for value in found]

    def put_values(self, table: str, keys: Sequence[int], values: Sequence[bytes]) -> None:
        if keys and table not in self._drafted:
            self._link.call("SADD", self._drafts, table)
            self._drafted.add(table)
        for pairs in batched(zip(keys, values, strict=True), _KEYS_A_CALL, strict=False):
            self._link.call("HSET", self._draft(table), *chain.from_iterable(pairs))

    def clear(self, table: str) -> None:
        self._link.call("UNLINK", self._draft(table))
        self._cleared.add(table)
        self._drafted.discard(table)

    def mark(self, entity: Entity) -> Mark:
        return _mark(self._link.call("HGET", self._marks, entity))

    def put_mark(self, entity: Entity, mark: Mark) -> None:
        self._at_commit.append(("HSET", self._marks, entity, msgspec.msgpack.encode(mark)))

    def node_mark(self, release: str) -> Mark:
        return _mark(self._link.call("HGET", self._marks, _NODES + release))

    def put_node_mark(self, release: str, mark: Mark) -> None:
        self._at_commit.append(
            ("HSET", self._marks, _NODES + release, msgspec.msgpack.encode(mark))
        )

    def drop_nodes(self, keep: Iterable[str]) -> None:
        marked = {name.decode() for name in self._link.call("HKEYS", self._marks)} - {*ENTITIES}
        for name in marked - {_NODES + release for release in keep}:
            self.clear(node_table(name.removeprefix(_NODES)))
            self._at_commit.append(("HDEL", self._marks, name))

    def profiles(self, pairs: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
        tables = (self._link.key(profile_view(entity)) for entity in ENTITIES)
        columns = zip(tables, zip(*pairs, strict=True), strict=True)
        reads: list[tuple[object, ...]] = [("HMGET", table, *keys) for table, keys in columns]
        marks, *rows = self._link.calls([("HMGET", self._marks, *ENTITIES), *reads])
        values = [value or b"" for pair in zip(*rows, strict=True) for value in pair]
        cutoff = min(_mark(mark).cutoff for mark in marks)
        return np.full(len(values) // 2, cutoff), unpacked(values, PROFILE)

    def scrub_log(self) -> None:
        self._link.rewrite_log()

    def _draft(self, table: str) -> str:
        return self._link.key(f"draft:{table}")

    def _get(self, table: str, keys: Sequence[int]) -> list[Any]:
        pieces = batched(keys, _KEYS_A_CALL, strict=False)
        return [value for some in pieces for value in self._link.call("HMGET", table, *some)]

    def _commit(self) -> None:
        link, commands = self._link, self._at_commit
        if link.call("HGET", link.key(META), "stamp") != link.stamp:
            raise WorkspaceError(LOST)
        commands += [("UNLINK", link.key(table)) for table in self._cleared]
        # A table that is new or was cleared needs no copy: its draft takes its place.
        commands += [("RENAMENX", self._draft(table), link.key(table)) for table in self._drafted]
        link.calls([*commands, ("SET", self._due, 1)], atomic=True)

    def _settle(self) -> None:
        """Copies in the drafts of a refresh that committed, and drops those of one that did not."""
        link = self._link
        due, tables = link.calls([("EXISTS", self._due), ("SMEMBERS", self._drafts)])
        drafts = {self._draft(table.decode()): link.key(table.decode()) for table in tables}
        for draft, table in drafts.items() if due else ():
            cursor = None
            while cursor != 0:
                cursor, rows = link.call("HSCAN", draft, cursor or 0, "COUNT", _KEYS_A_CALL)
                if rows:
                    link.call("HSET", table, *(item for row in rows.items() for item in row))
        link.call("UNLINK", self._due, self._drafts, *drafts)


def _mark(packed: bytes | None) -> Mark:
    return _decode(packed) if packed else Mark()
