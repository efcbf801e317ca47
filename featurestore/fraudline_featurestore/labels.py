"""Label reports, and the spells during which they make a transaction count as fraud."""

import zlib
from collections.abc import Sequence

import msgspec
import pyarrow as pa

from fraudline_featurestore.fields import TIME

FOREVER = 2**63 - 1

LABEL_COLUMNS = pa.schema(
    {"transaction_id": pa.string(), "is_fraud": pa.bool_(), "known_time": TIME}
)

Report = tuple[bool, int | None]
"""A verdict and when it became known. Without that time it is a target, but never a feature."""
Spell = tuple[int, int, int, float, int]
"""The fields of `kernels.merchants.FRAUD`."""


class Label(msgspec.Struct, frozen=True, gc=False):
    transaction_id: str
    is_fraud: bool
    known_time: int | None


def id_code(transaction_id: str) -> int:
    return zlib.crc32(transaction_id.encode())


def fraud_spells(
    transaction_id: str, time: int, amount: float, reports: Sequence[Report]
) -> list[Spell]:
    """From one transaction's reports in commit order. Each overrules the earlier, once known."""
    spells, until = [], FOREVER
    for is_fraud, known in reversed(reports):
        if known is not None:
            known = max(known, time)
            if is_fraud:
                spells.append((known, time, id_code(transaction_id), amount, until))
            until = min(until, known)
    return spells
