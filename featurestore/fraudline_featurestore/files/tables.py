"""A file as a table: what the readers of all formats share."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high

import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError

HEAD_ROWS = 100
"""The header is looked for among this many rows."""

Batches = Generator[pa.RecordBatch]


@dataclass(frozen=True)
class Source:
    """One file. It is only open while its batches are read."""

    path: Path
    columns: pa.Schema
    batches: Callable[[], Batches]


def text_columns(names: Sequence[str]) -> pa.Schema:
    return pa.schema([pa.field(name.strip(), pa.string()) for name in names])


def header_row(path: Path, head: Sequence[Sequence[str]]) -> int:
    """The first row about as full as the table's, which passes over titles and notes."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    counts = [count for count in filled if count]
    if not counts:
        raise InvalidInputError(f"{path} is empty.")
    usual = median_high(counts[len(counts) // 2 :])
    # An index column has no name.
    named = [n and n + (not row[0].strip()) for n, row in zip(filled, head, strict=True)]
    return next(at for at, count in enumerate(named) if count >= 0.75 * usual)
