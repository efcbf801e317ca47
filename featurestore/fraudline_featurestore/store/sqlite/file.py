"""An SQLite file that several processes share, with tables of packed values by key."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

from fraudline_featurestore.durable import FileLock
from fraudline_featurestore.errors import StorageError
from fraudline_featurestore.store.tables import Tables
from fraudline_featurestore.workspace import FORMAT, check_format

_KEYS_A_QUERY = 512


class SharedFile(Tables):
    """One connection, for one thread at a time."""

    def __init__(self, path: Path, tables: Sequence[str]) -> None:
        self._path = path
        # SQLite's own waiting is a poll with growing sleeps; a file lock wakes the waiter at once.
        self._writer = FileLock(path.with_suffix(".lock"))
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self._run = self._db.cursor().execute
        if not self._version():
            self._create(tables)
        check_format(path, self._version())
        self._run("PRAGMA synchronous = FULL")
        self._run("PRAGMA secure_delete = ON")
        self._run("PRAGMA cache_size = -200000")
        self._run("PRAGMA journal_size_limit = 67108864")

    def close(self) -> None:
        self._db.close()
        self._writer.close()

    @contextmanager
    def writing(self, *, keep: bool = True) -> Iterator[None]:
        with self._writer:
            try:
                self._run("BEGIN IMMEDIATE")
                yield
                self._run("COMMIT" if keep else "ROLLBACK")
            except sqlite3.OperationalError as error:
                raise StorageError(f"Cannot write {self._path.name}: {error}.") from error
            finally:
                if self._db.in_transaction:
                    self._run("ROLLBACK")

    @contextmanager
    def reading(self) -> Iterator[None]:
        self._run("BEGIN")
        try:
            yield
        finally:
            self._run("COMMIT")

    def values(self, table: str, keys: Sequence[int]) -> list[bytes]:
        found = dict(self._rows(f"SELECT key, value FROM {table} WHERE key", keys))
        return [found.get(key, b"") for key in keys]

    def put_values(self, table: str, keys: Sequence[int], values: Sequence[bytes]) -> None:
        self._db.executemany(
            f"INSERT INTO {table} VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
            zip(keys, values, strict=True),
        )
        if not all(values):
            emptied = [(key,) for key, value in zip(keys, values, strict=True) if not value]
            self._db.executemany(f"DELETE FROM {table} WHERE key = ?", emptied)

    def clear(self, table: str) -> None:
        self._run(f"DELETE FROM {table}")

    def scrub_log(self) -> None:
        with self._writer:
            self._run("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _rows(self, select: str, keys: Sequence[object]) -> list[Any]:
        """`select` ends with the column that is to be among `keys`."""
        if len(keys) == 1:
            return self._run(f"{select} = ?", keys).fetchall()
        rows = []
        for some in batched(keys, _KEYS_A_QUERY, strict=False):
            # Padded to a power of two, so that few statements have to be compiled.
            some += (None,) * ((1 << (len(some) - 1).bit_length()) - len(some))
            rows += self._run(f"{select} IN (?{',?' * (len(some) - 1)})", some).fetchall()
        return rows

    def _version(self) -> int:
        return int(self._run("PRAGMA user_version").fetchone()[0])

    def _create(self, tables: Sequence[str]) -> None:
        with self._writer:
            self._run("PRAGMA journal_mode = WAL").fetchall()
        with self.writing():
            for table in tables:
                self._run(f"CREATE TABLE IF NOT EXISTS {table}")
            self._run(f"PRAGMA user_version = {FORMAT}")


def keyed(table: str) -> str:
    return f"{table} (key INTEGER PRIMARY KEY, value BLOB NOT NULL)"
