"""History: append-only Parquet parts, and the journal's tail that is not yet in them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fraudline_featurestore import decisions, sql
from fraudline_featurestore.durable import replacing
from fraudline_featurestore.events import events_table
from fraudline_featurestore.fields import Fields
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.labels import LABEL_COLUMNS
from fraudline_featurestore.store.live import Entry, Kind, LiveStore
from fraudline_featurestore.workspace import FORMAT, Workspace

_PART_BYTES = 64 << 20
_EXPIRED_AT_ONCE = 500


def bulk_entry(kind: Kind, rows: pa.RecordBatch, after_seq: int, now: int) -> Entry:
    """A journal entry that numbers `rows` from just after `after_seq`."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write(rows)
    return Entry(after_seq + len(rows), kind, now, sink.getvalue().to_pybytes())


def attach(db: sql.Database, workspace: Workspace, live: LiveStore) -> int:
    """Shows what is committed as the views `transactions` and `labels`. Returns the last seq."""
    with live.reading():
        drained, last = live.drained_seq(), live.last_seq()
        fields = workspace.facts.fields
        for number, entries in enumerate(_portions(live.entries(drained), at_least_one=True)):
            tail = _tables(entries, fields, with_decisions=False)
            for name, table in tail.items():
                relation = db.from_arrow(table)
                (relation.insert_into if number else relation.create)(f"{name}_tail")
    for name in tail:
        # A drain that was killed may have left a part that the journal still covers.
        paths = [path for path in parts(workspace, name) if int(path.stem) <= drained]
        stored = f"UNION ALL BY NAME FROM {read_parts(paths)}" if paths else ""
        db.execute(f"CREATE VIEW {name} AS FROM {name}_tail {stored}")
    return last


def drain(workspace: Workspace, live: LiveStore, now: int) -> None:
    """Moves what is committed into new parts, then forgets answers older than the retry window."""
    with workspace.lock("drain"):
        last = live.last_seq()
        while (drained := live.drained_seq()) < last:
            with live.reading():
                entries = next(_portions(live.entries(drained)))
            for name, table in _tables(entries, workspace.facts.fields).items():
                if len(table):
                    # Named by where it starts: a drain that is run again replaces its own part.
                    with writing_part(workspace, name, drained + 1, table.schema) as part:
                        part.write(table)
            with live.writing():
                spent = (entry.seq for entry in entries if entry.kind != Kind.DECISION)
                live.mark_drained(entries[-1].seq, spent)
        expired = _EXPIRED_AT_ONCE
        while expired == _EXPIRED_AT_ONCE:
            with live.writing():
                expired = live.expire(now - micros(workspace.settings.retry_window), expired)


def is_ahead_of(workspace: Workspace, live: LiveStore) -> bool:
    """Whether history holds commits that the store does not know, as an old copy would not."""
    newest = 0
    with suppress(FileNotFoundError):  # Erased meanwhile.
        for part in parts(workspace, "transactions")[-1:]:
            groups = map((footer := pq.read_metadata(part)).row_group, range(footer.num_row_groups))
            newest = max(group.column(0).statistics.max for group in groups)
    return newest > live.last_seq()


def parts(workspace: Workspace, name: str) -> list[Path]:
    return sorted((workspace.history / name).glob("*.parquet"))


def read_parts(paths: Iterable[Path]) -> str:
    files = ", ".join(sql.literal(str(path)) for path in paths)
    return f"read_parquet([{files}], union_by_name = true, hive_partitioning = false)"


@contextmanager
def writing_part(
    workspace: Workspace, name: str, number: int, schema: pa.Schema
) -> Iterator[pq.ParquetWriter]:
    folder = workspace.history / name
    folder.mkdir(exist_ok=True)
    versioned = schema.with_metadata({"fraudline_format": str(FORMAT)})
    with (
        replacing(folder / f"{number:015d}.parquet") as draft,
        pq.ParquetWriter(draft, versioned, compression="zstd") as writer,
    ):
        yield writer


def _portions(entries: Iterable[Entry], *, at_least_one: bool = False) -> Iterator[list[Entry]]:
    portion: list[Entry] = []
    size = 0
    for entry in entries:
        portion.append(entry)
        size += len(entry.payload)
        if size >= _PART_BYTES:
            yield portion
            portion, size = [], 0
    if portion or at_least_one:
        yield portion


def _tables(
    entries: list[Entry], fields: Fields, *, with_decisions: bool = True
) -> dict[str, pa.Table]:
    def bulk(kind: Kind, first: pa.Table) -> pa.Table:
        rest = [_bulk_rows(entry) for entry in entries if entry.kind == kind]
        return pa.concat_tables([first, *rest], promote_options="default").combine_chunks()

    answered = [entry for entry in entries if entry.kind == Kind.DECISION]
    records = [decisions.decode(entry.payload) for entry in answered]
    seqs = [entry.seq for entry in answered]
    scored = _with_seq(events_table([record.event for record in records], fields), seqs)
    tables = {
        "transactions": bulk(Kind.TRANSACTIONS, scored),
        "labels": bulk(Kind.LABELS, _with_seq(LABEL_COLUMNS.empty_table(), [])),
    }
    if with_decisions:
        tables["decisions"] = _with_seq(decisions.decisions_table(records), seqs)
    return tables


def _bulk_rows(entry: Entry) -> pa.Table:
    rows = pa.ipc.open_stream(entry.payload).read_all()
    return _with_seq(rows, np.arange(entry.seq - len(rows), entry.seq) + 1)


def _with_seq(rows: pa.Table, seqs: Iterable[int]) -> pa.Table:
    return rows.add_column(0, "seq", pa.array(seqs, pa.int64()))
