"""SQL that reads dates and times however they are spelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.headers import shown
from fraudline_featurestore.files.raw import Column, matches, settle
from fraudline_featurestore.files.schema import DateOrder, TimeUnit
from fraudline_featurestore.sql import literal

_MICROSECONDS: dict[TimeUnit, int] = {
    "milliseconds": 10**3,
    "seconds": 10**6,
    "minutes": 60 * 10**6,
    "hours": 3600 * 10**6,
    "days": 86_400 * 10**6,
}
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_ISO_ZONED = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+][01]\d(:[0-5]\d)?)"
_USUAL = r"\d\d?[-/.]\d\d?[-/.]\d{4} \d\d?:\d\d(:\d\d)?"
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{8}|\d{1,4}[-/. ]+\d\d?[-/. ]+\d{1,4}|\d{1,4}[-/. ]*[a-z]{3,9}[-/., ]*\d{2,4}"
    r"|[a-z]{3,9}[-/. ]+\d\d?[-/., ]+\d{2,4})"
    r"(?:(?:,? +|[T:])(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)?"
    r" ?(Z|UTC|GMT)? ?(?:([-+])([01]?\d):?([0-5]\d)?)?)?$"
)
_PART_NAMES = ["day", "hour", "minute", "second", "half", "utc", "sign", "hours", "minutes"]
_COMPACT = r"^((?:19|2[01])\d{6})[T ]?(\d\d)(\d\d)(\d\d)(Z|[-+]\d{4})?$"
_NUMERIC: dict[DateOrder, tuple[str, ...]] = {
    "day-first": ("%d %m %y", "%d %m %Y"),
    "month-first": ("%m %d %y", "%m %d %Y"),
    "year-first": ("%y %m %d",),
}
_NAMED = tuple(
    f"{day_and_month} {year}"
    for year in ("%y", "%Y")
    for day_and_month in ("%d %b", "%d %B", "%b %d", "%B %d", "%d%b")
)
_LOW, _HIGH, _GAP = r"(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])", r"[-/. ]+"
_WEEKDAY, _REST = r"([A-Za-z]{3,9},? )?", r"([, T:].*)?"
_SHORT_YEAR = rf"{_WEEKDAY}\d\d?{_GAP}\d\d?{_GAP}\d\d{_REST}"
_YEAR_LAST = rf"{_WEEKDAY}\d\d?{_GAP}\d\d?{_GAP}(\d\d|\d{{4}}){_REST}"


@dataclass(frozen=True)
class Times:
    """Reads the time columns of one file, which share a date order."""

    columns: Sequence[Column]
    zone: str
    order: DateOrder | None

    def instant(self, column: Column) -> str:
        """A TIMESTAMPTZ, null where it cannot be read."""
        if pa.types.is_timestamp(column.kind):
            return column.sql if column.kind.tz else self._placed(column.sql)
        iso = self._placed(f"try_cast({column.sql} AS TIMESTAMP)")
        if self._is_iso(column):
            return iso
        order = self._order(column)
        clock = _clock(order)
        offset = (
            "if(part.sign = '-', -1, 1) * (60 * coalesce(try_cast(part.hours AS INT), 0)"
            " + coalesce(try_cast(part.minutes AS INT), 0))"
        )
        placed = f"""[CASE WHEN part.utc = '' AND part.sign = '' THEN {self._placed("clock")}
            ELSE make_timestamptz(epoch_us(clock) - 60000000::BIGINT * {offset}) END
            FOR clock IN [{clock}]][1]"""
        spelled = f"coalesce({_unix_time(column)}, {_with_parts(column, placed)})"
        if not column.is_text:
            return spelled
        # The commonest spellings skip the splitting into parts, which is ten times slower.
        date = "%m/%d/%Y" if order == "month-first" else "%d/%m/%Y"
        slashed = f"replace(replace({column.sql}, '-', '/'), '.', '/')"
        usual = self._placed(f"try_strptime({slashed}, ['{date} %H:%M:%S', '{date} %H:%M'])")
        return f"""CASE WHEN {matches(column.sql, _ISO)} THEN {iso}
            WHEN {matches(column.sql, _ISO_ZONED)} THEN try_cast({column.sql} AS TIMESTAMPTZ)
            WHEN {matches(column.sql, _USUAL)} THEN {usual}
            WHEN {column.sql} IS NOT NULL THEN {spelled} END"""

    def counted(self, count: str, unit: TimeUnit, origin: datetime) -> str:
        """A count of units after an origin. Without an offset, both are on the local clock."""
        start = round(origin.replace(tzinfo=origin.tzinfo or UTC).timestamp() * 1e6)
        # A spreadsheet's fraction of a day is only good to the millisecond.
        step = 1000 if unit == "days" else 1
        since = f"{count} * {_MICROSECONDS[unit] // step}"
        micros = f"{start} + if(abs({since}) < {10**17 // step}, {since}, NULL)::BIGINT * {step}"
        if origin.tzinfo:
            return f"make_timestamptz({micros})"
        return self._placed(f"make_timestamp({micros})")

    def days(self, column: Column, event_time: str) -> str:
        """A date as days since 1970. A two-digit year is the latest not after the event."""
        if pa.types.is_timestamp(column.kind):
            date = f"{column.sql}::DATE"
        elif self._is_iso(column):
            date = f"try_cast({column.sql} AS TIMESTAMP)::DATE"
        else:
            text = _text(column)
            date = f"""[CASE WHEN regexp_matches({text}, '\\d{{4}}') THEN day
                ELSE (day + to_years(100 * floor(
                    (epoch({event_time}) - epoch(day)) / (36525.0 * 86400))::INT))::DATE END
                FOR day IN [{_with_parts(column, _clock(self._order(column)))}::DATE]][1]"""
        return f"({date} - DATE '1970-01-01')::DOUBLE"

    def _placed(self, clock: str) -> str:
        if self.zone == "UTC":
            return f"make_timestamptz(epoch_us({clock}))"
        return f"timezone({literal(self.zone)}, {clock})"

    def _is_iso(self, column: Column) -> bool:
        return column.is_text and not column.first(f"NOT {matches(column.sql, _ISO)}")

    def _order(self, column: Column) -> DateOrder:
        if not column.is_text:
            return "day-first"
        first, second = (
            f"regexp_extract({column.sql}, '(\\d+){_GAP}(\\d+)', {n})::INT" for n in (1, 2)
        )
        in_doubt = f"""CASE WHEN {matches(column.sql, _YEAR_LAST)}
            THEN {first} != {second} OR {matches(column.sql, _SHORT_YEAR)} END"""
        doubt = column.first(in_doubt)
        order = settle(column, self.columns, _order_proofs, self.order) if doubt else "day-first"
        if order is None:
            raise InvalidInputError(
                f"The dates in {shown(column.header)} could be day-first or month-first, or mix "
                f'orders ({doubt}). Save them as 2024-01-31, or state date_order = "day-first", '
                '"month-first" or "year-first" in a schema (--schema).'
            )
        return order


def _clock(order: DateOrder) -> str:
    """The TIMESTAMP that `part` spells, before any zone."""

    def parsed(formats: Sequence[str]) -> str:
        return f"try_strptime(words, {list(formats)})"

    date = f"""[CASE WHEN {matches("words", r"(19|2[01])[0-9]{6}")} THEN {parsed(["%Y%m%d"])}
        WHEN {matches("words", "[0-9]{4} .*")} THEN {parsed(["%Y %m %d", "%Y %b %d"])}
        WHEN {matches("words", "[0-9 ]+")} THEN {parsed(_NUMERIC[order])}
        ELSE {parsed((*_NAMED, "%d%b%y", "%d%b%Y"))} END
        FOR words IN [regexp_replace(part.day, '[-/., ]+', ' ', 'g')]][1]"""
    hour = """CASE WHEN part.half = '' THEN part.hour::INT WHEN part.hour::INT <= 12
        THEN part.hour::INT % 12 + if(lower(part.half) = 'pm', 12, 0) END"""
    second = "coalesce(try_cast(replace(part.second, ',', '.') AS DECIMAL(18, 12)), 0)"
    return f"""{date} + to_microseconds(CASE WHEN part.hour = '' THEN 0
        WHEN part.hour::INT < 24 AND part.minute::INT < 60 AND {second} < 60
        THEN (({hour}) * 60 + part.minute::INT) * 60000000::BIGINT
            + trunc({second}::DECIMAL(30, 12) * 1000000)::BIGINT END)"""


def _order_proofs(column: Column) -> dict[DateOrder, str]:
    if not column.is_text:
        return {}
    # `24/01/31` proves nothing: it may be year-first.
    day_first = rf"{_WEEKDAY}{_HIGH}{_GAP}{_LOW}{_GAP}(\d{{4}}|3[2-9]|[4-9]\d){_REST}"
    month_first = rf"{_WEEKDAY}{_LOW}{_GAP}{_HIGH}{_GAP}\d+{_REST}"
    return {
        "day-first": matches(column.sql, day_first),
        "month-first": matches(column.sql, month_first),
    }


def _text(column: Column) -> str:
    if column.is_text:
        return f"translate({column.sql}, '\u00a0\u202f', '  ')"
    return f"try_cast({column.sql} AS BIGINT)::VARCHAR"


def _with_parts(column: Column, expression: str) -> str:
    spaced = f"regexp_replace({_text(column)}, '{_COMPACT}', '\\1 \\2:\\3:\\4\\5')"
    parts = f"regexp_extract({spaced}, {literal(_PARTS)}, {_PART_NAMES})"
    return f"[{expression} FOR part IN [{parts}]][1]"


def _unix_time(column: Column) -> str:
    """From 1998 to 2099, the size of a Unix time gives its unit."""
    count = f"try_cast({column.sql} AS DOUBLE)"
    branches = " ".join(
        f"WHEN {count} BETWEEN 9e{8 + power} AND 4.1e{9 + power} THEN {count} * 1e{6 - power}"
        for power in (0, 3, 6, 9)
    )
    return f"make_timestamptz((CASE {branches} END)::BIGINT)"
