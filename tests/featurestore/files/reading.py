"""Stages a file or a table the way the commands do, and returns what a test looks at."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fraudline_featurestore.files.layouts import choose_schema
from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.files.staging import Staged, stage_transactions
from fraudline_featurestore.keys import Hasher
from fraudline_featurestore.sql import scratch_database

HASHER = Hasher(b"test")
CARD = "4111111111111111"


@dataclass(frozen=True)
class Result:
    staged: Staged
    table: pa.Table

    def __getitem__(self, column):
        return self.table[column].to_pylist()


def stage(source, given=None, zone="UTC", **options):
    """`source` is a path, a list of paths, or anything that gives an Arrow stream."""
    if isinstance(source, Path | list):
        with open_files([source] if isinstance(source, Path) else source, **options) as reader:
            return stage(reader, given, zone)
    is_reader = isinstance(source, pa.RecordBatchReader)
    reader = source if is_reader else pa.RecordBatchReader.from_stream(source)
    with scratch_database() as db:
        schema = choose_schema(reader.schema.names, given)
        staged = stage_transactions(db, reader, schema, HASHER, zone)
        return Result(staged, db.execute("FROM rows").to_arrow_table())


def stage_columns(given=None, zone="UTC", **columns):
    """Canonical columns, with a good time and amount unless they are given."""
    rows = len(next(iter(columns.values())))
    usual = {"event_time": ["2024-01-31 10:00:00"] * rows, "amount": ["1.5"] * rows}
    return stage(pa.table(usual | columns), given, zone)


def canonical(settings):
    return f'layout = "canonical"\n{settings}'


def saved(folder, text, name="rows.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path
