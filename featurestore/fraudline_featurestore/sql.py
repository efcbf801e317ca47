"""DuckDB in bounded memory, and quoting that keeps users' text as text in it."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb

Database = duckdb.DuckDBPyConnection


@contextmanager
def scratch_database(parent: Path | None = None, memory: str = "1GB") -> Iterator[Database]:
    """A throwaway database that spills into a private folder under `parent`."""
    with tempfile.TemporaryDirectory(prefix="duckdb-", dir=parent) as spill:
        config: dict[str, Any] = {
            "memory_limit": memory,
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
        }
        with closing(duckdb.connect(config=config)) as db:
            db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield db


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def one_row(db: Database, query: str, *parameters: object) -> tuple[Any, ...]:
    (row,) = db.execute(query, parameters).fetchall()
    return row
