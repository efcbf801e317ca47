"""Reads JSON Lines as text, keeping each malformed line in its place."""

from pathlib import Path

import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.cells import THREE_DECIMALS
from fraudline_featurestore.files.headers import FAULT
from fraudline_featurestore.files.piping import pieces, query_text
from fraudline_featurestore.files.tables import Batches, Source, text_columns
from fraudline_featurestore.sql import literal

MAX_KEYS = 2000


def json_lines_source(path: Path, encoding: str | None) -> Source:
    # Writers leave out nulls, so a key such as the label may first appear on the last line.
    found: dict[str, None] = {}
    for piece in pieces(path, encoding):
        found |= dict.fromkeys(query_text(path, piece, _keys_query)["key"].to_pylist())
        if len(found) > MAX_KEYS:
            break
    keys = [key for key in found if key != FAULT]
    if not 0 < len(keys) <= MAX_KEYS:
        raise InvalidInputError(f"{path} is not JSON Lines: one transaction's object a line.")
    columns = text_columns([*keys, FAULT])
    pointers = ", ".join(literal("/" + k.replace("~", "~0").replace("/", "~1")) for k in keys)
    cells = ", ".join(
        f"""if(kinds[{n}] = 'DOUBLE', regexp_replace(cells[{n}], '{THREE_DECIMALS}', '\\10'),
            cells[{n}])"""
        for n in range(1, len(keys) + 1)
    )

    def query(pipe: str) -> str:
        return f"""SELECT {cells}, if(is_object, NULL, 'the line is not a JSON object')
            FROM (SELECT json_extract_string(json, [{pointers}]) AS cells,
                json_type(json, [{pointers}]) AS kinds, starts_with(json, '{{') AS is_object
                FROM {_scan(pipe)})"""

    def batches() -> Batches:
        for piece in pieces(path, encoding):
            for batch in query_text(path, piece, query).to_batches():
                yield pa.RecordBatch.from_arrays(batch.columns, schema=columns)

    return Source(path, columns, batches)


def _keys_query(pipe: str) -> str:
    return f"""SELECT key FROM (SELECT unnest(keys) AS key, generate_subscripts(keys, 1) AS place
            FROM (SELECT DISTINCT json_keys(json) AS keys FROM {_scan(pipe)}))
        GROUP BY key ORDER BY max(place), key"""


def _scan(pipe: str) -> str:
    return f"read_ndjson_objects({pipe}, ignore_errors = true)"
