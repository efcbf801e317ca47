"""Drafts a schema for an unknown layout from its headers and values, for the user to confirm."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tomli_w

from fraudline_featurestore.files.cells import (
    as_text,
    as_value,
    empty_batch,
    gathered,
    without_views,
)
from fraudline_featurestore.files.headers import FAULT, header_key, shown
from fraudline_featurestore.files.labels import label_word, meanings
from fraudline_featurestore.files.layouts import recognise

MAX_CATEGORIES = 500
MAX_LABEL_WORDS = 8
LEAK_MIN_ROWS = 5
"""Frauds, and genuine rows, needed to judge whether a column gives away the label."""
LEAK_SHARE = 0.95

_SIGN = r"\s*(\p{Sc}|[A-Z]{3})?\s*"
_NUMBER = rf"^[-+(]?{_SIGN}-?[\d.,][\d.,'\pZ]*([eE][-+]?\d+)?{_SIGN}[-)]?$"
_DATE = r"(?i)^(\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{1,4}|[a-z]{3,9} \d\d?,? \d{4})([ T,]|$)"
_CLOCK = r"(?i)^\d\d?:\d\d(:[\d.]+)? ?([ap]m)?$"

# Patterns over a header's words, best first.
_PAYMENT = r"(transaction|trans|txn|trx|tx|auth|authorization|payment|order)"
_ID = r"( ?(id|no|nr|num|number|ref|reference|token|hash|key))"
_LABEL = [r"(is ?)?fraud(ulent)?( (flag|label|ind))?", r"label|class|target|(is )?chargeback"]
_LABEL += [r".*fraud.*", r"verdict|outcome|.*label.*"]
_KNOWN = [r".*(known|chargeback|report|dispute).*"]
_TRANSACTION = [_PAYMENT + _ID, r"id|ref|reference|rrn|uuid"]
_CARD = [rf"(credit )?(card|cc|pan){_ID}?", r"(sender|payer|from|source)( account)?( id)?"]
_CARD += [rf"(account|acct|customer|cust|client|user|cardholder){_ID}?|name orig"]
_MERCHANT = [rf"(merchant|merch|terminal|store|shop|vendor){_ID}?|mid", r"(merchant|shop) name"]
_MERCHANT += [r"(receiver|recipient|payee|beneficiary|to|destination)( account)?( id)?|name dest"]
_TIME = [rf"({_PAYMENT}|event) .*", r".*(time|date|created|when|ts).*", r".*"]
_COUNTED_TIME = [r".*(timestamp|epoch|unix).*|ts|(event )?time|step"]
_AMOUNT = [rf"({_PAYMENT} ?)?(amount|amt)", r".*\b(amount|amt)\b.*", r"value|price|total|sum"]
_CATEGORY = [r"mcc( code)?|(merchant )?category( code)?", rf"({_PAYMENT} )?type|.*category"]

_PERSONAL = re.compile(
    r"\b(name|(first|last|sur|full|user) ?name|first$|last$|street|addr(ess)?|e?mail|phone|mobile"
    r"|tel|ssn|passport|iban|pan|cvv|cvc|ip|zip|post ?code|postal|city$|job|employer|dob|birth\w*"
    r"|gender|sex|race|ethnicity|religion|nationality|(card)?holder$)\b"
)
_AFTERWARDS = re.compile(
    r"fraud|charge ?back|disput|label|verdict|flagged|investigat|review|outcome|scenario"
    r"|new ?balance|balance after|\b(class|target|status|case|blocked|refunded)\b"
)


@dataclass(frozen=True, eq=False)
class _Column:
    header: str
    cells: pa.Array
    """As text."""

    @cached_property
    def words(self) -> str:
        return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.header)))

    @cached_property
    def distinct(self) -> pa.Array:
        return self.cells.drop_null().unique()

    def mostly(self, pattern: str) -> bool:
        return bool((pc.mean(pc.match_substring_regex(self.cells, pattern)).as_py() or 0) >= 0.9)


def draft_schema(reader: pa.RecordBatchReader) -> str:
    """TOML that maps what it can, and says why each other column is left out."""
    if known := recognise(reader.schema.names):
        mapped = {header_key(column) for column in (*known.columns, FAULT)}
        others = [header for header in reader.schema.names if header_key(header) not in mapped]
        if known.name != "canonical" or not others:
            intro = f"# The columns are the {known.name} layout's, which needs no schema.\n"
            return intro + known.to_toml()
    free = _sample(reader)

    def take(patterns: list[str], fits: Callable[[_Column], bool]) -> _Column | None:
        for pattern in patterns:
            for column in free:
                if re.fullmatch(pattern, column.words.lower()) and fits(column):
                    free.remove(column)
                    return column
        return None

    roles = {
        "is_fraud": take(_LABEL, lambda c: len(c.distinct) <= MAX_LABEL_WORDS),
        "known_time": take(_KNOWN, lambda c: c.mostly(_DATE) or not c.distinct),
        "card_id": take(_CARD, lambda _: True),
        "merchant_id": take(_MERCHANT, lambda _: True),
        "transaction_id": take(_TRANSACTION, lambda c: len(c.distinct) > 0.9 * len(c.cells)),
        "event_time": take(_TIME, lambda c: c.mostly(_DATE) and not _is_personal(c))
        or take(_COUNTED_TIME, lambda c: c.mostly(_NUMBER)),
        "amount": take(_AMOUNT, lambda c: c.mostly(_NUMBER)),
        "category": take(_CATEGORY, lambda _: True),
    }
    time, label = roles["event_time"], roles["is_fraud"]
    settings: dict[str, object] = {role: c.header for role, c in roles.items() if c}
    if time and not time.mostly(":") and (clock := take([".*"], lambda c: c.mostly(_CLOCK))):
        settings["event_time"] = [time.header, clock.header]
    frauds = _frauds(label) if label else None
    if (category := roles["category"]) and _gives_away(category, frauds):
        free.append(category)
        del settings["category"]
    uses = {column.header: _use(column, frauds) for column in free}
    for kind in ("numbers", "categories"):
        settings[kind] = [header for header, use in uses.items() if use == kind]
    lines = [
        "# A draft: check every line. Only the columns named here reach a model.",
        'name = "custom"',
        "# The zone of the file's times. A wrong one shifts every hour of day that a model sees.",
        'time_zone = "UTC"',
        "# How long a label takes to be known, if no column says.",
        '# label_delay = "30d"',
        "",
        tomli_w.dumps(settings),
        *_questions(roles),
        *(f"# Left out: {shown(h)}, {use}" for h, use in uses.items() if use not in settings),
    ]
    return "\n".join(lines).rstrip() + "\n"


def _sample(reader: pa.RecordBatchReader) -> list[_Column]:
    batch = next(gathered(map(without_views, reader)), empty_batch(reader.schema))
    return [
        _Column(header.strip(), as_value(as_text(cells)))
        for header, cells in zip(batch.schema.names, batch.columns, strict=True)
        if header.strip() not in ("", FAULT)
        and not (pa.types.is_nested(cells.type) or "binary" in str(cells.type))
    ]


def _questions(roles: dict[str, _Column | None]) -> list[str]:
    """What the user must add, as lines to uncomment."""
    lines = [
        f'# {role} = ""  # Not found{"; required" * (role in ("event_time", "amount"))}.'
        for role, column in roles.items()
        if column is None
    ]
    time, label = roles["event_time"], roles["is_fraud"]
    if time and time.mostly(r"^\d\d?[-/. ]\d\d?[-/. ]"):
        lines.append('# date_order = "day-first"  # Or "month-first".')
    elif time and time.mostly(r"^\d{1,8}([.,]\d*)?$") and not time.mostly(r"^(19|20)\d{6}$"):
        lines += ['# time_unit = "seconds"', "# time_origin = 2024-01-01T00:00:00"]
    words = label.distinct.to_pylist() if label else []
    if unknown := [shown(word) for word in words if label_word(word) not in meanings(None)]:
        lines.append(f"# Sort these labels into the lists below: {', '.join(unknown)}")
        lines += [f"# {kind}_words = []" for kind in ("fraud", "genuine", "unlabelled")]
    return lines


def _is_personal(column: _Column) -> bool:
    return bool(_PERSONAL.search(column.words.lower())) or column.mostly(r".@.+\.")


def _use(column: _Column, frauds: pa.Array | None) -> str:
    """`numbers`, `categories`, or why the column is neither."""
    words, distinct = column.words.lower(), len(column.distinct)
    if _is_personal(column):
        return "personal"
    if _AFTERWARDS.search(words) or _gives_away(column, frauds):
        return "may give away the label"
    if distinct < 2:
        return "empty or constant"
    if column.mostly(_DATE) or column.mostly(_CLOCK) or re.fullmatch(_COUNTED_TIME[0], words):
        return "a time; list it under dates if its age matters"
    is_id = re.search(rf"\b{_ID}$|^(index|row|unnamed \d+|column ?\d+)$|^index level", words)
    if is_id or column.mostly(r"^\d([ -]?\d){10,}$") or _counts_rows(column):
        return "an id"
    if column.mostly(_NUMBER) and not re.search(r"\b(code|mcc|type|mode)\b", words):
        return "numbers"
    few = distinct <= min(MAX_CATEGORIES, max(len(column.cells) // 2, 2))
    return "categories" if few else "too many different values"


def _counts_rows(column: _Column) -> bool:
    if len(column.distinct) < max(len(column.cells), 10):
        return False
    if not pc.all(pc.match_substring_regex(column.cells, r"^\d{1,9}$")).as_py():
        return False
    return bool(np.ptp(column.cells.cast(pa.int64()).to_numpy()) == len(column.cells) - 1)


def _frauds(label: _Column) -> pa.Array:
    """Where the words are unknown, all but the commonest stand for fraud."""
    known, words = meanings(None), label.distinct.to_pylist()
    verdicts = [known.get(label_word(word)) for word in words]
    if words and not {True, False} <= set(verdicts):
        commonest = max(words, key=lambda word: pc.sum(pc.equal(label.cells, word)).as_py())
        verdicts = [word != commonest for word in words]
    return pa.array(verdicts, pa.bool_()).take(pc.index_in(label.cells, label.distinct))


def _gives_away(column: _Column, frauds: pa.Array | None) -> bool:
    """Whether a column's values, its gaps or one threshold on it all but spell the label."""
    if frauds is None:
        return False
    cells, fraud = column.cells.filter(frauds.is_valid()), np.asarray(frauds.drop_null(), bool)
    if min(fraud.sum(), (~fraud).sum()) < LEAK_MIN_ROWS:
        return False
    guesses = [np.asarray(cells.is_null()), np.asarray(cells.is_valid())]
    if len(column.distinct) <= len(cells) // 10:
        codes = cells.dictionary_encode(null_encoding="encode").indices.to_numpy()
        guesses.append((np.bincount(codes, fraud) / np.bincount(codes) > 0.5)[codes])
    plain = pc.if_else(pc.match_substring_regex(cells, r"^-?\d+(\.\d+)?(e-?\d+)?$"), cells, None)
    if plain.null_count == 0:
        values = plain.cast(pa.float64()).to_numpy()
        guesses += [v >= np.sort(v)[-fraud.sum()] for v in (values, -values)]
    return any((g & fraud).sum() >= LEAK_SHARE * max(g.sum(), fraud.sum()) for g in guesses)
