"""Brings Arrow columns of any type to the few that staging parses, and keeps ids exact."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.headers import shown

BATCH_ROWS = 131_072
NO_TEXT = pa.scalar(None, pa.string())
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", r"\N")
"""How R, pandas, spreadsheets and databases write an empty cell."""
THREE_DECIMALS = r"^(-?[1-9]\d{0,2}\.\d{3})$"
"""A number that as text could also be thousands. A trailing zero settles it."""

# What `str.strip` removes, and the NULs that pad fixed-width exports.
_PADDING = "".join(c for c in map(chr, range(0x3001)) if c.isspace()) + "\0"
_ZERO_FRACTION = r"^(-?[0-9]+)\.00?$"
_FAR = 6 * 10**16
_ROUNDED = r"^-?\d([.,]\d+[eE]\+?|[eE]\+)\d{1,3}$"


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows in batches near `BATCH_ROWS`, which spreads the fixed cost of each."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        for start in range(0, batch.num_rows, BATCH_ROWS):
            held.append(batch.slice(start, BATCH_ROWS))
            rows += held[-1].num_rows
            if rows >= BATCH_ROWS:
                yield pa.concat_batches(held) if held[1:] else held[0]
                held, rows = [], 0
    if held:
        yield pa.concat_batches(held) if held[1:] else held[0]


def empty_batch(columns: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in columns.types], schema=columns)


def without_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Arrow cannot filter or join the string views that Polars sends."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    columns = [c.cast(plain[c.type]) if c.type in plain else c for c in batch.columns]
    columns = [decoded(c) if pa.types.is_dictionary(c.type) else c for c in columns]
    return pa.RecordBatch.from_arrays(columns, names=batch.schema.names)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def decoded(cells: pa.Array) -> pa.Array:
    """Without dictionary encoding, and with NaN as null."""
    if pa.types.is_dictionary(cells.type):
        values = cells.dictionary
        cells = (values.cast(pa.string()) if is_text(values.type) else values).take(cells.indices)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), pa.scalar(None, cells.type), cells)
    return cells


def as_text(cells: pa.Array) -> pa.Array:
    """Stripped text, null where empty. A float too large to be exact keeps an exponent."""
    cells = decoded(cells)
    if pa.types.is_floating(cells.type):
        return _float_text(cells)
    if cells.type == pa.uuid():
        return pa.array([v and str(UUID(bytes=v)) for v in cells.storage.to_pylist()], pa.string())
    text = pc.utf8_trim(cells.cast(pa.string()), _PADDING)
    if pa.types.is_decimal(cells.type):
        text = pc.replace_substring_regex(text, r"\.0+$", "")
        return pc.replace_substring_regex(text, THREE_DECIMALS, r"\10")
    return pc.if_else(pc.equal(text, ""), NO_TEXT, text)


def _float_text(cells: pa.Array) -> pa.Array:
    limit = 2.0 ** (53 if cells.type == pa.float64() else 24)
    wide = cells.cast(pa.float64())
    whole, exact = pc.equal(wide, pc.floor(wide)), pc.less(pc.abs(wide), limit)
    integers = pc.if_else(pc.and_(whole, exact), wide, None).cast(pa.int64()).cast(pa.string())
    text = pc.replace_substring_regex(cells.cast(pa.string()), THREE_DECIMALS, r"\10")
    if pc.any(inexact := pc.invert(exact).fill_null(False)).as_py():
        exponents = [f"{value:.16e}" for value in wide.filter(inexact).to_pylist()]
        text = pc.replace_with_mask(text, inexact, pa.array(exponents))
    return pc.coalesce(integers, text)


def as_value(cells: pa.Array) -> pa.Array:
    """A number, time or label: a double or a timestamp if it is typed as one, or else text."""
    cells = decoded(cells)
    kind = cells.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        times = cells.cast(pa.timestamp("us", getattr(kind, "tz", None) and "UTC"), safe=False)
        # Far out of range either way, but no longer enough to overflow a calendar.
        micros = pc.min_element_wise(times.cast(pa.int64()), _FAR, skip_nulls=False)
        return pc.max_element_wise(micros, -_FAR, skip_nulls=False).cast(times.type)
    if pa.types.is_decimal(kind) or kind == pa.float32():
        # Through text, so that 4.97 is the same double as in a CSV file.
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return cells.cast(pa.float64(), safe=False)
    return _without_missing_words(as_text(cells))


def as_date(cells: pa.Array) -> pa.Array:
    """Like `as_value`, but a zoned time keeps the day on its own clock."""
    cells = decoded(cells)
    return as_value(pc.local_timestamp(cells) if getattr(cells.type, "tz", None) else cells)


def as_category(cells: pa.Array) -> pa.Array:
    text = _without_zero_fraction(as_text(cells))
    return text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, "NFC")


def as_id(cells: pa.Array, column: str, first_row: int) -> pa.Array:
    """Ids as written. Refuses those that lost digits as a float, since they would merge."""
    if pa.types.is_integer(cells.type):
        return cells.cast(pa.string())
    text = _without_missing_words(as_text(cells))
    # Sixteen digits ending in `.0` are exact only below 2**53, which begins with 9007.
    rounded = pc.match_substring_regex(text, _ROUNDED + r"|^-?(9\d{15}|\d{17,})\.0+$")
    if not pc.any(rounded).as_py():
        rounded = _cut_to_fifteen_digits(text)
    if pc.any(rounded).as_py():
        at = pc.index(rounded, True).as_py()
        shape = re.sub(r"^[^eE]*[1-9]", lambda m: re.sub(r"\d", "#", m[0]), text[at].as_py())
        raise InvalidInputError(
            f"The ids in {shown(column)} were rounded by a spreadsheet or a float column "
            f"(row {first_row + at + 1} reads {shown(shape)}), which merges different ids. "
            "Export the file again from its source, with that column as text."
        )
    return _without_zero_fraction(text)


def one_id(text: str) -> str:
    """`as_id` for a request's field, so that it names the same card as in a file."""
    text = _one_text(text)
    return "" if text in MISSING_WORDS else text


def one_category(text: str) -> str:
    """`as_category` for a request's field."""
    return unicodedata.normalize("NFC", _one_text(text))


def _one_text(text: str) -> str:
    text = text.strip(_PADDING)
    return re.sub(_ZERO_FRACTION, r"\1", text) if text.endswith((".0", ".00")) else text


def _cut_to_fifteen_digits(text: pa.Array) -> pa.Array:
    """A spreadsheet keeps 15 digits. Ten long ids that all end in zero are no accident."""
    long = pc.match_substring_regex(text, r"^-?\d{16,19}$")
    ids = text.filter(long)
    cut = pc.all(pc.ends_with(ids, "0")).as_py() and pc.count_distinct(ids).as_py() >= 10
    return pc.and_(long, bool(cut))


def _without_missing_words(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(MISSING_WORDS)), NO_TEXT, text)


def _without_zero_fraction(text: pa.Array) -> pa.Array:
    """pandas writes 5411 as `5411.0` once its column has a gap."""
    if not pc.any(pc.or_(pc.ends_with(text, ".0"), pc.ends_with(text, ".00"))).as_py():
        return text
    return pc.replace_substring_regex(text, _ZERO_FRACTION, r"\1")


def blank_rows(columns: Iterable[pa.Array], rows: int) -> pa.Array:
    """True where every cell is null, NaN or white space."""
    blank = pa.repeat(True, rows)
    for cells in columns:
        if not pc.any(blank).as_py():
            break
        cells = decoded(cells)
        blank = pc.and_(blank, pc.is_null(as_text(cells) if is_text(cells.type) else cells))
    return blank
