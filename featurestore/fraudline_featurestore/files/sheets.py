"""Reads one sheet of a workbook as text."""

import re
from collections.abc import Iterator
from itertools import batched, islice
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.cells import THREE_DECIMALS
from fraudline_featurestore.files.headers import listed, shown
from fraudline_featurestore.files.tables import (
    HEAD_ROWS,
    Batches,
    Source,
    header_row,
    text_columns,
)

_BATCH_ROWS = 8192
_EXACT_BELOW = 1e15
"""A spreadsheet keeps 15 digits of a number."""
_THREE_DECIMALS = re.compile(THREE_DECIMALS)


def sheet_source(path: Path, sheet: str | None) -> Source:
    head = list(islice(_rows(path, sheet), HEAD_ROWS))
    at = header_row(path, head)
    columns = text_columns(head[at])

    def batches() -> Batches:
        rows = islice(_rows(path, sheet), at + 1, None)
        for batch in batched(rows, _BATCH_ROWS, strict=False):
            cells = [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
            yield pa.RecordBatch.from_arrays(cells, schema=columns)

    return Source(path, columns, batches)


def _rows(path: Path, sheet: str | None) -> Iterator[list[str]]:
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            chosen = _choose(path, workbook, sheet)
    except CalamineError as error:
        raise InvalidInputError(f"{path} cannot be read as a workbook: {error}") from None
    if chosen.height:
        yield from ([_text(cell) for cell in row] for row in chosen.iter_rows())


def _choose(path: Path, workbook: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    names = workbook.sheet_names
    if wanted is not None:
        if wanted not in names:
            raise InvalidInputError(f"{path} has no sheet {shown(wanted)}, only {listed(names)}.")
        return workbook.get_sheet_by_name(wanted, load_merged_cells=False)
    visible = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [
        workbook.get_sheet_by_name(name, load_merged_cells=False) for name in visible or names
    ]
    # A sheet of notes is one column wide.
    tables = [s for s in sheets if s.width > 1] or [s for s in sheets if s.height]
    if len(tables) > 1:
        raise InvalidInputError(
            f"{path} has several sheets: {listed(s.name for s in tables)}. Name one with --sheet."
        )
    return (tables or sheets)[0]


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return str(cell)
    if abs(cell) >= _EXACT_BELOW:
        return f"{cell:.16e}"
    return str(int(cell)) if cell % 1 == 0 else _THREE_DECIMALS.sub(r"\g<1>0", repr(cell))
