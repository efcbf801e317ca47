"""What a gateway answers, as plain Python values."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

import grpc

from fraudline_proto import scoring_pb2 as pb


class Decision(StrEnum):
    APPROVE = "approve"
    REVIEW = "review"
    DECLINE = "decline"


class Note(NamedTuple):
    code: str
    text: str


@dataclass(frozen=True, slots=True)
class Result:
    transaction_id: str
    score: float
    decision: Decision
    reasons: tuple[Note, ...]
    warnings: tuple[Note, ...]
    model: str
    release: str
    snapshot_time: datetime
    stale: bool
    partial_context: bool
    fallback: bool


class FraudlineError(grpc.RpcError):
    """A call, or one transaction of many, failed. After a timeout, resend it unchanged."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)

    def code(self) -> grpc.StatusCode:
        code: grpc.StatusCode = self.args[0]
        return code

    def details(self) -> str:
        return str(self.args[1])

    def __str__(self) -> str:
        return f"{self.code().name}: {self.details()}"


_DECISIONS = {pb.Decision.Value(f"DECISION_{decision.name}"): decision for decision in Decision}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def result(response: pb.ScoreResponse) -> Result:
    return Result(
        response.transaction_id,
        response.score,
        _DECISIONS[response.decision],
        _notes(response.reasons),
        _notes(response.warnings),
        response.model,
        response.release,
        datetime.fromtimestamp(response.snapshot_time.seconds, UTC),
        response.stale,
        response.partial_context,
        response.fallback,
    )


def outcome(item: pb.ScoreResult | pb.ScoreStreamResponse) -> Result | FraudlineError:
    if item.HasField("error"):
        return FraudlineError(_CODES[item.error.code], item.error.message)
    return result(item.response)


class Translating:
    """Inside this block, gRPC's errors become `FraudlineError`.

    gRPC hides what a request iterator raises, so the iterator leaves it in `fault`.
    """

    fault: Exception | None = None

    def __enter__(self) -> Translating:
        return self

    def __exit__(self, kind: object, error: Any, traceback: object) -> None:
        if self.fault:
            raise self.fault from None
        if isinstance(error, grpc.RpcError) and not isinstance(error, FraudlineError):
            raise FraudlineError(error.code(), error.details() or "") from None


def _notes(notes: Iterable[pb.Note]) -> tuple[Note, ...]:
    return tuple([Note(note.code, note.text) for note in notes]) if notes else ()
