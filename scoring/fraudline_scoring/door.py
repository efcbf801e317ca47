"""Where a caller's transaction is checked, and its card and merchant ids become keys."""

from collections.abc import Mapping
from datetime import date

import msgspec

from fraudline_featurestore.decisions import Note
from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.events import Event
from fraudline_featurestore.fields import EARLIEST, LATEST, MAX_AMOUNT, MAX_NUMBER, MAX_TEXT
from fraudline_featurestore.files.cells import one_category, one_id
from fraudline_featurestore.files.headers import shown
from fraudline_featurestore.inputs import InputSpec
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.offline.timeline import AHEAD_OF_CLOCK, required_text
from fraudline_featurestore.workspace import Workspace

MAX_ENTRIES = 256
"""In each of a transaction's two maps."""
_EARLIEST, _LATEST = micros(EARLIEST), micros(LATEST)
_EPOCH_DAY = EARLIEST.toordinal()
_canonical = msgspec.msgpack.Encoder(order="deterministic").encode


class Transaction(msgspec.Struct, frozen=True):
    """As the caller sent it. It holds the card number, so it is never stored or logged."""

    transaction_id: str
    card_id: str
    merchant_id: str
    time: int | None
    amount: float | None
    category: str
    numbers: Mapping[str, float]
    categories: Mapping[str, str]

    def __repr__(self) -> str:
        return "Transaction(...)"


class Admitted(msgspec.Struct, frozen=True):
    event: Event
    digest: bytes
    warnings: tuple[Note, ...]


def _short(field: str, text: str) -> str:
    if len(text) > MAX_TEXT:
        raise InvalidInputError(f"{field} is longer than {MAX_TEXT} characters")
    return text


def check_transaction_id(text: str) -> str:
    if not (id_ := one_id(_short("transaction_id", text))):
        raise InvalidInputError("transaction_id is required")
    return id_


def check_time(field: str, time: int) -> int:
    if not _EARLIEST <= time < _LATEST:
        raise InvalidInputError(f"{field} must be from {EARLIEST.year} up to {LATEST.year}")
    return time


class Door:
    def __init__(self, workspace: Workspace) -> None:
        fields = workspace.facts.fields
        self._hasher = workspace.hasher
        self._lead = micros(workspace.settings.max_clock_lead)
        self._numbers = {name: f"numbers.{name}" for name in fields.numbers}
        self._categories = {name: f"categories.{name}" for name in fields.categories}
        self._dates = {name: f"dates.{name}" for name in fields.dates}

    def admit(self, sent: Transaction, now: int) -> Admitted:
        if sent.time is None:
            raise InvalidInputError("event_time is required")
        if check_time("event_time", sent.time) > now + self._lead:
            raise InvalidInputError(AHEAD_OF_CLOCK)
        if sent.amount is None:
            raise InvalidInputError("amount is required")
        if not abs(sent.amount) <= MAX_AMOUNT:
            raise InvalidInputError(f"amount must be a number within ±{MAX_AMOUNT:g}")
        extras: dict[str, float | str] = {}
        digest = b""
        warnings: tuple[Note, ...] = ()
        if sent.numbers or sent.categories:
            digest, warnings = self._read_maps(sent, extras)
        event = Event(
            check_transaction_id(sent.transaction_id),
            self.card_key(sent.card_id),
            self._hasher.key("merchant", one_id(_short("merchant_id", sent.merchant_id))),
            sent.time,
            sent.amount,
            one_category(_short("category", sent.category)) or None,
            extras,
        )
        return Admitted(event, digest, warnings)

    def card_key(self, card_id: str) -> int:
        return self._hasher.key("card", one_id(_short("card_id", card_id)))

    def _read_maps(
        self, sent: Transaction, extras: dict[str, float | str]
    ) -> tuple[bytes, tuple[Note, ...]]:
        if max(len(sent.numbers), len(sent.categories)) > MAX_ENTRIES:
            raise InvalidInputError(f"numbers and categories may each have {MAX_ENTRIES} entries")
        numbers = {key: sent.numbers[key] for key in sent.numbers}
        categories = {key: sent.categories[key] for key in sent.categories}
        unknown = []
        for key, number in numbers.items():
            if not abs(number) <= MAX_NUMBER:
                raise InvalidInputError(f"numbers[{shown(key)}] must be within ±{MAX_NUMBER:g}")
            if key in self._numbers:
                extras[self._numbers[key]] = number
            else:
                unknown.append(f"numbers[{shown(key)}]")
        for key, text in categories.items():
            if len(text) > MAX_TEXT:
                _short(f"categories[{shown(key)}]", text)
            if key not in self._categories and key not in self._dates:
                unknown.append(f"categories[{shown(key)}]")
            elif (text := one_category(text)) and key in self._dates:
                extras[self._dates[key]] = _days(key, text)
            elif text:
                extras[self._categories[key]] = text
        unknown.sort()
        warnings = tuple([("UNKNOWN_KEY", f"{key} is not an input") for key in unknown])
        return self._hasher.digest(_canonical((numbers, categories))), warnings


def _days(key: str, text: str) -> float:
    try:
        return float(date.fromisoformat(text).toordinal() - _EPOCH_DAY)
    except ValueError:
        raise InvalidInputError(f'categories["{key}"] must be a date such as 1988-03-09') from None


class Expectations:
    """Holds an event against what one release was trained with."""

    def __init__(self, spec: InputSpec) -> None:
        self._core = [column for column in spec.required if "." not in column]
        self._extras = [column for column in spec.required if "." in column]
        self._hindsight = spec.hindsight
        self._categories = frozenset(spec.categories)
        self._values = {name: (f"categories.{name}", known) for name, known in spec.risks.items()}

    def check(self, event: Event) -> tuple[Note, ...]:
        """Raises if an input is lacking. Returns a warning for each value that is new to it."""
        if self._hindsight:
            raise InvalidInputError("model was trained in hindsight, so only Backfill can use it")
        for column in self._core:
            if not getattr(event, column):
                raise InvalidInputError(required_text(column))
        for column in self._extras:
            if column not in event.extras:
                raise InvalidInputError(required_text(column))
        unknown = ["category"] if event.category and event.category not in self._categories else []
        for name, (column, known) in self._values.items():
            if column in event.extras and event.extras[column] not in known:
                unknown.append(f'categories["{name}"]')
        return tuple([("UNKNOWN_CATEGORY", f"{field} is new to the release") for field in unknown])
