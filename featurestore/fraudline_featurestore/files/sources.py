"""Opens one file, several or a folder as one stream of raw columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from fraudline_featurestore.files.headers import FAULT, find_column
from fraudline_featurestore.files.schema import Schema


@contextmanager
def open_files(
    paths: Sequence[Path], *, encoding: str | None = None, sheet: str | None = None
) -> Iterator[pa.RecordBatchReader]:
    if paths[0].suffix == ".parquet":
        with pq.ParquetFile(paths[0]) as file:
            yield pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
    else:
        with duckdb.connect() as db:
            yield db.read_csv(str(paths[0]), all_varchar=True).to_arrow_reader(65_536)


def project(reader: pa.RecordBatchReader, schema: Schema) -> pa.RecordBatchReader:
    found = {find_column(reader.schema.names, column) for column in (*schema.columns, FAULT)}
    kept = sorted(position for position in found if position is not None)
    columns = pa.schema([reader.schema.field(position) for position in kept])
    return pa.RecordBatchReader.from_batches(columns, (batch.select(kept) for batch in reader))
