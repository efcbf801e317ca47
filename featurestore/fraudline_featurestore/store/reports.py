"""Committing label reports: to history, and to the frauds known at each merchant."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto

import msgspec
import numpy as np
import pyarrow as pa

from fraudline_featurestore.kernels.merchants import FRAUD, FRAUDS_KEPT
from fraudline_featurestore.keys import NO_KEY
from fraudline_featurestore.labels import LABEL_COLUMNS, Label, Report, Spell, fraud_spells
from fraudline_featurestore.store.history import bulk_entry
from fraudline_featurestore.store.live import FRAUDS, Kind, Known, LiveStore

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Report]).decode


class Outcome(Enum):
    NEW = auto()
    REPEATED = auto()
    UNMATCHED = auto()


def reports_of(known: Known) -> list[Report]:
    return _decode(known.reports) if known.reports else []


def apply_labels(live: LiveStore, labels: Sequence[Label]) -> list[Outcome]:
    """Updates the live views, inside `live.writing()`. A report made before changes nothing."""
    ids = list(dict.fromkeys(label.transaction_id for label in labels))
    found = dict(zip(ids, live.known(ids), strict=True))
    changed: dict[str, list[Report]] = {}
    at_merchant: defaultdict[int, dict[str, Known]] = defaultdict(dict)
    outcomes = []
    for label in labels:
        id_, report = label.transaction_id, (label.is_fraud, label.known_time)
        if (known := found[id_]) is None:
            outcomes.append(Outcome.UNMATCHED)
        elif report in (reports := changed.get(id_) or reports_of(known)):
            outcomes.append(Outcome.REPEATED)
        else:
            outcomes.append(Outcome.NEW)
            changed[id_] = [*reports, report]
            if (label.is_fraud or reports) and known.merchant != NO_KEY:
                at_merchant[known.merchant][id_] = known
    live.put_reports({id_: _encode(reports) for id_, reports in changed.items()})
    for merchant, transactions in at_merchant.items():
        old: list[Spell] = []
        new: list[Spell] = []
        for id_, known in transactions.items():
            old += fraud_spells(id_, known.time, known.amount, reports_of(known))
            new += fraud_spells(id_, known.time, known.amount, changed[id_])
        _replace_spells(live, merchant, old, new)
    return outcomes


def commit_labels(live: LiveStore, labels: Sequence[Label], now: int) -> list[Outcome]:
    """Applies the reports and journals the new ones, inside `live.writing()`."""
    outcomes = apply_labels(live, labels)
    new = [label for label, outcome in zip(labels, outcomes, strict=True) if outcome is Outcome.NEW]
    if new:
        columns = [[getattr(label, name) for label in new] for name in LABEL_COLUMNS.names]
        rows = pa.record_batch(columns, schema=LABEL_COLUMNS)
        live.append([bulk_entry(Kind.LABELS, rows, live.last_seq(), now)])
    return outcomes


def withdraw_labels(live: LiveStore, transactions: Mapping[str, Known]) -> None:
    for id_, known in transactions.items():
        if spells := fraud_spells(id_, known.time, known.amount, reports_of(known)):
            _replace_spells(live, known.merchant, spells, [])


def _replace_spells(live: LiveStore, merchant: int, old: list[Spell], new: list[Spell]) -> None:
    (packed,) = live.values(FRAUDS, [merchant])
    gone = set(np.array(old, FRAUD).tolist())
    kept = [spell for spell in np.frombuffer(packed, FRAUD).tolist() if spell not in gone]
    live.put_values(
        FRAUDS, [merchant], [np.array(sorted(kept + new)[-FRAUDS_KEPT:], FRAUD).tobytes()]
    )
