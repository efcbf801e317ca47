"""One backfill's messages, in both directions, for either client."""

import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypedDict

from fraudline_proto import scoring_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

_MESSAGE_BYTES = 256 << 10
"""A gateway answers no Score while it passes a message on."""


@dataclass(frozen=True)
class BackfillSummary:
    release: str
    rows: int
    failed_rows: int
    trained_rows: int
    """Rows that the release was trained on. Their scores flatter it."""


class BackfillOptions(TypedDict, total=False):
    model: str
    schema: str
    """A layout's name, or a schema in TOML. By default the column names decide."""
    label_delay: timedelta | None
    reasons: bool
    on_progress: Callable[[str, int, int], None]
    """Gets the stage, the rows done and the rows in all (0 if unknown). The default is a bar."""
    on_summary: Callable[[BackfillSummary], None]
    """The default warns if the release was trained on some of the rows."""
    timeout: float | None
    """Seconds for the whole backfill. There is no limit by default."""


class Exchange:
    def __init__(self, table: Any, options: BackfillOptions) -> None:
        import pyarrow as pa

        if unknown := options.keys() - BackfillOptions.__annotations__.keys():
            raise TypeError(f"backfill has no option {', '.join(sorted(unknown))}.")
        if not hasattr(table, "__arrow_c_stream__"):
            raise TypeError("backfill takes an Arrow table or reader, or a pandas or Polars frame.")
        is_reader = isinstance(table, pa.RecordBatchReader)
        self._reader = table if is_reader else pa.RecordBatchReader.from_stream(table)
        self._options = options
        self._bar = _Bar()
        self._progress = options.get("on_progress", self._bar.show)
        self._unsent, self._reading = self._requests(), threading.Lock()

    def close(self) -> None:
        """Waits for a batch that is being read, so that the caller may close its reader next."""
        with self._reading:
            self._unsent.close()
        self._bar.close()

    def next_request(self) -> pb.BackfillRequest | None:
        """For any thread. None after the last, or once this is closed."""
        with self._reading:
            return next(self._unsent, None)

    def _requests(self) -> Generator[pb.BackfillRequest]:
        import pyarrow as pa

        from fraudline_proto.arrow import to_stream

        options, sent, schema = self._options, 0, self._reader.schema
        no_rows = pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)
        yield pb.BackfillRequest(
            arrow_stream=to_stream(_plain(no_rows)),
            model=options.get("model", ""),
            schema=options.get("schema", ""),
            label_delay=options.get("label_delay"),  # type: ignore[arg-type]
            include_reasons=options.get("reasons", False),
        )
        for batch in self._reader:
            for content in _streams(_plain(batch)):
                yield pb.BackfillRequest(arrow_stream=content)
            self._progress("Sending", sent := sent + len(batch), 0)

    def results(self, response: pb.BackfillResponse) -> list[pa.RecordBatch]:
        import pyarrow as pa

        if response.HasField("progress"):
            at = response.progress
            self._progress(at.stage, at.done_count, at.total_count)
        elif response.HasField("summary"):
            told = response.summary
            counts = told.row_count, told.failed_row_count, told.trained_row_count
            self._options.get("on_summary", _warn)(BackfillSummary(told.release, *counts))
        return list(pa.ipc.open_stream(response.arrow_stream)) if response.arrow_stream else []


def _plain(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A slice of a dictionary or view column would drag all of the column's text along."""
    import pyarrow as pa

    def plain(kind: pa.DataType) -> pa.DataType:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return pa.large_string() if pa.types.is_string_view(kind) else kind

    columns = [
        column.dictionary.cast(plain(column.type)).take(column.indices)
        if pa.types.is_dictionary(column.type)
        else column.cast(plain(column.type))
        for column in batch.columns
    ]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _streams(batch: pa.RecordBatch) -> Iterator[bytes]:
    from fraudline_proto.arrow import to_stream

    if batch.nbytes <= _MESSAGE_BYTES or len(batch) == 1:
        yield to_stream(batch)
    else:
        yield from _streams(batch.slice(0, len(batch) // 2))
        yield from _streams(batch.slice(len(batch) // 2))


def _warn(summary: BackfillSummary) -> None:
    if summary.trained_rows:
        warnings.warn(
            f"{summary.release} was trained on {summary.trained_rows:,} of these "
            f"{summary.rows:,} rows, so their scores flatter it.",
            stacklevel=2,
        )


class _Bar:
    """Shown on a terminal or in a notebook only."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        hidden = not (console.is_terminal or console.is_jupyter)
        self._bar = Progress(console=console, transient=True, disable=hidden)
        self._task = self._bar.add_task("", total=None)

    def show(self, stage: str, done: int, total: int) -> None:
        self._bar.start()
        self._bar.update(self._task, description=stage, completed=done, total=total or None)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
