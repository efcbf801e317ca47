"""`live.db`: the live views, the index of transaction ids, and the journal of commits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from random import sample
from typing import NamedTuple

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.store.sqlite import SharedFile, keyed
from fraudline_featurestore.workspace import Workspace

CARDS, MERCHANTS, FRAUDS = "cards", "merchants", "frauds"

_TABLES = (
    *map(keyed, (CARDS, MERCHANTS, FRAUDS)),
    "ids (id TEXT PRIMARY KEY, seq INTEGER, card INTEGER, merchant INTEGER, time INTEGER,"
    " amount REAL, reports BLOB) WITHOUT ROWID",
    "journal (seq INTEGER PRIMARY KEY, kind INTEGER, committed INTEGER, payload BLOB)",
    "drained (seq INTEGER)",
    "rewritten (seq INTEGER PRIMARY KEY)",
)


class Kind(IntEnum):
    DECISION = 1
    TRANSACTIONS = 2
    LABELS = 3


class Entry(NamedTuple):
    """A journal entry. One with several rows bears the sequence number of its last."""

    seq: int
    kind: int
    committed: int
    payload: bytes


class Known(NamedTuple):
    """What stays at hand of every transaction, so that it counts once and can be labelled."""

    seq: int
    card: int
    merchant: int
    time: int
    amount: float
    reports: bytes | None


class LiveStore(SharedFile):
    def __init__(self, workspace: Workspace, draft: Path | None = None) -> None:
        path = draft or workspace.state / "live.db"
        if (
            not draft
            and not path.exists()
            and any(workspace.history.glob("transactions/*.parquet"))
        ):
            raise WorkspaceError(f"{path} is missing. Restore it, or run `fraudline rebuild`.")
        super().__init__(path, _TABLES)

    def known(self, ids: Iterable[str]) -> list[Known | None]:
        query = "SELECT seq, card, merchant, time, amount, reports FROM ids WHERE id = ?"
        run = self._run
        return [Known(*row) if (row := run(query, (id_,)).fetchone()) else None for id_ in ids]

    def add_ids(self, rows: Iterable[tuple[str, int, int, int, int, float]]) -> None:
        """Each is an id, then the fields of `Known` but its reports."""
        self._db.executemany("INSERT INTO ids VALUES (?, ?, ?, ?, ?, ?, NULL)", rows)

    def put_reports(self, rows: Iterable[tuple[bytes, str]]) -> None:
        self._db.executemany("UPDATE ids SET reports = ? WHERE id = ?", rows)

    def drained_seq(self) -> int:
        """Everything up to here is in Parquet history."""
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
        """Also deletes the `spent` entries. Decisions stay, to answer retries."""
        self._db.executemany("DELETE FROM journal WHERE seq = ?", zip(spent))
        self._run("DELETE FROM drained")
        self._run("INSERT INTO drained VALUES (?)", (seq,))

    def expire(self, before: int, most: int) -> int:
        """Deletes up to `most` of the oldest drained entries that were committed before then."""
        return self._run(
            "DELETE FROM journal WHERE committed < ? AND seq IN"
            " (SELECT seq FROM journal WHERE seq <= ? ORDER BY seq LIMIT ?)",
            (before, self.drained_seq(), most),
        ).rowcount

    def forget(self, transactions: Mapping[str, Known]) -> None:
        """Deletes their ids and answers, which must have been drained."""
        self.mark_rewritten()
        self._db.executemany("DELETE FROM ids WHERE id = ?", zip(transactions))
        seqs = [(known.seq,) for known in transactions.values()]
        self._db.executemany("DELETE FROM journal WHERE seq = ?", seqs)

    def mark_rewritten(self) -> None:
        self._run("REPLACE INTO rewritten VALUES (?)", (self.last_seq(),))

    def rewritten_seq(self) -> int:
        """Decisions up to here may have seen transactions that history no longer holds."""
        return int(self._run("SELECT coalesce(max(seq), 0) FROM rewritten").fetchone()[0])

    def some_decisions(self, most: int) -> list[bytes]:
        """Drawn evenly from the retry window, at a cost that does not grow with it."""
        first = self._run("SELECT min(seq) FROM journal").fetchone()[0] or 0
        seqs = range(first, self.last_seq() + 1)
        return list(filter(None, map(self.decision, sample(seqs, min(most, len(seqs))))))

    def some_frauds(self, merchants: int) -> list[bytes]:
        """Keys are hashes, so the first merchants are a fair sample."""
        return [value for (value,) in self._run(f"SELECT value FROM {FRAUDS} LIMIT {merchants}")]

    def leave_checkpoints_to_others(self) -> None:
        """For the connection that callers wait on. Another must then call `checkpoint`."""
        self._run("PRAGMA wal_autocheckpoint = 0")

    def checkpoint(self) -> None:
        """Copies the log into the file, holding up writers for the last few pages only.

        The log restarts only if a writer finds all of it copied, which steady traffic prevents.
        """
        for _ in range(3):
            self._run("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        with self._writer:
            self._run("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
