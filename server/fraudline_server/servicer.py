"""The `Scoring` service. Each method converts, calls one handler, and converts back."""

import asyncio
from collections.abc import AsyncIterator, Sized
from math import inf
from time import perf_counter
from typing import Any, NoReturn

from grpc import aio

from fraudline_featurestore.errors import FraudlineError, InvalidInputError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.store.reports import Outcome
from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.limits import MAX_BATCH_ROWS
from fraudline_scoring.door import check_transaction_id
from fraudline_scoring.live import Answer
from fraudline_server import convert
from fraudline_server.access import Access, Right
from fraudline_server.batcher import MOST_ROWS, Answers
from fraudline_server.desk import Desk
from fraudline_server.metrics import Metrics
from fraudline_server.relay import WorkerError
from fraudline_server.relays import Relays
from fraudline_server.status import CODE_BY_NUMBER, status_of

SERVICE = pb.DESCRIPTOR.services_by_name["Scoring"].full_name
Context = aio.ServicerContext[Any, Any]


class Scoring:
    def __init__(self, desk: Desk, relays: Relays, access: Access, metrics: Metrics) -> None:
        self._desk, self._relays = desk, relays
        self._access, self._metrics = access, metrics

    async def Score(self, request: pb.ScoreRequest, context: Context) -> pb.ScoreResponse:
        start = perf_counter()
        try:
            deadline = self._let_in(context, "score")
            (answer,) = await self._desk.score(request.transaction, request.model, deadline)
            if isinstance(answer, FraudlineError):
                raise answer
            convert.fill_response(response := pb.ScoreResponse(), answer)
        except Exception as error:
            await self._abort(context, error)
        self._metrics.note_call(start)
        return response

    async def ScoreBatch(
        self, request: pb.ScoreBatchRequest, context: Context
    ) -> pb.ScoreBatchResponse:
        response = pb.ScoreBatchResponse()
        try:
            deadline = self._let_in(context, "score")
            _check_size("transactions", request.transactions)
            for answer in await self._desk.score_many(
                request.transactions, request.model, deadline
            ):
                self._fill_result(response.results.add(), answer)
        except Exception as error:
            await self._abort(context, error)
        return response

    async def ScoreStream(
        self, requests: AsyncIterator[pb.ScoreStreamRequest], context: Context
    ) -> AsyncIterator[pb.ScoreStreamResponse]:
        try:
            deadline = self._let_in(context, "score")
        except Exception as error:
            await self._abort(context, error)
        # Bounded, so that a caller who does not read is held back by flow control.
        owed: asyncio.Queue[Answers | Exception | None] = asyncio.Queue(MOST_ROWS)

        async def read() -> None:
            try:
                async for request in requests:
                    try:
                        await owed.put(
                            self._desk.score_streamed(request.transaction, request.model, deadline)
                        )
                    except FraudlineError as error:
                        await owed.put(error)
            except Exception as error:
                await owed.put(error)
            await owed.put(None)

        reading = asyncio.create_task(read())
        try:
            while (pending := await owed.get()) is not None:
                try:
                    answer = pending if isinstance(pending, Exception) else (await pending)[0]
                except Exception as error:
                    answer = error
                self._fill_result(response := pb.ScoreStreamResponse(), answer)
                yield response
        finally:
            reading.cancel()

    async def Backfill(
        self, requests: AsyncIterator[pb.BackfillRequest], context: Context
    ) -> AsyncIterator[pb.BackfillResponse]:
        try:
            self._let_in(context, "score")
            async with self._relays.backfills.run(requests) as responses:
                async for response in responses:
                    yield response
        except Exception as error:
            await self._abort(context, error)

    async def ReportLabels(
        self, request: pb.ReportLabelsRequest, context: Context
    ) -> pb.ReportLabelsResponse:
        try:
            self._let_in(context, "label")
            _check_size("labels", request.labels)
            now = clock()
            labels = [convert.label(sent, k, now) for k, sent in enumerate(request.labels)]
            outcomes = zip(labels, self._desk.scorer.report(labels, now), strict=True)
        except Exception as error:
            await self._abort(context, error)
        unmatched = [
            label.transaction_id for label, outcome in outcomes if outcome is Outcome.UNMATCHED
        ]
        return pb.ReportLabelsResponse(
            matched_count=len(labels) - len(unmatched), unmatched_transaction_ids=unmatched
        )

    async def GetModel(self, request: pb.GetModelRequest, context: Context) -> pb.GetModelResponse:
        serving = self._desk.serving
        try:
            self._let_in(context, "score", "label", "admin")
            response = convert.description(serving.model(request.model), clock())
        except Exception as error:
            await self._abort(context, error)
        response.time_zone = serving.time_zone
        response.models.extend(serving.models)
        return response

    async def GetCardRisk(
        self, request: pb.GetCardRiskRequest, context: Context
    ) -> pb.GetCardRiskResponse:
        try:
            self._let_in(context, "score")
            return convert.card_risk(self._desk.card_risk(request.card_id))
        except Exception as error:
            await self._abort(context, error)

    async def GetDecision(
        self, request: pb.GetDecisionRequest, context: Context
    ) -> pb.GetDecisionResponse:
        try:
            self._let_in(context, "admin")
            decision = self._desk.scorer.decision(check_transaction_id(request.transaction_id))
            return convert.decision_record(decision, self._desk.serving.manifest(decision.release))
        except Exception as error:
            await self._abort(context, error)

    async def Explain(self, request: pb.ExplainRequest, context: Context) -> pb.ExplainResponse:
        try:
            self._let_in(context, "admin")
            check_transaction_id(request.transaction_id)
            return await self._relays.explanations.ask(request)
        except Exception as error:
            await self._abort(context, error)

    def _let_in(self, context: Context, *any_of: Right) -> float:
        """Returns the call's deadline, by `perf_counter`."""
        self._access.require(context, *any_of)
        if (left := context.time_remaining()) == 0:
            raise TimeoutError("the deadline passed while the call waited; nothing was changed")
        return inf if left is None else perf_counter() + left

    def _fill_result(
        self, result: pb.ScoreResult | pb.ScoreStreamResponse, answer: Answer | Exception
    ) -> None:
        if isinstance(answer, Exception):
            result.error.CopyFrom(self._status(answer))
        else:
            convert.fill_response(result.response, answer)

    async def _abort(self, context: Context, error: Exception) -> NoReturn:
        status = self._status(error)
        await context.abort(CODE_BY_NUMBER[status.code], status.message)

    def _status(self, error: Exception) -> pb.Error:
        status = error.status if isinstance(error, WorkerError) else status_of(error)
        self._metrics.note_error(CODE_BY_NUMBER[status.code].name)
        return status


def _check_size(field: str, items: Sized) -> None:
    if len(items) > MAX_BATCH_ROWS:
        raise InvalidInputError(
            f"{field} has {len(items):,} entries; the limit is {MAX_BATCH_ROWS:,}"
        )
