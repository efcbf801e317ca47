"""Reads CSV and its kin as text, keeping each malformed line in its place."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.cells import NO_TEXT
from fraudline_featurestore.files.headers import FAULT
from fraudline_featurestore.files.piping import MAX_ROW, pieces, query_text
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
"""A line sent after each piece. A row that is cut inside a quote takes it in."""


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
        above, rows, open_row = shape.rows_above, 0, ""
        # The empty piece at the end is the last chance of a quote that is still open.
        for piece in chain(pieces(path, encoding), [""]):
            if not (text := open_row + piece):
                break
            table = query_text(path, f"{text}{_END}\n", partial(_query, shape=shape))
            *cells, fault, lines, taken = (column.combine_chunks() for column in table.columns)
            if (unfinished := taken[-1].as_py()) is None:
                raise InvalidInputError(f"{path} has a stray quote after row {rows}.")
            open_row = "\n".join(text.rsplit("\n", unfinished + 1)[-unfinished - 1 :])
            kept = slice(above, len(table) - bool(piece))
            cells = _with_faults([c[kept] for c in cells], fault[kept], lines[kept])
            yield pa.RecordBatch.from_arrays(cells, schema=columns)
            above, rows = max(0, above - len(table) + 1), rows + len(cells[0])
            if len(open_row) > MAX_ROW:
                raise InvalidInputError(
                    f"Row {rows + 1} of {path} opens a quote that is never closed."
                )

    return Source(path, columns, batches)


def _shape(path: Path, encoding: str | None) -> _Shape:
    lines = "".join(islice(pieces(path, encoding), 2)).split("\n", HEAD_ROWS)
    head = "\n".join(lines[:HEAD_ROWS]) + "\n"
    if not head.strip():
        raise InvalidInputError(f"{path} is empty.")
    delimiter = _delimiter(head)
    widest = max(line.count(delimiter) for line in lines[:HEAD_ROWS]) + 1
    width = widest + _SPARE_CELLS
    padded = query_text(path, head, lambda pipe: f"FROM {_scan(pipe, delimiter, width)}")
    rows = [[cell for cell in row.values() if cell is not None] for row in padded.to_pylist()]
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
        null_padding = true, parallel = false, nullstr = chr(1),
        max_line_size = 24000000, buffer_size = 32000000)"""


def _query(pipe: str, shape: _Shape) -> str:
    """The cells, the row's fault, its number of lines, and how many of them precede `_END`."""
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
            if(broken, len(regexp_extract_all(text, '.+')), 1) - last::INT,
            if(last, len(string_split(split_part(text, '{_END}', 1), chr(10))) - 1, NULL)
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
