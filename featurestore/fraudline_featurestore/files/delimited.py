"""Reads CSV and its kin as text, keeping each malformed line in its place."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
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
from fraudline_featurestore.sql import literal

_SPARE_CELLS = 8
_END = "\x03end\x03"
"""A line sent after the file's last. After an open quote, DuckDB may stop without a word."""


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
        above, rows, ended = shape.rows_above, 0, False
        with piped(path, chain(text_chunks(path, encoding), [f"\n{_END}\n"])) as (db, pipe):
            for batch in db.execute(_query(pipe, shape)).to_arrow_reader(BATCH_ROWS // 2):
                *cells, fault, lines, last = batch.slice(min(above, batch.num_rows)).columns
                ended = bool(pc.any(last).as_py())
                cells = _with_faults(cells, fault, lines)
                yield pa.RecordBatch.from_arrays(cells, schema=columns)
                above, rows = 0, rows + len(cells[0])
        if not ended:
            raise InvalidInputError(f"Row {rows + 1} of {path} opens a quote that is never closed.")

    return Source(path, columns, batches)


def _shape(path: Path, encoding: str | None) -> _Shape:
    lines = next(text_chunks(path, encoding)).removeprefix("\ufeff").split("\n", HEAD_ROWS)
    head = "\n".join(lines[:HEAD_ROWS]) + "\n"
    if not head.strip():
        raise InvalidInputError(f"{path} is empty.")
    delimiter = _delimiter(head)
    widest = max(line.count(delimiter) for line in lines[:HEAD_ROWS]) + 1
    with piped(path, [head]) as (db, pipe):
        padded = db.execute(f"FROM {_scan(pipe, delimiter, widest + _SPARE_CELLS)}").fetchall()
    rows = [list(takewhile(lambda cell: cell is not None, row)) for row in padded]
    at = header_row(path, rows)
    usual = median_low([len(row) for row in rows[at + 1 :]] or [0])
    if "\0" in "".join(rows[at]):
        raise InvalidInputError(f"{path} is not text, or needs --encoding (such as utf-16-le).")
    return _Shape(delimiter, at + 1, rows[at], max(usual, len(rows[at])))


def _delimiter(head: str) -> str:
    """The one that splits most lines into equally many cells.

    DuckDB's sniffer prefers the most cells, so decimal commas beat the semicolons between them.
    """
    lines = re.sub(r'"[^"\n]*"', "", head).split("\n")

    def agreement(delimiter: str) -> int:
        widths = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return max(widths.values(), default=0)

    return max("\t|;,", key=agreement)


def _scan(pipe: str, delimiter: str, width: int) -> str:
    columns = {f"c{n}": "VARCHAR" for n in range(width)}
    # No cell equals `nullstr`, so a null is a cell that the line does not have.
    return f"""read_csv({pipe}, auto_detect = false, header = false, columns = {columns},
        delim = {literal(delimiter)}, quote = '"', escape = '"', strict_mode = false,
        null_padding = true, parallel = false, nullstr = chr(1))"""


def _query(pipe: str, shape: _Shape) -> str:
    """The cells, the row's fault, how many lines it stands for, and whether it holds `_END`."""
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
            if(broken, len(regexp_extract_all(text, '.+')), 1) - last::INT, last
        FROM (SELECT *, contains(text, '{_END}') AS last,
            CASE WHEN NOT contains(text, chr(10)) THEN false WHEN last THEN true
                ELSE short OR long OR {delimiters} >= ({breaks}) * {named} END AS broken
            FROM (SELECT *, concat({", ".join(cells)}) AS text, c{named} IS NULL AS short,
                    c{shape.most_cells} IS NOT NULL
                        OR trim(concat({", ".join(cells[width:])})) != '' AS long
                FROM {_scan(pipe, shape.delimiter, len(cells))}))"""


def _with_faults(cells: list[pa.Array], fault: pa.Array, lines: pa.Array) -> list[pa.Array]:
    """Empties malformed rows, in which a card number may be under any header."""
    if fault.null_count == len(fault) and pc.sum(lines).as_py() == len(lines):
        return [*cells, fault]
    cells = [pc.if_else(pc.is_null(fault), column, NO_TEXT) for column in cells]
    rows = np.repeat(np.arange(len(fault)), lines.to_numpy())
    return [column.take(rows) for column in (*cells, fault)]
