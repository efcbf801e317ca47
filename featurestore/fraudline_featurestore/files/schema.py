"""A schema: which columns of a file make an event, and how its values are spelled."""

import re
import tomllib
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import tomli_w
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.fields import Fields
from fraudline_featurestore.files.headers import header_key, shown

DateOrder = Literal["day-first", "month-first", "year-first"]
DecimalMark = Literal[".", ","]
TimeUnit = Literal["milliseconds", "seconds", "minutes", "hours", "days"]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}


def parse_duration(text: str) -> timedelta:
    """Reads `7d`, `12h`, `30m`, `45s`, `2w` or `0`."""
    if text.strip() == "0":
        return timedelta(0)
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([wdhms])", text.strip().lower())
    if not match or (seconds := float(match[1]) * _SECONDS[match[2]]) > 36_500 * _SECONDS["d"]:
        raise InvalidInputError(f"{shown(text)} is not a duration. Write 7d, 12h, 30m or 0.")
    return timedelta(seconds=seconds)


def _duration_text(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.15g}{unit}"


class Schema(BaseModel):
    """Maps a file's columns to events. A column that it does not name reaches no model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = "custom"
    time_zone: str
    """The IANA zone of times written without one."""
    label_delay: timedelta | None = None
    """How long after an event its label is known, where no column says."""
    accounts: bool = False
    """Cards and merchants are accounts of one kind, as in transfers."""

    transaction_id: str | None = None
    card_id: Names = ()
    """One column, or several whose values are joined with `:`."""
    merchant_id: Names = ()
    event_time: Names = Field(min_length=1, max_length=4)
    """One column; a date and a time; or a year, month, day and optionally a time."""
    amount: str
    category: str | None = None
    is_fraud: str | None = None
    known_time: str | None = None

    numbers: Names = ()
    categories: Names = ()
    dates: Names = ()
    distance: tuple[str, str, str, str] | None = None

    time_unit: TimeUnit | None = None
    """With `time_origin`, for an event time that is a count."""
    time_origin: datetime | None = None
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    fraud_words: Names = ()
    genuine_words: Names = ()
    unlabelled_words: Names = ()

    @property
    def fields(self) -> Fields:
        return Fields(
            numbers=self.numbers,
            categories=self.categories,
            dates=self.dates,
            distance=self.distance,
        )

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that can reach a model."""
        core = (*self.card_id, *self.merchant_id, *self.event_time, self.amount, self.category)
        return _distinct(*core, *self.numbers, *self.categories, *self.dates)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column of a file that the schema maps."""
        return _distinct(self.transaction_id, *self.inputs, self.is_fraud, self.known_time)

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """Reads a schema. With `layout = "NAME"` it holds only its changes to that layout."""
        # The layouts are schemas themselves, so their module imports this one.
        from fraudline_featurestore.files.layouts import layout_named

        try:
            settings = tomllib.loads(text.removeprefix("\ufeff"))
            if "layout" in settings:
                settings = layout_named(str(settings.pop("layout"))).model_dump() | settings
            return cls.model_validate(settings)
        except tomllib.TOMLDecodeError as error:
            raise InvalidInputError(f"The schema is not valid TOML: {error}.") from None
        except ValidationError as error:
            faults = "; ".join(_fault_text(fault) for fault in error.errors())
            raise InvalidInputError(f"The schema is not valid: {faults}.") from None

    def to_toml(self) -> str:
        settings = self.model_dump(exclude_defaults=True, exclude_none=True)
        return tomli_w.dumps({key: _unwrapped(key, value) for key, value in settings.items()})

    @field_validator("time_zone")
    @classmethod
    def _check_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except KeyError, ValueError, OSError:
            raise ValueError(f"{zone!r} is not an IANA zone, such as Europe/Paris") from None
        return zone

    @field_validator("label_delay", mode="before")
    @classmethod
    def _read_delay(cls, delay: object) -> timedelta | None:
        if delay is None or isinstance(delay, timedelta):
            return delay
        try:
            return parse_duration(str(delay))
        except InvalidInputError as error:
            raise ValueError(str(error).rstrip(".")) from None

    @field_serializer("label_delay")
    def _write_delay(self, delay: timedelta | None) -> str | None:
        return None if delay is None else _duration_text(delay)

    @model_validator(mode="after")
    def _check_mapping(self) -> Self:
        if (self.time_unit is None) != (self.time_origin is None):
            raise ValueError("time_unit and time_origin go together")
        if self.time_unit and len(self.event_time) > 1:
            raise ValueError("with time_unit, event_time is one column")
        if self.distance and not set(self.distance) <= set(self.numbers):
            raise ValueError("the four columns of distance must be listed in numbers")
        extras = [header_key(name) for name in (*self.numbers, *self.categories, *self.dates)]
        if len(set(extras)) < len(extras):
            raise ValueError("a column is listed twice in numbers, categories and dates")
        for column in _distinct(self.is_fraud, self.known_time):
            if header_key(column) in map(header_key, self.inputs):
                raise ValueError(f"{column!r} gives away the label, so it cannot be an input")
        unhashed = [*extras, *map(header_key, _distinct(self.transaction_id, self.category))]
        if len(self.card_id) == 1 and header_key(self.card_id[0]) in unhashed:
            raise ValueError(f"{self.card_id[0]!r} is the card id, which is only stored hashed")
        words = [
            word
            for group in (self.fraud_words, self.genuine_words, self.unlabelled_words)
            for word in {word.strip().lower() for word in group}
        ]
        if len(set(words)) < len(words):
            raise ValueError("a label word has two meanings")
        return self


def _distinct(*columns: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for column in columns if column is not None))


def _unwrapped(key: str, value: Any) -> Any:
    return value[0] if key in ("card_id", "merchant_id", "event_time") and not value[1:] else value


def _fault_text(fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"it must state {key}"
    if fault["type"] == "extra_forbidden":
        return f"{key} is not a schema key"
    return f"{key}: " * bool(key) + str(fault["msg"]).removeprefix("Value error, ")
