"""Authorization attempts behind the door: one at a time, and as the kernels' arrays."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraudline_featurestore.fields import Fields
from fraudline_featurestore.kernels.cards import EVENT
from fraudline_featurestore.kernels.compiled import Array


class Event(msgspec.Struct, frozen=True, array_like=True):
    """One transaction, with hashed keys and its time in microseconds since 1970."""

    transaction_id: str
    card: int
    merchant: int
    time: int
    amount: float
    category: str | None
    extras: dict[str, float | str]
    """By column, as `Fields` names them."""


def category_code(category: str | None) -> int:
    """The same in every release, so that live state outlives them. 0 is for none."""
    return zlib.crc32(category.encode()) if category else 0


@dataclass(frozen=True, slots=True)
class Extras:
    """The values of a release's `Fields`: numbers and dates (NaN if missing), category codes."""

    numbers: Array
    codes: Array

    @staticmethod
    def of_events(events: Sequence[Event], fields: Fields) -> Extras:
        numeric, text = fields.numeric_columns, fields.text_columns
        numbers = [[event.extras.get(name, nan) for name in numeric] for event in events]
        codes = [[category_code(str(e.extras.get(name, ""))) for name in text] for e in events]
        return Extras(np.array(numbers, np.float64), np.array(codes, np.uint32))

    @staticmethod
    def of_batch(batch: pa.RecordBatch, fields: Fields) -> Extras:
        numbers = np.empty((len(batch), len(fields.numeric_columns)))
        codes = np.empty((len(batch), len(fields.text_columns)), np.uint32)
        for k, name in enumerate(fields.numeric_columns):
            numbers[:, k] = batch[name].to_numpy(zero_copy_only=False)
        for k, name in enumerate(fields.text_columns):
            codes[:, k] = _category_codes(batch[name])
        return Extras(numbers, codes)


def pack_events(events: Sequence[Event]) -> Array:
    return np.array(
        [(e.time, e.merchant, e.amount, category_code(e.category)) for e in events], EVENT
    )


def pack_batch(batch: pa.RecordBatch) -> Array:
    packed = np.empty(len(batch), EVENT)
    packed["time"] = batch["event_time"].cast(pa.int64()).to_numpy()
    packed["merchant"] = batch["merchant"].to_numpy()
    packed["amount"] = batch["amount"].to_numpy()
    packed["category"] = _category_codes(batch["category"])
    return packed


def events_table(events: Sequence[Event], fields: Fields) -> pa.Table:
    """The events under `fields.columns`."""
    core = zip(*(msgspec.structs.astuple(event)[:-1] for event in events), strict=True)
    extras = (
        [event.extras.get(name) for event in events]
        for name in fields.numeric_columns + fields.text_columns
    )
    return (
        pa.table([*core, *extras], schema=fields.columns)
        if events
        else fields.columns.empty_table()
    )


def _category_codes(column: pa.Array) -> Array:
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    codes = np.array([category_code(text) for text in encoded.dictionary.to_pylist()], np.uint32)
    found: Array = codes[encoded.indices.to_numpy()]
    return found
