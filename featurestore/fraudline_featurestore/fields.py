"""What an event carries, its limits, and its columns in DuckDB and Parquet."""

from datetime import UTC, datetime
from functools import cached_property

import pyarrow as pa
from pydantic import BaseModel, ConfigDict

MAX_TEXT = 256
"""Characters in an id or a category."""
MAX_AMOUNT = 1e15
MAX_NUMBER = 1e30
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)
"""Event and known times lie in [EARLIEST, LATEST)."""

TIME = pa.timestamp("us", tz="UTC")

CORE_COLUMNS = pa.schema(
    {
        "transaction_id": pa.string(),
        "card": pa.int64(),
        "merchant": pa.int64(),
        "event_time": TIME,
        "amount": pa.float64(),
        "category": pa.string(),
    }
)


class Fields(BaseModel):
    """The inputs that events carry beyond the core columns, under the names that callers use."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    """Such as a date of birth. Stored as days since 1970; a model sees the age in years."""
    distance: tuple[str, str, str, str] | None = None
    """Four of `numbers`: the cardholder's latitude and longitude, then the merchant's."""

    @cached_property
    def numeric_columns(self) -> tuple[str, ...]:
        return (*(f"numbers.{n}" for n in self.numbers), *(f"dates.{n}" for n in self.dates))

    @cached_property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(f"categories.{name}" for name in self.categories)

    @property
    def columns(self) -> pa.Schema:
        """Every column of an event. A missing value is null; a missing card or merchant is 0."""
        numeric = [pa.field(name, pa.float64()) for name in self.numeric_columns]
        text = [pa.field(name, pa.string()) for name in self.text_columns]
        return pa.schema([*CORE_COLUMNS, *numeric, *text])

    def union(self, other: Fields) -> Fields:
        return Fields(
            numbers=tuple(dict.fromkeys(self.numbers + other.numbers)),
            categories=tuple(dict.fromkeys(self.categories + other.categories)),
            dates=tuple(dict.fromkeys(self.dates + other.dates)),
            distance=other.distance or self.distance,
        )
