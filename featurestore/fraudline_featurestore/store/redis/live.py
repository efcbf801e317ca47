"""Live state in Redis. A transaction is gathered here, and committed by one script."""

import secrets
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib.resources import files
from time import sleep

import msgspec
from redis.exceptions import RedisError

from fraudline_featurestore.durable import locked
from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.events import Event
from fraudline_featurestore.store.live import (
    CARDS,
    FRAUDS,
    MERCHANTS,
    ConflictError,
    Entry,
    Kind,
    Known,
    LiveStore,
)
from fraudline_featurestore.store.redis.link import LOST, META, Link, translated

_IDS, _JOURNAL = "ids", "journal"
_TABLES = (META, CARDS, FRAUDS, _IDS, MERCHANTS, _JOURNAL, "turn")
"""In the order that `commit.lua` knows them."""
_UNREAD = b"?"
_SEQ, _ENTRY = struct.Struct("<q"), struct.Struct("<qBq")
_ENTRIES_A_CALL = 256
_CONFLICTS_TO_INSIST = 2
_LEASE_SECONDS = 60

_Key = int | str
_encode = msgspec.msgpack.Encoder().encode


class RedisLive(LiveStore):
    def __init__(self, link: Link) -> None:
        self._link, self._writer = link, secrets.token_hex(8)
        self._keys = [link.key(table) for table in _TABLES]
        self._commit = link.client.register_script((files(__package__) / "commit.lua").read_text())
        self._journal_lock = link.workspace.state / "journal.lock"
        self._conflicts = 0
        self._horizon: int | None = None
        self._reset(is_open=False)

    def close(self) -> None:
        """Connections belong to the process's pool."""

    @contextmanager
    def writing(self, *, keep: bool = True) -> Iterator[None]:
        self._reset(is_open=True)
        try:
            yield
            if keep and any(self._written.values()):
                self._send()
        finally:
            self._reset(is_open=False)

    @contextmanager
    def reading(self) -> Iterator[None]:
        with locked(self._journal_lock, shared=True):
            self._horizon = self.last_seq()
            try:
                yield
            finally:
                self._horizon = None

    def prefetch(self, events: Sequence[Event]) -> None:
        merchants = [event.merchant for event in events]
        ids, cards = [e.transaction_id for e in events], [event.card for event in events]
        self._fetch({_IDS: ids, CARDS: cards, MERCHANTS: merchants, FRAUDS: merchants})

    def values(self, table: str, keys: Sequence[_Key]) -> list[bytes]:
        read, written = self._read[table], self._written[table]
        self._fetch({table: [key for key in keys if key not in read and key not in written]})
        found = [written[key] if key in written else read[key] for key in keys]
        if not self._is_open:
            read.clear()
        return found

    def put_values(self, table: str, keys: Sequence[_Key], values: Sequence[bytes]) -> None:
        self._written[table].update(zip(keys, values, strict=True))

    def known(self, ids: Iterable[str]) -> list[Known | None]:
        return [
            Known(*_SEQ.unpack_from(v), *msgspec.msgpack.decode(v[_SEQ.size :])) if v else None
            for v in self.values(_IDS, list(ids))
        ]

    def add_ids(self, rows: Iterable[tuple[str, int, int, int, int, float]]) -> None:
        for id_, seq, *rest in rows:
            self._read[_IDS][id_] = b""
            self._written[_IDS][id_] = _SEQ.pack(seq) + _encode([*rest, None])

    def put_reports(self, reports: Mapping[str, bytes]) -> None:
        for (id_, packed), known in zip(reports.items(), self.known(reports), strict=True):
            assert known
            self._written[_IDS][id_] = _SEQ.pack(known.seq) + _encode([*known[1:-1], packed])

    def drained_seq(self) -> int:
        return int(self._link.note("drained") or 0)

    def last_seq(self) -> int:
        if self._is_open:
            # Not asked for: the script moves all new numbers behind what is there by then.
            self._numbered = True
            return self._appended
        if self._horizon is not None:
            return self._horizon
        return self._committed_seq()

    def append(self, entries: Sequence[Entry]) -> None:
        for seq, kind, committed, payload in entries:
            self._written[_JOURNAL][seq] = _ENTRY.pack(seq, kind, committed) + payload
            self._appended = seq

    def decision(self, seq: int) -> bytes | None:
        return next((e.payload for e in self._range(seq, seq, 1) if e.kind == Kind.DECISION), None)

    def entries(self, after: int) -> Iterator[Entry]:
        last = self.last_seq()
        while some := self._range(after + 1, last, _ENTRIES_A_CALL):
            yield from some
            after = some[-1].seq

    def mark_drained(self, seq: int, spent: Iterable[int]) -> None:
        self._written[_JOURNAL].update(dict.fromkeys(spent, b""))
        self._written[META]["drained"] = b"%d" % seq

    def expire(self, before: int, most: int) -> int:
        old = [e.seq for e in self._range(0, self.drained_seq(), most) if e.committed < before]
        self._written[_JOURNAL].update(dict.fromkeys(old, b""))
        return len(old)

    def forget(self, transactions: Mapping[str, Known]) -> None:
        self.mark_rewritten()
        for id_, known in transactions.items():
            self._written[_IDS][id_] = self._written[_JOURNAL][known.seq] = b""

    def mark_rewritten(self) -> None:
        self._written[META]["rewritten"] = b"%d" % self._committed_seq()

    def rewritten_seq(self) -> int:
        return int(self._link.note("rewritten") or 0)

    def some_decisions(self, most: int) -> list[bytes]:
        drawn = map(_entry, self._link.call("ZRANDMEMBER", self._link.key(_JOURNAL), most))
        return [entry.payload for entry in drawn if entry.kind == Kind.DECISION]

    def some_frauds(self, merchants: int) -> list[bytes]:
        _, found = self._link.call("HSCAN", self._link.key(FRAUDS), 0, "COUNT", merchants)
        return list(found.values())

    def scrub_log(self) -> None:
        self._link.rewrite_log()

    def prepare_to_serve(self) -> None:
        self._link.require_durable()

    def checkpoint(self) -> None:
        """Redis keeps its own log short."""

    @contextmanager
    def lease(self, job: str) -> Iterator[bool]:
        lease = self._link.client.lock(self._link.key(f"lease:{job}"), _LEASE_SECONDS)
        with translated():
            granted = lease.acquire(blocking=False)
        try:
            yield granted
        finally:
            with suppress(RedisError):  # It was not ours, or runs out by itself.
                lease.release()

    def _reset(self, *, is_open: bool) -> None:
        self._is_open, self._numbered, self._appended = is_open, False, 0
        self._read: defaultdict[str, dict[_Key, bytes]] = defaultdict(dict)
        self._written: defaultdict[str, dict[_Key, bytes]] = defaultdict(dict)

    def _fetch(self, wanted: Mapping[str, Sequence[_Key]]) -> None:
        if wanted := {table: keys for table, keys in wanted.items() if keys}:
            found = self._link.calls([("HMGET", self._link.key(t), *k) for t, k in wanted.items()])
            for (table, keys), values in zip(wanted.items(), found, strict=True):
                self._read[table].update(zip(keys, (v or b"" for v in values), strict=True))

    def _committed_seq(self) -> int:
        found = self._link.call("HMGET", self._link.key(META), "last", "drained")
        return max(int(seq or 0) for seq in found)

    def _range(self, first: int, last: int, most: int) -> list[Entry]:
        journal = self._link.key(_JOURNAL)
        return list(
            map(_entry, self._link.call("ZRANGEBYSCORE", journal, first, last, "LIMIT", 0, most))
        )

    def _send(self) -> None:
        insists = int(self._conflicts >= _CONFLICTS_TO_INSIST)
        arguments: list[object] = [self._link.stamp, self._writer, insists, "0" * self._numbered]
        for table, written in self._written.items():
            number, read = _TABLES.index(table) + 1, self._read[table]
            for key, value in written.items():
                arguments += number, key, read.get(key, _UNREAD), value
        removes_entries = not all(self._written[_JOURNAL].values())
        with locked(self._journal_lock) if removes_entries else nullcontext(), translated():
            while (outcome := self._commit(self._keys, arguments)) == b"wait":
                sleep(0.001)
        if outcome == b"lost":
            raise WorkspaceError(LOST)
        self._conflicts = self._conflicts + 1 if outcome == b"conflict" else 0
        if self._conflicts:
            raise ConflictError


def _entry(packed: bytes) -> Entry:
    return Entry._make([*_ENTRY.unpack_from(packed), packed[_ENTRY.size :]])
