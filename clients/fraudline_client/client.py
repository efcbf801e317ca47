"""The synchronous client."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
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


class Client:
    """Safe to share between threads. A call is retried within its `timeout`, in seconds."""

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        self._channel = (
            grpc.secure_channel(target, credentials, OPTIONS)
            if credentials
            else grpc.insecure_channel(target, OPTIONS)
        )
        self._stub, self._timeout = ScoringStub(self._channel), timeout
        self._known_zone: tzinfo | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def score(
        self, *, model: str = "", timeout: float | None = None, **transaction: Unpack[Transaction]
    ) -> Result:
        request = pb.ScoreRequest(model=model)
        zone = self._zone(model) if sent.needs_zone([transaction]) else None
        sent.fill_transaction(request.transaction, transaction, zone)
        with Translating():
            return result(self._stub.Score(request, timeout=timeout or self._timeout))

    def score_batch(
        self, transactions: Iterable[Transaction], *, model: str = "", timeout: float | None = None
    ) -> list[Result | FraudlineError]:
        """A result or an error for each, in order. A long batch takes several calls."""
        outcomes: list[Result | FraudlineError] = []
        for batch in batched(transactions, MAX_BATCH_ROWS, strict=False):
            zone = self._zone(model) if sent.needs_zone(batch) else None
            request = sent.batch_request(batch, model, zone)
            with Translating():
                response = self._stub.ScoreBatch(request, timeout=timeout or self._timeout)
            outcomes += map(outcome, response.results)
        return outcomes

    def score_stream(
        self, transactions: Iterable[Transaction], *, model: str = "", timeout: float | None = None
    ) -> Iterator[Result | FraudlineError]:
        """Sends ahead while results come back in order. `timeout` is for the whole stream."""

        def requests() -> Iterator[pb.ScoreStreamRequest]:
            for transaction in transactions:
                request = pb.ScoreStreamRequest(model=model)
                zone = self._zone(model) if sent.needs_zone([transaction]) else None
                sent.fill_transaction(request.transaction, transaction, zone)
                yield request

        return map(outcome, _stream(self._stub.ScoreStream, requests(), timeout))

    def backfill(self, table: Any, **options: Unpack[BackfillOptions]) -> pa.Table:
        """Scores an Arrow, pandas or Polars table point-in-time, and changes no state."""
        import pyarrow as pa

        return pa.Table.from_batches(self.backfill_batches(table, **options))

    def backfill_batches(
        self, table: Any, **options: Unpack[BackfillOptions]
    ) -> Iterator[pa.RecordBatch]:
        """The same in bounded memory, given a `pyarrow.RecordBatchReader`."""
        with closing(Exchange(table, options)) as exchange:
            requests = iter(exchange.next_request, None)
            for response in _stream(self._stub.Backfill, requests, options.get("timeout")):
                yield from exchange.results(response)

    def report_labels(self, labels: Iterable[Label], *, timeout: float | None = None) -> list[str]:
        """Returns the ids that the gateway does not know. Their labels are not kept."""
        unmatched: list[str] = []
        for batch in batched(labels, MAX_BATCH_ROWS, strict=False):
            zone = self._zone("") if sent.needs_zone(batch, "known_time") else None
            request = sent.labels_request(batch, zone)
            with Translating():
                response = self._stub.ReportLabels(request, timeout=timeout or self._timeout)
            unmatched += response.unmatched_transaction_ids
        return unmatched

    def get_model(self, model: str = "") -> pb.GetModelResponse:
        with Translating():
            return self._stub.GetModel(pb.GetModelRequest(model=model), timeout=self._timeout)

    def get_card_risk(self, card_id: str | int) -> pb.GetCardRiskResponse:
        with Translating():
            return self._stub.GetCardRisk(sent.card_risk_request(card_id), timeout=self._timeout)

    def get_decision(self, transaction_id: str) -> pb.GetDecisionResponse:
        request = pb.GetDecisionRequest(transaction_id=transaction_id)
        with Translating():
            return self._stub.GetDecision(request, timeout=self._timeout)

    def explain(
        self, transaction_id: str, *, timeout: float = EXPLAIN_TIMEOUT
    ) -> pb.ExplainResponse:
        """A decision's SHAP values, its card's timeline, and the model's weights over that."""
        request = pb.ExplainRequest(transaction_id=transaction_id)
        with Translating():
            return self._stub.Explain(request, timeout=timeout)

    def _zone(self, model: str) -> tzinfo:
        self._known_zone = self._known_zone or ZoneInfo(self.get_model(model).time_zone)
        return self._known_zone


def _stream[Message](
    method: Any, requests: Iterator[Message], timeout: float | None
) -> Iterator[Any]:
    translating = Translating()

    def noting() -> Iterator[Message]:
        try:
            yield from requests
        except Exception as error:
            translating.fault = error
            started.wait()
            call.cancel()

    started = threading.Event()
    with translating:
        call = method(noting(), timeout=timeout)
        started.set()
        try:
            yield from call
        finally:
            call.cancel()
