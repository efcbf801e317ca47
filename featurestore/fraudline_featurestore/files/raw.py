"""The table between a stream and its parsing: cells as written, but for the hashed ids.

How to read `1.234` or `01/02/2024` depends on the rest of the file, so all of it is held first.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.cells import (
    as_id,
    as_text,
    blank_rows,
    empty_batch,
    gathered,
    without_views,
)
from fraudline_featurestore.files.headers import (
    CARD_LIKE,
    FAULT,
    MASK,
    MAX_SHOWN,
    find_column,
    shown,
)
from fraudline_featurestore.sql import Database, literal, name

TABLE = "staging_raw"


@dataclass(frozen=True)
class Cells:
    """A batch without its empty rows."""

    batch: pa.RecordBatch
    positions: Mapping[str, int | None]
    first_row: int

    def read(self, column: str | None, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
        """A column, converted. One that the file lacks is all null."""
        position = None if column is None else self.positions[column]
        if column is None or position is None:
            return pa.nulls(self.batch.num_rows, pa.string())
        cells = self.batch.column(position)
        try:
            return convert(cells)
        except pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError:
            raise InvalidInputError(
                f"{shown(column)} holds {cells.type}, which cannot be read. "
                "Save it as text, numbers or times."
            ) from None

    def ids(self, column: str | None) -> pa.Array:
        return self.read(column, lambda cells: as_id(cells, column or "", self.first_row))


@dataclass(frozen=True)
class Example:
    row: int
    text: str

    def __str__(self) -> str:
        return f"row {self.row + 1} reads {shown(self.text)}"


@dataclass(frozen=True)
class Column:
    """A column of the raw table."""

    db: Database
    header: str
    sql: str
    kind: pa.DataType

    @property
    def is_text(self) -> bool:
        return bool(self.kind == pa.string())

    def first(self, condition: str) -> Example | None:
        query = f'SELECT "row", {self.sql}::VARCHAR FROM {TABLE} WHERE {condition} LIMIT 1'
        found = self.db.execute(query).fetchone()
        return Example(*found) if found else None

    def fault(self, condition: str, cause: str, *, quote: bool = True) -> str:
        """A branch of the CASE that makes a row's error."""
        text = literal(f"{self.header}: {cause}")
        if quote:
            masked = f"regexp_replace({self.sql}::VARCHAR, '{CARD_LIKE}', '{MASK}', 'g')"
            text += f" || ' (' || left({masked}, {MAX_SHOWN}) || ')'"
        return f"WHEN {condition} THEN {text}"


@dataclass(frozen=True)
class Raw:
    db: Database
    kinds: pa.Schema

    def column(self, key: str, header: str | None) -> Column:
        return Column(self.db, header or key, name(key), self.kinds.field(key).type)


@contextmanager
def raw_table(
    db: Database,
    reader: pa.RecordBatchReader,
    columns: Sequence[str],
    convert: Callable[[Cells], dict[str, pa.Array]],
) -> Iterator[Raw]:
    """Holds what `convert` makes of each batch, with `row` and the stream's own `fault`."""
    found = {c: find_column(reader.schema.names, c) for c in (*columns, FAULT)}
    kept = sorted({at for at in found.values() if at is not None})
    positions = {c: None if at is None else kept.index(at) for c, at in found.items()}

    def converted(batch: pa.RecordBatch, first_row: int) -> pa.Table:
        cells = Cells(batch, positions, first_row)
        rows = np.arange(first_row, first_row + batch.num_rows)
        return pa.table({"row": rows, "fault": cells.read(FAULT, as_text), **convert(cells)})

    empty = converted(empty_batch(reader.schema).select(kept), 0)
    db.execute(f"DROP TABLE IF EXISTS {TABLE}")
    db.from_arrow(empty).create(TABLE)
    try:
        rows = 0
        for batch in gathered(map(without_views, reader)):
            blank = blank_rows(batch.columns, batch.num_rows)
            batch = batch.select(kept)
            if pc.any(blank).as_py():
                batch = batch.filter(pc.invert(blank))
            db.from_arrow(converted(batch, rows)).insert_into(TABLE)
            rows += batch.num_rows
        yield Raw(db, empty.schema)
    finally:
        db.execute(f"DROP TABLE {TABLE}")


def settle[Convention: str](
    column: Column,
    others: Sequence[Column],
    proofs: Callable[[Column], Mapping[Convention, str]],
    stated: Convention | None,
) -> Convention | None:
    """The one convention that a column proves, or else the schema states, or the others prove."""

    def proven(columns: Sequence[Column]) -> set[Convention]:
        return {way for c in columns for way, proof in proofs(c).items() if c.first(proof)}

    found = proven([column])
    if stated and found and stated not in found:
        raise InvalidInputError(
            f"The schema states {stated!r}, but {shown(column.header)} is written "
            f"{min(found)!r} ({column.first(proofs(column)[min(found)])}). "
            "Pass this file a schema of its own with --schema."
        )
    found = {stated} if stated else found or proven([c for c in others if c is not column])
    return found.pop() if len(found) == 1 else None


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"
