"""Picks an event's cells out of a batch, and hashes its ids before anything can reach a disk."""

from collections.abc import Sequence
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from fraudline_featurestore.fields import MAX_TEXT
from fraudline_featurestore.files.cells import as_category, as_date, as_value
from fraudline_featurestore.files.raw import Cells
from fraudline_featurestore.files.schema import Schema
from fraudline_featurestore.keys import ENTITIES, Entity, Hasher

REMEMBERED_IDS = 500_000
"""Cards recur from batch to batch, and hashing is the slowest step of staging."""


class EventCells:
    """Makes the columns of the raw table, under the names that they have once staged."""

    def __init__(self, schema: Schema, hasher: Hasher) -> None:
        self._schema = schema
        self._key = {e: lru_cache(REMEMBERED_IDS)(partial(_key, hasher, e)) for e in ENTITIES}

    def __call__(self, cells: Cells) -> dict[str, pa.Array]:
        schema = self._schema
        return {
            "transaction_id": cells.ids(schema.transaction_id),
            "card": self._keys(cells, schema.card_id, "card"),
            "merchant": self._keys(cells, schema.merchant_id, "merchant"),
            "event_time": _time(cells, schema.event_time),
            "amount": cells.read(schema.amount, as_value),
            "category": cells.read(schema.category, as_category),
            **{f"numbers.{c}": cells.read(c, as_value) for c in schema.numbers},
            **{f"dates.{c}": cells.read(c, as_date) for c in schema.dates},
            **{f"categories.{c}": cells.read(c, as_category) for c in schema.categories},
            "is_fraud": cells.read(schema.is_fraud, as_value),
            "known_time": cells.read(schema.known_time, as_value),
        }

    def _keys(self, cells: Cells, columns: Sequence[str], entity: Entity) -> pa.Array:
        parts = [cells.ids(column) for column in columns] or [cells.ids(None)]
        ids = pc.binary_join_element_wise(*parts, ":").dictionary_encode(null_encoding="encode")
        keys = list(map(self._key[entity], ids.dictionary.to_numpy(zero_copy_only=False)))
        return pa.array(keys, pa.int64()).take(ids.indices)


def _key(hasher: Hasher, entity: Entity, text: str | None) -> int | None:
    """None marks an id that is too long."""
    return None if text and len(text) > MAX_TEXT else hasher.key(entity, text)


def _time(cells: Cells, columns: Sequence[str]) -> pa.Array:
    if len(columns) == 1:
        return cells.read(columns[0], as_value)
    parts = [cells.read(column, as_category) for column in columns]
    if len(parts) > 2:
        parts[:3] = [pc.binary_join_element_wise(*parts[:3], "-")]
    # A spreadsheet or pandas keeps a date as its midnight.
    date = pc.replace_substring_regex(parts[0], r"[ T]00:00:00(\.0+)?$", "")
    return pc.binary_join_element_wise(date, *parts[1:], " ")
