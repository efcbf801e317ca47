"""Transactions and labels as callers write them, and the messages that they become."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NotRequired, Required, TypedDict

from google.protobuf.timestamp_pb2 import Timestamp

from fraudline_proto import scoring_pb2 as pb

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Transaction(TypedDict, total=False):
    transaction_id: Required[str | int]
    card_id: str | int | None
    merchant_id: str | int | None
    event_time: Required[datetime]
    """Without a zone, it is in the workspace's."""
    amount: Required[float]
    category: str | int | None
    numbers: Mapping[str, float | None]
    categories: Mapping[str, str | None]


class Label(TypedDict):
    transaction_id: str | int
    is_fraud: bool
    known_time: NotRequired[datetime | None]


_FIELDS = frozenset(Transaction.__annotations__)


def needs_zone(items: Iterable[Mapping[str, object]], field: str = "event_time") -> bool:
    return any(isinstance(t := item.get(field), datetime) and not t.tzinfo for item in items)


def fill_transaction(message: pb.Transaction, sent: Transaction, zone: tzinfo | None) -> None:
    """What is missing is left for the gateway to name."""
    if not _FIELDS.issuperset(sent):
        unknown = ", ".join(sorted(sent.keys() - _FIELDS))
        raise TypeError(
            f"A transaction has no {unknown}. Further inputs go in numbers or categories."
        )
    message.transaction_id = _text("transaction_id", sent.get("transaction_id"))
    message.card_id = _text("card_id", sent.get("card_id"))
    message.merchant_id = _text("merchant_id", sent.get("merchant_id"))
    message.category = _text("category", sent.get("category"))
    _fill_time(message.event_time, "event_time", sent.get("event_time"), zone)
    if (amount := sent.get("amount")) is not None:
        message.amount = float(amount)
    for key, number in (sent.get("numbers") or {}).items():
        if number is not None:
            message.numbers[key] = float(number)
    for key, text in (sent.get("categories") or {}).items():
        if text is not None:
            message.categories[key] = _text(key, text)


def batch_request(
    transactions: Iterable[Transaction], model: str, zone: tzinfo | None
) -> pb.ScoreBatchRequest:
    request = pb.ScoreBatchRequest(model=model)
    for sent in transactions:
        fill_transaction(request.transactions.add(), sent, zone)
    return request


def card_risk_request(card_id: str | int) -> pb.GetCardRiskRequest:
    return pb.GetCardRiskRequest(card_id=_text("card_id", card_id))


def labels_request(labels: Iterable[Label], zone: tzinfo | None) -> pb.ReportLabelsRequest:
    request = pb.ReportLabelsRequest()
    # Stamped here and not by the gateway, so that a retry is the same report.
    now = datetime.now(UTC)
    for sent in labels:
        id_ = _text("transaction_id", sent["transaction_id"])
        label = request.labels.add(transaction_id=id_, is_fraud=sent["is_fraud"])
        _fill_time(label.known_time, "known_time", sent.get("known_time") or now, zone)
    return request


def _text(field: str, value: object) -> str:
    if isinstance(value, float):
        raise TypeError(f"{field} is a float, which may have lost digits. Pass text.")
    return "" if value is None else str(value)


def _fill_time(message: Timestamp, field: str, time: object, zone: tzinfo | None) -> None:
    if time is None:
        return
    if not isinstance(time, datetime):
        raise TypeError(f"{field} must be a datetime, not {type(time).__name__}.")
    span: timedelta = (time if time.tzinfo else time.replace(tzinfo=zone)) - _EPOCH
    message.seconds = span.days * 86_400 + span.seconds
    message.nanos = span.microseconds * 1_000
