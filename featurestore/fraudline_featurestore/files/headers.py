"""Matches column names whatever their case and spacing, and quotes a file's text safely."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from fraudline_featurestore.errors import InvalidInputError

FAULT = "__fraudline_fault__"
"""A reserved text column of a raw stream: why the row could not be read, else null."""

CARD_LIKE = r"\d([ .-]?\d){10,}"
"""Digits that might be a card number. In a shifted row, any cell can hold one."""
MASK = "[digits]"
MAX_SHOWN = 40


def header_key(header: str) -> str:
    """Equal for `is_fraud`, `isFraud` and `Is Fraud?`."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\W_]+", "", folded) or folded.strip()


def find_column(headers: Sequence[str], column: str | None) -> int | None:
    """Where a column is. Among headers that differ only in spelling, the exact one wins."""
    if column is None:
        return None
    key = header_key(column)
    found = [i for i, header in enumerate(headers) if header.strip() == column] or [
        i for i, header in enumerate(headers) if header_key(header) == key
    ]
    if len(found) > 1:
        raise InvalidInputError(
            f"{len(found)} columns are named {shown(column)}. Rename or remove all but one."
        )
    return found[0] if found else None


def shown(text: str) -> str:
    """Text from a file as a message may quote it."""
    return repr(re.sub(CARD_LIKE, MASK, text)[:MAX_SHOWN])


def listed(texts: Iterable[str], limit: int = 30) -> str:
    quoted = [shown(text) for text in texts if text != FAULT]
    return ", ".join(quoted[:limit]) + (", ..." if len(quoted) > limit else "")
