"""Reads CSV and its kin as text, keeping each malformed line in its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.cells import BATCH_ROWS, NO_TEXT
from fraudline_featurestore.files.headers import FAULT
from fraudline_featurestore.files.piping import piped, text_chunks
from fraudline_featurestore.files.tables import (
    HEAD_ROWS,
    Batches,
    Source,
    header_row,
    text_columns,
)
from fraudline_featurestore.sql import literal, one_row

# No cell equals `nullstr`, so a null is a cell that the line does not have.
_LENIENT = """header = false, quote = '"', escape = '"', comment = '', strict_mode = false,
    null_padding = true, parallel = false, nullstr = chr(1)"""
_SPARE_CELLS = 8


@dataclass(frozen=True)
class _Shape:
    delimiter: str
    rows_above: int
    """The header included."""
    headers: Sequence[str]
    most_cells: int
    """More than the headers where lines end in a delimiter."""


def delimited_source(path: Path, encoding: str | None) -> Source:
    shape = _shape(path, encoding)
    columns = text_columns([*shape.headers, FAULT])

    def batches() -> Batches:
        above = shape.rows_above
        with piped(path, text_chunks(path, encoding)) as (db, pipe):
            for batch in db.execute(_query(pipe, shape)).to_arrow_reader(BATCH_ROWS // 2):
                rows = _with_faults(batch.slice(min(above, batch.num_rows)))
                yield pa.RecordBatch.from_arrays(rows, schema=columns)
                above = 0

    return Source(path, columns, batches)


def _shape(path: Path, encoding: str | None) -> _Shape:
    lines = next(text_chunks(path, encoding)).removeprefix("\ufeff").split("\n", HEAD_ROWS)
    head = "\n".join(lines[:HEAD_ROWS]) + "\n"
    if not head.strip():
        raise InvalidInputError(f"{path} is empty.")
    with piped(path, [head]) as (db, pipe):
        sniffed = f"sniff_csv({pipe}, {_LENIENT}, all_varchar = true, ignore_errors = true)"
        (delimiter,) = one_row(db, f"SELECT Delimiter FROM {sniffed}")
    widest = max(line.count(delimiter) for line in lines[:HEAD_ROWS]) + 1
    with piped(path, [head]) as (db, pipe):
        padded = db.execute(f"FROM {_scan(pipe, delimiter, widest + _SPARE_CELLS)}").fetchall()
    rows = [list(takewhile(lambda cell: cell is not None, row)) for row in padded]
    at = header_row(path, rows)
    usual = median_low([len(row) for row in rows[at + 1 :]] or [0])
    if "\0" in "".join(rows[at]):
        raise InvalidInputError(f"{path} is not text, or needs --encoding (such as utf-16-le).")
    return _Shape(delimiter, at + 1, rows[at], max(usual, len(rows[at])))


def _scan(pipe: str, delimiter: str, width: int) -> str:
    columns = {f"c{n}": "VARCHAR" for n in range(width)}
    return f"""read_csv({pipe}, {_LENIENT}, auto_detect = false, delim = {literal(delimiter)},
        columns = {columns})"""


def _query(pipe: str, shape: _Shape) -> str:
    """The cells under the headers, the row's fault, and how many lines the fault covers."""
    cells = [f"c{n}" for n in range(shape.most_cells + _SPARE_CELLS)]
    width = len(shape.headers)
    named = max(n for n, header in enumerate(shape.headers) if header.strip())
    breaks = "len(string_split(text, chr(10))) - 1"
    delimiters = f"len(string_split(text, {literal(shape.delimiter)})) - 1"
    # An open quote takes the lines after it, delimiters and all, into one cell.
    return f"""SELECT {", ".join(cells[:width])},
            CASE WHEN NOT (short OR long OR broken) THEN NULL
                WHEN trim(text) = '' THEN NULL
                WHEN broken THEN 'a quote on this line or an earlier one is not closed'
                ELSE 'the line has ' || if(short, 'fewer', 'more') || ' cells than the header'
            END,
            if(broken, len(string_split(rtrim(text, chr(10)), chr(10))), 1)
        FROM (SELECT *, CASE WHEN NOT contains(text, chr(10)) THEN false
                ELSE short OR long OR {delimiters} >= ({breaks}) * {named} END AS broken
            FROM (SELECT *, concat({", ".join(cells)}) AS text, c{named} IS NULL AS short,
                    c{shape.most_cells} IS NOT NULL
                        OR trim(concat({", ".join(cells[width:])})) != '' AS long
                FROM {_scan(pipe, shape.delimiter, len(cells))}))"""


def _with_faults(batch: pa.RecordBatch) -> list[pa.Array]:
    """Empties malformed rows, in which a card number may be under any header."""
    *cells, fault, lines = batch.columns
    if fault.null_count == len(fault):
        return [*cells, fault]
    cells = [pc.if_else(pc.is_null(fault), column, NO_TEXT) for column in cells]
    rows = np.repeat(np.arange(batch.num_rows), lines.to_numpy())
    return [column.take(rows) for column in (*cells, fault)]
