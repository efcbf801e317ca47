"""The worker that runs a gateway's backfills."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.progress import Advance
from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.arrow import from_stream, to_stream
from fraudline_scoring.backfill import backfill
from fraudline_scoring.serving import Serving
from fraudline_server.worker import Worker

_LONGEST_DELAY_SECONDS = 36_500 * 86_400


class BackfillWorker(Worker):
    _serving: Serving | None = None

    def _job(self, messages: Iterator[bytes]) -> None:
        requests = map(pb.BackfillRequest.FromString, messages)
        if (first := next(requests, None)) is None:
            raise InvalidInputError("the call sent no arrow_stream")
        if not 0 <= first.label_delay.seconds <= _LONGEST_DELAY_SECONDS:
            raise InvalidInputError("label_delay must be from 0 to 100 years")
        delay = first.label_delay.ToTimedelta() if first.HasField("label_delay") else None
        self._serving = Serving.load(self._workspace, self._serving)
        with backfill(
            self._workspace,
            self._serving.model(first.model),
            self._reader(chain([first], requests)),
            clock(),
            reading=Reading(first.schema or None, delay),
            reasons=first.include_reasons,
            progress=self._progress,
        ) as done:
            summary = pb.BackfillSummary(
                release=done.release,
                row_count=done.rows,
                failed_row_count=done.failed_rows,
                trained_row_count=done.trained_rows,
            )
            self._reply(pb.BackfillResponse(summary=summary))
            for batch in done.batches:
                self._reply(pb.BackfillResponse(arrow_stream=to_stream(batch)))

    def _reader(self, requests: Iterator[pb.BackfillRequest]) -> pa.RecordBatchReader:
        tables = (_table(request.arrow_stream) for request in requests if request.arrow_stream)
        if (first := next(tables, None)) is None:
            raise InvalidInputError("the call sent no arrow_stream")

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for table in chain([first], tables):
                    if table.schema != first.schema:
                        raise InvalidInputError(
                            "every arrow_stream must have the first one's schema"
                        )
                    yield from table.to_batches()
            except InvalidInputError as error:
                self._fault = error  # Arrow and DuckDB wrap what a reader raises.
                raise

        return pa.RecordBatchReader.from_batches(first.schema, batches())

    def _progress(self, stage: str, total: int | None) -> Advance:
        progress = pb.BackfillProgress(stage=stage, total_count=total or 0)

        def advance(steps: int) -> None:
            progress.done_count += steps
            self._reply(pb.BackfillResponse(progress=progress))

        advance(0)
        return advance


def _table(content: bytes) -> pa.Table:
    try:
        table = from_stream(content)
        table.validate(full=True)
    except pa.ArrowException, OSError:
        raise InvalidInputError("arrow_stream is not a whole, valid Arrow IPC stream") from None
    return table
