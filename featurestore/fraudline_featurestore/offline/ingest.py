"""Loads staged transactions and labels into history and live state, without scoring them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from fraudline_featurestore.events import pack_batch
from fraudline_featurestore.files.layouts import is_label_file
from fraudline_featurestore.files.staging import Staged, summary
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.labels import LABEL_COLUMNS, Label
from fraudline_featurestore.offline import timeline
from fraudline_featurestore.offline.intake import (
    Reading,
    date_reports,
    stage_reports,
    stage_rows,
)
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.store import history
from fraudline_featurestore.store.live import Kind, LiveStore
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.store.reports import Outcome, commit_labels
from fraudline_featurestore.store.views import Arrival
from fraudline_featurestore.workspace import Workspace

_ROWS_ALONE = 100_000
_ROWS_BESIDE_GATEWAY = 256
"""A commit holds up Score for as long as it takes, so beside a gateway it is small."""


@dataclass
class Loaded:
    added: int = 0
    repeated: int = 0
    labels: Counter[Outcome] = field(default_factory=Counter)
    timeless: int = 0
    """Labels without a known time."""

    def count_labels(self, labels: list[Label], outcomes: list[Outcome]) -> None:
        self.labels.update(outcomes)
        self.timeless += sum(label.known_time is None for label in labels)


def ingest(
    workspace: Workspace,
    reader: pa.RecordBatchReader,
    reading: Reading,
    now: int,
    progress: Progress,
) -> tuple[Staged, Loaded]:
    """A file of transactions or of labels. With too many bad rows, nothing is loaded."""
    stored, headers = workspace.facts.file_schema, reader.schema.names
    with workspace.database() as db:
        progress("Reading", None)
        if reading.schema is None and is_label_file(headers, stored):
            schema = reading.applied_to(stored, workspace)
            staged = stage_reports(db, workspace, reader, schema)
            timeline.merge(db, workspace)
            date_reports(db, schema)
            return staged, ingest_reports(db, workspace, now)
        schema = reading.schema_for(headers, workspace)
        stage_rows(db, workspace, reader, schema, now)
        timeline.merge(db, workspace)
        staged = summary(db, "rows")
        staged.require_usable(workspace.settings.max_bad_share)
        workspace.adopt(schema)
        return staged, ingest_rows(db, workspace, now, progress)


def ingest_rows(db: Database, workspace: Workspace, now: int, progress: Progress) -> Loaded:
    """Commits the good staged `rows` in time order. If it is killed, running it again ends it."""
    loaded = Loaded()
    advance = progress(
        "Loading history", one_row(db, "SELECT count(*) - count(error) FROM rows")[0]
    )
    query = 'FROM rows WHERE error IS NULL ORDER BY event_time, "row"'
    columns = workspace.facts.fields.columns

    def commit(rows: pa.RecordBatch, labels: list[Label]) -> tuple[int, list[Outcome]]:
        added = _commit_transactions(live, workspace.calendar, rows, now)
        return added, commit_labels(live, labels, now)

    with open_live(workspace) as live:
        for batch in _commits(db, workspace, live, query, now):
            rows = batch.select([name for name in columns.names if name in batch.schema.names])
            labels = labels_in(batch)
            added, outcomes = live.atomically(partial(commit, rows, labels))
            loaded.count_labels(labels, outcomes)
            loaded.added += added
            loaded.repeated += len(batch) - added
            advance(len(batch))
    return loaded


def ingest_reports(db: Database, workspace: Workspace, now: int) -> Loaded:
    """Commits the good staged `reports`, in file order."""
    loaded = Loaded()
    query = 'FROM reports WHERE error IS NULL ORDER BY "row"'
    with open_live(workspace) as live:
        for batch in _commits(db, workspace, live, query, now):
            labels = labels_in(batch)
            loaded.count_labels(labels, live.atomically(partial(commit_labels, live, labels, now)))
    return loaded


def rows_a_commit(workspace: Workspace) -> int:
    """With no gateway. Redis answers nobody else while it runs a commit."""
    return _ROWS_ALONE // 10 if workspace.settings.redis_url else _ROWS_ALONE


def _commits(
    db: Database, workspace: Workspace, live: LiveStore, query: str, now: int
) -> Iterator[pa.RecordBatch]:
    """The query's rows, in pieces of the size of one commit. Drains the journal as it fills."""
    for number, batch in enumerate(db.execute(query).to_arrow_reader(_ROWS_ALONE), 1):
        size = _ROWS_BESIDE_GATEWAY if workspace.is_served() else rows_a_commit(workspace)
        for start in range(0, len(batch), size):
            yield batch.slice(start, size)
        if number % 4 == 0:
            history.drain(workspace, live, now)
    history.drain(workspace, live, now)


def _commit_transactions(
    live: LiveStore, calendar: Calendar, rows: pa.RecordBatch, now: int
) -> int:
    """Adds the rows whose ids are new, and returns how many those are."""
    ids = rows["transaction_id"].to_pylist()
    new: dict[str, int] = {}
    for position, (id_, known) in enumerate(zip(ids, live.known(ids), strict=True)):
        if known is None:
            new.setdefault(id_, position)
    if new:
        rows, last = rows.take(list(new.values())), live.last_seq()
        record_transactions(live, calendar, rows, range(last + 1, last + 1 + len(rows)))
        live.append([history.bulk_entry(Kind.TRANSACTIONS, rows, last, now)])
    return len(new)


def record_transactions(
    live: LiveStore, calendar: Calendar, rows: pa.RecordBatch, seqs: Iterable[int]
) -> None:
    """Adds new transactions to the index of ids and the live views."""
    events = pack_batch(rows)
    cards, merchants, amounts = (
        rows[c].to_numpy().tolist() for c in ("card", "merchant", "amount")
    )
    ids, times = rows["transaction_id"].to_pylist(), events["time"].tolist()
    live.add_ids(zip(ids, seqs, cards, merchants, times, amounts, strict=True))
    Arrival(live, calendar, cards, events).record()


def labels_in(batch: pa.RecordBatch) -> list[Label]:
    rows = batch.select(LABEL_COLUMNS.names).filter(batch["is_fraud"].is_valid())
    ids, verdicts, known = rows.columns
    columns = ids.to_pylist(), verdicts.to_pylist(), known.cast(pa.int64()).to_pylist()
    return list(map(Label, *columns, strict=True))
