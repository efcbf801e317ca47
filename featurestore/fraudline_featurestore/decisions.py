"""The record of an answer: what was asked, what the model saw, and what was said."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa

from fraudline_featurestore.events import Event
from fraudline_featurestore.fields import CORE_COLUMNS, TIME, Fields

Verdict = Literal["approve", "review", "decline"]
VERDICTS: tuple[Verdict, ...] = ("approve", "review", "decline")

Note = tuple[str, str]
"""A reason or a warning: a stable code, and text for people."""


class Decision(msgspec.Struct, frozen=True, array_like=True):
    event: Event
    digest: bytes
    """Of the request's `numbers` and `categories`, with the keys that the event leaves out."""
    score: float
    verdict: Verdict
    reasons: tuple[Note, ...]
    warnings: tuple[Note, ...]
    model: str
    release: str
    review_threshold: float
    decline_threshold: float
    snapshot_time: int
    stale: bool
    partial_context: bool
    fallback: bool
    decided_time: int
    features: bytes
    """Little-endian float32 values, in the order of the release's features."""

    @property
    def marks(self) -> list[str]:
        return [mark for mark in ("stale", "partial_context", "fallback") if getattr(self, mark)]


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Decision).decode

_NOTES = pa.list_(pa.struct({"code": pa.string(), "text": pa.string()}))
_PLAIN = pa.schema(
    {
        "digest": pa.binary(),
        "score": pa.float64(),
        "verdict": pa.string(),
        "reasons": _NOTES,
        "warnings": _NOTES,
        "model": pa.string(),
        "release": pa.string(),
        "review_threshold": pa.float64(),
        "decline_threshold": pa.float64(),
        "snapshot_time": TIME,
        "stale": pa.bool_(),
        "partial_context": pa.bool_(),
        "fallback": pa.bool_(),
        "decided_time": TIME,
    }
)


def decisions_table(decisions: Sequence[Decision]) -> pa.Table:
    """One row for each. The event itself is in the transactions, under the same id."""
    features = [np.frombuffer(decision.features, "<f4") for decision in decisions]
    return pa.table(
        {
            "transaction_id": pa.array([d.event.transaction_id for d in decisions], pa.string()),
            **{f.name: pa.array([getattr(d, f.name) for d in decisions], f.type) for f in _PLAIN},
            "features": pa.array(features, pa.list_(pa.float32())),
        }
    )


def from_batch(batch: pa.RecordBatch, fields: Fields) -> list[Decision]:
    """The inverse of `decisions_table`, for its rows joined with their transactions."""
    numeric = pa.schema([f.with_type(pa.int64()) if f.type == TIME else f for f in batch.schema])
    extras, decisions = fields.numeric_columns + fields.text_columns, []
    for row in batch.cast(numeric).to_pylist():
        core = [row[name] for name in CORE_COLUMNS.names]
        event = [*core, {name: row[name] for name in extras if row[name] is not None}]
        row |= {
            "event": event,
            "features": np.array(row["features"], "<f4").tobytes(),
            **{
                notes: [(n["code"], n["text"]) for n in row[notes]]
                for notes in ("reasons", "warnings")
            },
        }
        decisions.append(msgspec.convert([row[f] for f in Decision.__struct_fields__], Decision))
    return decisions
