"""The words for fraud and genuine, and the columns of a file that reports labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.headers import header_key, shown
from fraudline_featurestore.files.raw import TABLE, Column, Example
from fraudline_featurestore.files.schema import Schema
from fraudline_featurestore.sql import literal

FRAUD_WORDS = ("1", "true", "t", "yes", "y", "fraud", "fraudulent", "chargeback")
GENUINE_WORDS = (
    *("0", "false", "no", "n", "genuine", "legit", "legitimate", "safe", "normal"),
    *("not fraud", "no fraud", "non fraud", "nonfraud", "not fraudulent", "non fraudulent"),
)
UNLABELLED_WORDS = ("not reviewed", "unreviewed", "unlabelled", "unlabeled", "unknown", "pending")

VERDICT_HEADERS = ("is_fraud", "fraud", "fraud_flag", "fraud_label", "label", "verdict", "class")
KNOWN_TIME_HEADERS = (
    *("known_time", "known_at", "chargeback_time", "chargeback_date"),
    *("reported_at", "report_time", "report_date", "reported_date"),
)
_MAX_SPELLINGS = 1000


@dataclass(frozen=True)
class LabelColumns:
    """The headers of a label file's columns, or None for those it lacks."""

    transaction_id: str | None
    is_fraud: str | None
    known_time: str | None

    @classmethod
    def find(cls, headers: Sequence[str], stored: Schema | None) -> Self:
        by_key = {header_key(header): header.strip() for header in headers}

        def first(role: str, usual: Sequence[str]) -> str | None:
            names = filter(None, (getattr(stored, role, None), *usual))
            return next((by_key[key] for key in map(header_key, names) if key in by_key), None)

        return cls(
            first("transaction_id", ["transaction_id"]),
            first("is_fraud", VERDICT_HEADERS),
            first("known_time", KNOWN_TIME_HEADERS),
        )


def label_word(text: str) -> str:
    """A label without its spelling: `1.0` is `1`, and `Non-Fraud` is `non fraud`."""
    whole = re.sub(r"^(-?\d+)[.,]0*$", r"\1", text.strip())
    return re.sub(r"(?<=\w)[-_\s]+", " ", whole).casefold().rstrip(".")


def meanings(schema: Schema | None) -> dict[str, bool | None]:
    groups: list[tuple[Sequence[str], bool | None]] = [
        (FRAUD_WORDS, True),
        (GENUINE_WORDS, False),
        (UNLABELLED_WORDS, None),
    ]
    if schema:
        groups += [
            (schema.fraud_words, True),
            (schema.genuine_words, False),
            (schema.unlabelled_words, None),
        ]
    return {label_word(word): meaning for words, meaning in groups for word in words}


def label_value(column: Column, schema: Schema | None, usable: str) -> str:
    """A BOOLEAN, null when unlabelled. Refuses an unknown word in a row that is `usable`."""
    found = column.db.execute(
        f"""SELECT {column.sql}::VARCHAR, min("row") AS first FROM {TABLE}
        WHERE {column.sql} IS NOT NULL AND {usable}
        GROUP BY {column.sql} ORDER BY first LIMIT {_MAX_SPELLINGS}"""
    ).fetchall()
    known = meanings(schema)
    # Alone, `F` could as well stand for fraud.
    if any(label_word(text) == "t" for text, _ in found):
        known.setdefault("f", False)
    branches = ["WHEN NULL THEN NULL::BOOLEAN"]
    for text, row in found:
        word = label_word(text)
        if word not in known and header_key(text) != header_key(column.header):
            raise InvalidInputError(
                f"{shown(column.header)} has an unknown label ({Example(row, text)}). Write 1 for "
                "fraud and 0 for genuine, or list the word under fraud_words, genuine_words or "
                "unlabelled_words in a schema (--schema)."
            )
        if known.get(word) is not None:
            branches.append(f"WHEN {literal(text)} THEN {known[word]}")
    return f"CASE {column.sql} {' '.join(branches)} END"
