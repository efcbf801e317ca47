"""Between protobuf messages and the scoring package's values."""

from collections.abc import Mapping
from datetime import date
from math import isnan
from typing import Any

import numpy as np
from google.protobuf.timestamp_pb2 import Timestamp

from fraudline_featurestore.decisions import Decision
from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.fields import EARLIEST
from fraudline_featurestore.inputs import caller_name
from fraudline_featurestore.kernels.compiled import SECOND
from fraudline_featurestore.keys import NO_KEY, key_text
from fraudline_featurestore.labels import Label
from fraudline_model_repo.manifest import Manifest
from fraudline_proto import scoring_pb2 as pb
from fraudline_scoring.door import Transaction, check_time, check_transaction_id
from fraudline_scoring.serving import Model

_DECISIONS = {
    "approve": pb.DECISION_APPROVE,
    "review": pb.DECISION_REVIEW,
    "decline": pb.DECISION_DECLINE,
}
_STALE = "a refresh is overdue, so the profiles lack recent events"
_FALLBACK = "Triton was slow or down, so the gateway ran the release itself"
_PARTIAL = "the event came too late for all that preceded it to be online"


def transaction(sent: pb.Transaction) -> Transaction:
    return Transaction(
        sent.transaction_id,
        sent.card_id,
        sent.merchant_id,
        _micros("event_time", sent.event_time) if sent.HasField("event_time") else None,
        sent.amount if sent.HasField("amount") else None,
        sent.category,
        sent.numbers,
        sent.categories,
    )


def label(sent: pb.Label, position: int, now: int) -> Label:
    try:
        if not sent.HasField("is_fraud"):
            raise InvalidInputError("is_fraud is required")
        known = _micros("known_time", sent.known_time) if sent.HasField("known_time") else now
        id_ = check_transaction_id(sent.transaction_id)
        return Label(id_, sent.is_fraud, check_time("known_time", known))
    except InvalidInputError as error:
        raise InvalidInputError(f"labels[{position}].{error}") from None


def fill_response(response: pb.ScoreResponse, decision: Decision) -> None:
    """In place, as copying a message into its parent costs as much as making it."""
    response.transaction_id = decision.event.transaction_id
    response.score = decision.score
    response.decision = _DECISIONS[decision.verdict]
    response.model = decision.model
    response.release = decision.release
    response.snapshot_time.seconds = decision.snapshot_time // SECOND
    for code, text in decision.reasons:
        response.reasons.add(code=code, text=text)
    for code, text in decision.warnings:
        response.warnings.add(code=code, text=text)
    if decision.stale:
        response.stale = True
        response.warnings.add(code="STALE", text=_STALE)
    if decision.partial_context:
        response.partial_context = True
        response.warnings.add(code="PARTIAL_CONTEXT", text=_PARTIAL)
    if decision.fallback:
        response.fallback = True
        response.warnings.add(code="FALLBACK", text=_FALLBACK)


def decision_record(decision: Decision, manifest: Manifest) -> pb.GetDecisionResponse:
    event, values = decision.event, np.frombuffer(decision.features, "<f4").tolist()
    record = pb.GetDecisionResponse(
        transaction=_inputs({"amount": event.amount, "category": event.category, **event.extras}),
        review_threshold=decision.review_threshold,
        decline_threshold=decision.decline_threshold,
        features={
            f.name: v for f, v in zip(manifest.features, values, strict=True) if not isnan(v)
        },
    )
    fill_response(record.response, decision)
    record.decide_time.FromMicroseconds(decision.decided_time)
    record.transaction.transaction_id = event.transaction_id
    record.transaction.card_id = key_text(event.card) * (event.card != NO_KEY)
    record.transaction.merchant_id = key_text(event.merchant) * (event.merchant != NO_KEY)
    record.transaction.event_time.FromMicroseconds(event.time)
    return record


def example(manifest: Manifest, now: int) -> pb.Transaction:
    sent = _inputs(manifest.example)
    sent.transaction_id = f"example-{now}"
    sent.card_id, sent.merchant_id = "example-card", "example-merchant"
    sent.event_time.FromMicroseconds(now)
    return sent


def description(model: Model, now: int) -> pb.GetModelResponse:
    manifest, spec = model.release.manifest, model.release.spec
    known = {"category": spec.categories} | {f"categories.{n}": r for n, r in spec.risks.items()}
    required = {"transaction_id", "event_time", "amount", *spec.required}

    def threshold(budget: float) -> pb.Threshold:
        point = manifest.within(budget)
        return pb.Threshold(
            score=point.threshold,
            false_positive_budget=budget,
            false_positive_rate=point.false_positive_rate,
            recall=point.recall,
        )

    return pb.GetModelResponse(
        model=manifest.model,
        release=manifest.release,
        inputs=[
            pb.Input(
                field=caller_name(c), required=c in required, known_values=sorted(known.get(c, ()))
            )
            for c in spec.fields.columns.names
        ],
        review=threshold(model.budgets.review),
        decline=threshold(model.budgets.decline),
        example=pb.ScoreRequest(transaction=example(manifest, now), model=manifest.model),
        label_delay=spec.label_delay,  # type: ignore[arg-type]
    )


def _inputs(columns: Mapping[str, Any]) -> pb.Transaction:
    sent = pb.Transaction(amount=columns["amount"], category=columns.get("category") or "")
    for column, value in columns.items():
        kind, _, name = column.partition(".")
        if kind == "numbers":
            sent.numbers[name] = value
        elif kind == "categories":
            sent.categories[name] = value
        elif kind == "dates":
            sent.categories[name] = date.fromordinal(EARLIEST.toordinal() + int(value)).isoformat()
    return sent


def _micros(field: str, time: Timestamp) -> int:
    if not 0 <= (nanos := time.nanos) < 1_000_000_000:
        raise InvalidInputError(f"{field}.nanos must be from 0 to 999,999,999")
    return time.seconds * SECOND + nanos // 1_000
