"""Turns a stream of raw columns into a DuckDB table of events or labels, bad rows marked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.fields import EARLIEST, LATEST, MAX_AMOUNT, MAX_NUMBER, MAX_TEXT
from fraudline_featurestore.files.cells import as_value
from fraudline_featurestore.files.event_cells import EventCells
from fraudline_featurestore.files.headers import find_column, header_key, listed, shown
from fraudline_featurestore.files.labels import LabelColumns, label_value
from fraudline_featurestore.files.numbers import number_values
from fraudline_featurestore.files.raw import TABLE, Cells, Column, Raw, raw_table
from fraudline_featurestore.files.schema import Schema
from fraudline_featurestore.files.times import Times
from fraudline_featurestore.keys import NO_KEY, Hasher
from fraudline_featurestore.sql import Database, literal, name, one_row

EXAMPLES = 5
_TOO_LONG = f"is longer than {MAX_TEXT} characters"


@dataclass(frozen=True)
class Staged:
    """What a staged table holds. Messages count rows from 1, below the header."""

    rows: int
    bad_rows: int
    examples: tuple[str, ...]
    has_labels: bool

    def require_usable(self, max_bad_share: float) -> None:
        if self.bad_rows > max_bad_share * self.rows:
            raise InvalidInputError(
                f"{self.bad_rows:,} of {self.rows:,} rows cannot be read, which is more than the "
                f"{100 * max_bad_share:g}% that max_bad_share allows. The first are:\n  "
                + "\n  ".join(self.examples)
            )


def stage_transactions(
    db: Database,
    reader: pa.RecordBatchReader,
    schema: Schema,
    hasher: Hasher,
    zone: str,
    table: str = "rows",
) -> Staged:
    """Creates `table`: `row`, the event's columns, `is_fraud`, `known_time` and `error`."""
    headers = reader.schema.names
    for column in (*schema.event_time, schema.amount):
        if find_column(headers, column) is None:
            raise InvalidInputError(f"There is no column {shown(column)} in {listed(headers)}.")
    with raw_table(db, reader, schema.columns, EventCells(schema, hasher)) as raw:
        db.execute(f"CREATE OR REPLACE TABLE {name(table)} AS {_events(raw, schema, zone)}")
        if raw.column("transaction_id", None).first("transaction_id IS NULL"):
            _number_repeats(db, name(table))
    return summary(db, name(table))


def stage_labels(
    db: Database,
    reader: pa.RecordBatchReader,
    zone: str,
    table: str = "reports",
    stored: Schema | None = None,
) -> Staged:
    """Creates `table`: `row`, `transaction_id`, `is_fraud`, `known_time` and `error`.

    A file without a verdict column lists frauds only.
    """
    found = _label_columns(reader.schema.names, stored)

    def convert(cells: Cells) -> dict[str, pa.Array]:
        return {
            "transaction_id": cells.ids(found.transaction_id),
            "is_fraud": cells.read(found.is_fraud, as_value),
            "known_time": cells.read(found.known_time, as_value),
        }

    columns = list(filter(None, (found.transaction_id, found.is_fraud, found.known_time)))
    with raw_table(db, reader, columns, convert) as raw:
        ids = raw.column("transaction_id", found.transaction_id)
        known = raw.column("known_time", found.known_time)
        verdict = raw.column("is_fraud", found.is_fraud)
        is_fraud = label_value(verdict, stored, f"{ids.sql} IS NOT NULL")
        faults = [
            ids.fault(f"{ids.sql} IS NULL", "is missing", quote=False),
            _length_fault(ids),
            *_time_faults(known, "known"),
        ]
        if found.known_time and not found.is_fraud:
            # It may be a row that was never charged back.
            faults.append(known.fault("known IS NULL", "is missing", quote=False))
        instant = Times([known], zone, stored.date_order if stored else None).instant(known)
        db.execute(
            f"""CREATE OR REPLACE TABLE {name(table)} AS SELECT "row", transaction_id,
                {is_fraud if found.is_fraud else "true"} AS is_fraud, known AS known_time,
                {_error(faults)} AS error
            FROM (SELECT *, {instant} AS known FROM {TABLE})"""
        )
    return summary(db, name(table))


def _label_columns(headers: Sequence[str], stored: Schema | None) -> LabelColumns:
    found = LabelColumns.find(headers, stored)
    if found.transaction_id is None:
        raise InvalidInputError(f"Labels need a column 'transaction_id', not {listed(headers)}.")
    for header in () if found.is_fraud else headers:
        if re.fullmatch(r".*(fraud|fraudulent|label|outcome|target)", header_key(header)):
            raise InvalidInputError(
                f"{shown(header)} may hold verdicts. Name it 'is_fraud' if so, or remove it if "
                "every row is a fraud."
            )
    return found


def _events(raw: Raw, schema: Schema, zone: str) -> str:
    """The query that parses the raw table."""
    time = raw.column("event_time", ", ".join(schema.event_time))
    known = raw.column("known_time", schema.known_time)
    amount = raw.column("amount", schema.amount)
    numbers = [raw.column(f"numbers.{c}", c) for c in schema.numbers]
    dates = [raw.column(f"dates.{c}", c) for c in schema.dates]
    category = raw.column("category", schema.category)
    categories = [raw.column(f"categories.{c}", c) for c in schema.categories]

    times = Times([time, known, *dates], zone, schema.date_order)
    counts = [time] if schema.time_unit else []
    values = number_values([amount, *numbers, *counts], schema.decimal_mark)
    if schema.time_unit and schema.time_origin:
        instant = times.counted(values.pop(), schema.time_unit, schema.time_origin)
    else:
        instant = times.instant(time)
    values += [times.days(column, "instant") for column in dates]
    numeric = {f"value{n}": column for n, column in enumerate([amount, *numbers, *dates])}

    faults = [
        time.fault(f"{time.sql} IS NULL", "is missing", quote=False),
        *_time_faults(time, "instant"),
        amount.fault(f"{amount.sql} IS NULL", "is missing", quote=False),
        *(fault for value, c in numeric.items() for fault in _value_faults(c, value, dates)),
        *_time_faults(known, "known"),
        *map(_length_fault, [raw.column("transaction_id", schema.transaction_id), category]),
        *map(_length_fault, categories),
        *(
            raw.column(key, ", ".join(ids)).fault(f"{key} IS NULL", _TOO_LONG, quote=False)
            for key, ids in (("card", schema.card_id), ("merchant", schema.merchant_id))
        ),
    ]
    # A line of units or totals is a bad row, not a reason to refuse the file.
    usable = f"regexp_matches({time.sql}, '\\d')" if time.is_text else f"{time.sql} IS NOT NULL"
    is_fraud = label_value(raw.column("is_fraud", schema.is_fraud), schema, usable)
    delay = (
        "NULL" if schema.label_delay is None else round(schema.label_delay.total_seconds() * 1e6)
    )
    kept = [f"if(abs({v}) <= {MAX_NUMBER}, {v}, NULL) + 0.0 AS {c.sql}" for v, c in numeric.items()]
    parsed = ", ".join(f"{value} AS {alias}" for alias, value in zip(numeric, values, strict=True))
    return f"""SELECT * REPLACE (coalesce(transaction_id, {_digest(schema)}) AS transaction_id)
        FROM (SELECT "row", transaction_id, coalesce(card, {NO_KEY}) AS card,
                coalesce(merchant, {NO_KEY}) AS merchant,
                if({_in_range("instant")}, instant, NULL) AS event_time,
                {", ".join([kept[0], category.sql, *kept[1:], *(c.sql for c in categories)])},
                {is_fraud} AS is_fraud,
                CASE WHEN {_in_range("known")} THEN greatest(known, instant)
                    WHEN {_in_range("instant")}
                    THEN make_timestamptz(epoch_us(instant) + {delay}) END AS known_time,
                {_error(faults)} AS error
            FROM (SELECT *, {parsed}, {times.instant(known)} AS known
                FROM (SELECT *, {instant} AS instant FROM {TABLE})))"""


def _in_range(instant: str) -> str:
    return f"({instant} >= '{EARLIEST}' AND {instant} < '{LATEST}')"


def _time_faults(column: Column, instant: str) -> list[str]:
    unread = f"{instant} IS NULL AND {column.sql} IS NOT NULL"
    counted = f"{unread} AND try_cast({column.sql} AS DOUBLE) IS NOT NULL"
    years = f"{EARLIEST.year} to {LATEST.year - 1}"
    return [
        column.fault(counted, "is a bare number; write a date, or state time_unit in a schema"),
        column.fault(unread, "is not a date and time"),
        column.fault(f"NOT {_in_range(instant)}", f"is outside the years {years}"),
    ]


def _value_faults(column: Column, value: str, dates: Sequence[Column]) -> list[str]:
    limit = MAX_AMOUNT if column.sql == name("amount") else MAX_NUMBER
    cause = "is not a date" if column in dates else "is not a number"
    return [
        column.fault(f"{value} IS NULL AND {column.sql} IS NOT NULL", cause),
        column.fault(f"abs({value}) > {limit}", f"is beyond {limit:g}", quote=False),
    ]


def _length_fault(column: Column) -> str:
    return column.fault(f"length({column.sql}) > {MAX_TEXT}", _TOO_LONG, quote=False)


def _error(faults: Sequence[str]) -> str:
    return f"CASE WHEN fault IS NOT NULL THEN fault {' '.join(faults)} END"


def _digest(schema: Schema) -> str:
    """The id of a row that has none: 96 bits of SHA-256 over its values, and `-1`.

    Stored ids depend on this text, so it holds only integers and strings, whose spelling no
    library changes. Numbers count to six decimals, which survive a spreadsheet.
    """
    fields = schema.fields
    values = {c: f"round({name(c)} * 1e6)::HUGEINT" for c in ("amount", *fields.numeric_columns)}
    values |= {c: name(c) for c in ("card", "merchant", "category", *fields.text_columns)}
    values["event_time"] = "epoch_us(event_time)"
    pairs = ", ".join(f"{literal(c + '=')} || {values[c]}" for c in sorted(values))
    return f"left(sha256(concat_ws(chr(31), {pairs})), 24) || '-1'"


def _number_repeats(db: Database, table: str) -> None:
    """Equal rows without ids are separate transactions: `-1`, `-2` and so on."""
    db.execute(
        f"""UPDATE {table} SET transaction_id = repeats.id FROM (
            SELECT "row", row_number() OVER (PARTITION BY transaction_id ORDER BY "row") AS n,
                left(transaction_id, 25) || n AS id
            FROM {table} SEMI JOIN (SELECT "row" FROM {TABLE} WHERE transaction_id IS NULL)
                USING ("row")
            QUALIFY n > 1) AS repeats
        WHERE {table}."row" = repeats."row\""""
    )


def summary(db: Database, table: str) -> Staged:
    """Counts afresh, so it also sees errors that were marked after staging."""
    rows, bad_rows, labelled = one_row(
        db, f"SELECT count(*), count(error), count(is_fraud) FILTER (error IS NULL) FROM {table}"
    )
    first = db.execute(
        f'SELECT "row", error FROM {table} WHERE error IS NOT NULL ORDER BY "row" LIMIT {EXAMPLES}'
    ).fetchall()
    examples = tuple(f"row {row + 1}: {error}" for row, error in first)
    return Staged(rows, bad_rows, examples, labelled > 0)
