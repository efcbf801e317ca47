"""`live.db`: the live views, the index of transaction ids, and the journal of commits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from random import sample

from fraudline_featurestore.events import Event
from fraudline_featurestore.store.live import (
    CARDS,
    FRAUDS,
    MERCHANTS,
    Entry,
    Kind,
    Known,
    LiveStore,
)
from fraudline_featurestore.store.sqlite.file import SharedFile, keyed

_TABLES = (
    *map(keyed, (CARDS, MERCHANTS, FRAUDS)),
    "ids (id TEXT PRIMARY KEY, seq INTEGER, card INTEGER, merchant INTEGER, time INTEGER,"
    " amount REAL, reports BLOB) WITHOUT ROWID",
    "journal (seq INTEGER PRIMARY KEY, kind INTEGER, committed INTEGER, payload BLOB)",
    "drained (seq INTEGER)",
    "rewritten (seq INTEGER PRIMARY KEY)",
)


class SqliteLive(SharedFile, LiveStore):
    def __init__(self, path: Path) -> None:
        super().__init__(path, _TABLES)

    def prefetch(self, events: Sequence[Event]) -> None:
        """A read costs no round trip."""

    def lease(self, job: str) -> AbstractContextManager[bool]:
        return nullcontext(True)

    def known(self, ids: Iterable[str]) -> list[Known | None]:
        query = "SELECT seq, card, merchant, time, amount, reports FROM ids WHERE id = ?"
        run = self._run
        return [Known(*row) if (row := run(query, (id_,)).fetchone()) else None for id_ in ids]

    def add_ids(self, rows: Iterable[tuple[str, int, int, int, int, float]]) -> None:
        self._db.executemany("INSERT INTO ids VALUES (?, ?, ?, ?, ?, ?, NULL)", rows)

    def put_reports(self, reports: Mapping[str, bytes]) -> None:
        self._db.executemany("UPDATE ids SET reports = ?2 WHERE id = ?1", reports.items())

    def drained_seq(self) -> int:
        return int(self._run("SELECT coalesce(max(seq), 0) FROM drained").fetchone()[0])

    def last_seq(self) -> int:
        query = "SELECT (SELECT max(seq) FROM journal), (SELECT max(seq) FROM drained)"
        journalled, drained = self._run(query).fetchone()
        return max(journalled or 0, drained or 0)

    def append(self, entries: Sequence[Entry]) -> None:
        self._db.executemany("INSERT INTO journal VALUES (?, ?, ?, ?)", entries)

    def decision(self, seq: int) -> bytes | None:
        query = "SELECT payload FROM journal WHERE seq = ? AND kind = ?"
        row = self._run(query, (seq, Kind.DECISION)).fetchone()
        return row[0] if row else None

    def entries(self, after: int) -> Iterator[Entry]:
        return map(Entry._make, self._db.execute("SELECT * FROM journal WHERE seq > ?", (after,)))

    def mark_drained(self, seq: int, spent: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM journal WHERE seq = ?", zip(spent))
        self._run("DELETE FROM drained")
        self._run("INSERT INTO drained VALUES (?)", (seq,))

    def expire(self, before: int, most: int) -> int:
        return self._run(
            "DELETE FROM journal WHERE committed < ? AND seq IN"
            " (SELECT seq FROM journal WHERE seq <= ? ORDER BY seq LIMIT ?)",
            (before, self.drained_seq(), most),
        ).rowcount

    def forget(self, transactions: Mapping[str, Known]) -> None:
        self.mark_rewritten()
        self._db.executemany("DELETE FROM ids WHERE id = ?", zip(transactions))
        seqs = [(known.seq,) for known in transactions.values()]
        self._db.executemany("DELETE FROM journal WHERE seq = ?", seqs)

    def mark_rewritten(self) -> None:
        self._run("REPLACE INTO rewritten VALUES (?)", (self.last_seq(),))

    def rewritten_seq(self) -> int:
        return int(self._run("SELECT coalesce(max(seq), 0) FROM rewritten").fetchone()[0])

    def some_decisions(self, most: int) -> list[bytes]:
        first = self._run("SELECT min(seq) FROM journal").fetchone()[0] or 0
        seqs = range(first, self.last_seq() + 1)
        return list(filter(None, map(self.decision, sample(seqs, min(most, len(seqs))))))

    def some_frauds(self, merchants: int) -> list[bytes]:
        """Keys are hashes, so the first merchants are a fair sample."""
        return [value for (value,) in self._run(f"SELECT value FROM {FRAUDS} LIMIT {merchants}")]

    def prepare_to_serve(self) -> None:
        self._run("PRAGMA wal_autocheckpoint = 0")

    def checkpoint(self) -> None:
        """Copies the log into the file, holding up writers for the last few pages only.

        The log restarts only if a writer finds all of it copied, which steady traffic prevents.
        """
        for _ in range(3):
            self._run("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        with self._writer:
            self._run("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
