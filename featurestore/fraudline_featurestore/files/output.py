"""Writes scores to a file that appears whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from fraudline_featurestore.durable import replacing
from fraudline_featurestore.errors import InvalidInputError, StorageError
from fraudline_featurestore.files.cells import gathered, is_text

Batches = Iterable[pa.RecordBatch]


def check_output(path: Path) -> None:
    """Refuses a path that `write_scores` could not write, before the work is done."""
    if path.suffix.lower() not in _WRITERS:
        raise InvalidInputError(f"The name of {path} must end in one of {', '.join(_WRITERS)}.")
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InvalidInputError(f"The folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InvalidInputError(f"The folder {path.parent} is not writable.")


def write_scores(batches: Batches, path: Path) -> int:
    """Writes at least one batch in the format of the suffix, and returns the number of rows."""
    check_output(path)
    rest = iter(batches)
    first = next(rest)
    rows = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        for batch in gathered(chain([first], rest)):
            rows += batch.num_rows
            yield batch

    try:
        with replacing(path) as draft:
            _WRITERS[path.suffix.lower()](counted(), first.schema, draft)
    except OSError as error:
        raise StorageError(f"{path} could not be written: {error.strerror or error}") from error
    return rows


def _write_parquet(batches: Batches, columns: pa.Schema, path: Path) -> None:
    with path.open("wb") as file, pq.ParquetWriter(file, columns, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_lines(batches: Batches, _: pa.Schema, path: Path) -> None:
    encoder = msgspec.json.Encoder()
    with path.open("wb") as file:
        for batch in batches:
            file.write(encoder.encode_lines(batch.to_pylist()))


def _delimited_writer(delimiter: str) -> Callable[[Batches, pa.Schema, Path], None]:
    def write(batches: Batches, columns: pa.Schema, path: Path) -> None:
        options = pyarrow.csv.WriteOptions(delimiter=delimiter, include_header=False)
        with path.open("wb") as file:
            file.write(f"{delimiter.join(columns.names)}\n".encode())
            for batch in batches:
                cells = [_inert(c) if is_text(c.type) else c for c in batch.columns]
                pyarrow.csv.write_csv(pa.record_batch(cells, names=columns.names), file, options)

    return write


def _inert(text: pa.Array) -> pa.Array:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    text = text.cast(pa.string())
    escaped = pc.replace_substring_regex(text, r"^(\s*[-=+@]|[\t\r\n])", r"'\1")
    # A negative integer is no formula, and ids such as TabFormer's must still join.
    return pc.if_else(pc.match_substring_regex(text, r"^-\d+$"), text, escaped)


_WRITERS: dict[str, Callable[[Batches, pa.Schema, Path], None]] = {
    ".parquet": _write_parquet,
    ".csv": _delimited_writer(","),
    ".tsv": _delimited_writer("\t"),
    ".jsonl": _write_lines,
}
