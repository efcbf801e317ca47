"""A release's whole graph as its latest refresh left it, and how to go back from there."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fraudline_featurestore.durable import replacing
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import key_text
from fraudline_featurestore.labels import FOREVER
from fraudline_featurestore.offline.graph_nodes import GraphNodes
from fraudline_featurestore.offline.node_refresh import rows_of
from fraudline_featurestore.sql import Database, literal, one_row
from fraudline_featurestore.store import history
from fraudline_featurestore.store.nodes import NODE_VIEW, state_record
from fraudline_featurestore.store.snapshots import Mark
from fraudline_featurestore.workspace import FORMAT, Workspace, check_format

_FOLDER = "graph_checkpoints"


@dataclass(frozen=True)
class Checkpoint:
    release: str
    nodes: GraphNodes
    marks: tuple[Mark, ...] = (Mark(),)
    """Of every refresh so far, by which an audit tells what an answer could see."""
    created: int = 0
    """The stamp of the latest refresh's rows in history."""

    @staticmethod
    def load(workspace: Workspace, release: str, width: int) -> Checkpoint:
        """Without a file it has no nodes, and all of history is still to come."""
        path = _path(workspace, release)
        try:
            with path.open("rb") as file:
                table = pq.ParquetFile(file).read()
        except FileNotFoundError:
            return Checkpoint(release, GraphNodes.none(width))
        check_format(path, int(table.schema.metadata[b"fraudline_format"]))
        packed = table["record"].combine_chunks().buffers()[1]
        records = np.frombuffer(packed, state_record(width), len(table)).copy()
        nodes = GraphNodes(table["key"].to_numpy().copy(), records)
        marks, created = json.loads(table.schema.metadata[b"refreshes"])
        return Checkpoint(release, nodes, tuple(map(Mark._make, marks)), created)

    def save(self, workspace: Workspace) -> None:
        size, path = len(self.nodes), _path(workspace, self.release)
        records = self.nodes.records[:size]
        packed = pa.Array.from_buffers(
            pa.binary(records.itemsize), size, [None, pa.py_buffer(records)]
        )
        refreshes = json.dumps([self.marks, self.created])
        metadata = {"fraudline_format": str(FORMAT), "refreshes": refreshes}
        table = pa.table({"key": self.nodes.keys[:size], "record": packed}, metadata=metadata)
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            pq.write_table(table, draft, compression="none", use_dictionary=False)

    def sound_until(self, db: Database, workspace: Workspace, events: str) -> int:
        """The last cutoff up to which the stored states hold just these events.

        They are those of history, less any of the latest commits, and then a file's.
        """
        mark = self.marks[-1]
        (stored,) = one_row(db, "SELECT coalesce(max(seq), 0) FROM transactions")
        (given,) = one_row(db, f"SELECT coalesce(max(seq), 0) FROM {events}")
        (first,) = one_row(
            db,
            f"""SELECT epoch_us(least(
                (SELECT min(event_time) FROM {events} WHERE seq > {min(mark.seq, stored)}),
                (SELECT min(event_time) FROM transactions WHERE seq > {given})))""",
        )
        return min(mark.cutoff, FOREVER if first is None else workspace.calendar.cutoff(first))

    def rewind(self, db: Database, workspace: Workspace, cutoff: int) -> None:
        """Gives each node its state as of then. History has those older than a node's two."""
        rows = self.nodes.records["rows"]
        ahead, lost = (np.flatnonzero(rows["cutoff"][:, k] > cutoff) for k in range(2))
        rows[ahead, 0], rows[ahead, 1] = rows[ahead, 1], 0
        rows[lost, 0] = 0
        if len(lost):
            keys, found = self._stored(db, workspace, self.nodes.keys[lost], cutoff)
            rows[self.nodes.slots(keys), 0] = found

    def _stored(
        self, db: Database, workspace: Workspace, keys: Array, cutoff: int
    ) -> tuple[Array, Array]:
        db.execute("DROP TABLE IF EXISTS rewound")
        texts = [key_text(key) for key in keys.tolist()]
        db.from_arrow(pa.table({"key": keys, "node_key": texts})).create("rewound")
        stored = f"""(FROM {history.read_parts(history.parts(workspace, NODE_VIEW))}
            WHERE release = {literal(self.release)} AND cutoff <= make_timestamptz({cutoff}))"""
        found = db.execute(
            f"""FROM {stored} JOIN (
                SELECT key, node_key, max(cutoff) AS cutoff
                FROM {stored} JOIN rewound USING (node_key) GROUP BY ALL
            ) USING (node_key, cutoff)
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY created DESC) = 1"""
        ).to_arrow_table()
        width = self.nodes.records["rows"]["state"].shape[-1]
        return found["key"].to_numpy(), rows_of(found, width)


def between(events: str, start: int, end: int) -> str:
    """In a form by which DuckDB skips the parts of history that lie outside."""
    first, last = (f"make_timestamptz({time})" for time in (start, end))
    return f"(FROM {events} WHERE event_time >= {first} AND event_time < {last})"


def drop_checkpoints(workspace: Workspace, keep: Iterable[str]) -> None:
    """Of every release but these, and whatever a killed refresh left half written."""
    kept = {_path(workspace, release) for release in keep}
    for path in set((workspace.history / _FOLDER).glob("*")) - kept:
        path.unlink()


def _path(workspace: Workspace, release: str) -> Path:
    return workspace.history / _FOLDER / f"{release}.parquet"
