"""The asyncio client. Its methods are `Client`'s, which documents them."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from datetime import tzinfo
from itertools import batched
from typing import TYPE_CHECKING, Any, Self, Unpack
from zoneinfo import ZoneInfo

import grpc

from fraudline_client import transactions as sent
from fraudline_client.backfill import BackfillOptions, Exchange
from fraudline_client.channel import DEFAULT_TARGET, DEFAULT_TIMEOUT, EXPLAIN_TIMEOUT, OPTIONS
from fraudline_client.results import FraudlineError, Result, Translating, outcome, result
from fraudline_client.transactions import Label, Transaction
from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.limits import MAX_BATCH_ROWS
from fraudline_proto.scoring_pb2_grpc import ScoringStub

if TYPE_CHECKING:
    import pyarrow as pa


class AsyncClient:
    """Make it inside the event loop that will use it."""

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        self._channel = (
            grpc.aio.secure_channel(target, credentials, OPTIONS)
            if credentials
            else grpc.aio.insecure_channel(target, OPTIONS)
        )
        self._stub, self._timeout = ScoringStub(self._channel), timeout
        self._known_zone: tzinfo | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def score(
        self, *, model: str = "", timeout: float | None = None, **transaction: Unpack[Transaction]
    ) -> Result:
        request = pb.ScoreRequest(model=model)
        zone = await self._zone(model) if sent.needs_zone([transaction]) else None
        sent.fill_transaction(request.transaction, transaction, zone)
        with Translating():
            return result(await self._stub.Score(request, timeout=timeout or self._timeout))

    async def score_batch(
        self, transactions: Iterable[Transaction], *, model: str = "", timeout: float | None = None
    ) -> list[Result | FraudlineError]:
        outcomes: list[Result | FraudlineError] = []
        for batch in batched(transactions, MAX_BATCH_ROWS, strict=False):
            zone = await self._zone(model) if sent.needs_zone(batch) else None
            request = sent.batch_request(batch, model, zone)
            with Translating():
                response = await self._stub.ScoreBatch(request, timeout=timeout or self._timeout)
            outcomes += map(outcome, response.results)
        return outcomes

    async def score_stream(
        self,
        transactions: Iterable[Transaction] | AsyncIterable[Transaction],
        *,
        model: str = "",
        timeout: float | None = None,
    ) -> AsyncIterator[Result | FraudlineError]:
        async def requests() -> AsyncIterator[pb.ScoreStreamRequest]:
            async for transaction in _each(transactions):
                request = pb.ScoreStreamRequest(model=model)
                zone = await self._zone(model) if sent.needs_zone([transaction]) else None
                sent.fill_transaction(request.transaction, transaction, zone)
                yield request

        async for response in _stream(self._stub.ScoreStream, requests(), timeout):
            yield outcome(response)

    async def backfill(self, table: Any, **options: Unpack[BackfillOptions]) -> pa.Table:
        import pyarrow as pa

        return pa.Table.from_batches([b async for b in self.backfill_batches(table, **options)])

    async def backfill_batches(
        self, table: Any, **options: Unpack[BackfillOptions]
    ) -> AsyncIterator[pa.RecordBatch]:
        async def requests() -> AsyncIterator[pb.BackfillRequest]:
            # In a thread, as the table may be read from a slow file.
            while request := await asyncio.to_thread(exchange.next_request):
                yield request

        exchange = Exchange(table, options)
        try:
            async for response in _stream(self._stub.Backfill, requests(), options.get("timeout")):
                for batch in exchange.results(response):
                    yield batch
        finally:
            await asyncio.to_thread(exchange.close)

    async def report_labels(
        self, labels: Iterable[Label], *, timeout: float | None = None
    ) -> list[str]:
        unmatched: list[str] = []
        for batch in batched(labels, MAX_BATCH_ROWS, strict=False):
            zone = await self._zone("") if sent.needs_zone(batch, "known_time") else None
            request = sent.labels_request(batch, zone)
            with Translating():
                response = await self._stub.ReportLabels(request, timeout=timeout or self._timeout)
            unmatched += response.unmatched_transaction_ids
        return unmatched

    async def get_model(self, model: str = "") -> pb.GetModelResponse:
        with Translating():
            return await self._stub.GetModel(pb.GetModelRequest(model=model), timeout=self._timeout)

    async def get_card_risk(self, card_id: str | int) -> pb.GetCardRiskResponse:
        request = sent.card_risk_request(card_id)
        with Translating():
            return await self._stub.GetCardRisk(request, timeout=self._timeout)

    async def get_decision(self, transaction_id: str) -> pb.GetDecisionResponse:
        request = pb.GetDecisionRequest(transaction_id=transaction_id)
        with Translating():
            return await self._stub.GetDecision(request, timeout=self._timeout)

    async def explain(
        self, transaction_id: str, *, timeout: float = EXPLAIN_TIMEOUT
    ) -> pb.ExplainResponse:
        request = pb.ExplainRequest(transaction_id=transaction_id)
        with Translating():
            return await self._stub.Explain(request, timeout=timeout)

    async def _zone(self, model: str) -> tzinfo:
        self._known_zone = self._known_zone or ZoneInfo((await self.get_model(model)).time_zone)
        return self._known_zone


async def _each[Item](items: Iterable[Item] | AsyncIterable[Item]) -> AsyncIterator[Item]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


async def _stream[Item](
    method: Any, requests: AsyncIterator[Item], timeout: float | None
) -> AsyncIterator[Any]:
    translating = Translating()

    async def noting() -> AsyncIterator[Item]:
        try:
            async for request in requests:
                yield request
        except Exception as error:
            translating.fault = error
            call.cancel()

    with translating:
        call = method(noting(), timeout=timeout)
        try:
            async for response in call:
                yield response
        finally:
            call.cancel()
