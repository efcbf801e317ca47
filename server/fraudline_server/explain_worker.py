"""The worker that explains a gateway's decisions, and the message in which it does."""

from collections.abc import Iterator
from math import isnan

import numpy as np
import torch

from fraudline_featurestore.keys import NO_KEY, key_text
from fraudline_proto import scoring_pb2 as pb
from fraudline_scoring.explanation import Explanation, Explanations
from fraudline_scoring.reasons import worded
from fraudline_server import convert
from fraudline_server.worker import Worker


class ExplainWorker(Worker):
    _explanations: Explanations | None = None

    def _job(self, messages: Iterator[bytes]) -> None:
        (request,) = map(pb.ExplainRequest.FromString, messages)
        if self._explanations is None:
            torch.set_num_threads(1)
            self._explanations = Explanations(self._workspace)
        self._reply(as_message(self._explanations.of(request.transaction_id)))


def as_message(account: Explanation) -> pb.ExplainResponse:
    message = pb.ExplainResponse(
        record=convert.decision_record(account.decision, account.manifest),
        timeline_differs=account.timeline_differs,
        time_zone=account.time_zone,
    )
    _add_contributions(message, account)
    for event in account.timeline:
        added = message.timeline.add(is_fraud=event.is_fraud)
        sent = added.transaction
        sent.transaction_id, sent.merchant_id = event.transaction_id, _key(event.merchant)
        sent.amount, sent.category = event.amount, event.category or ""
        sent.event_time.FromMicroseconds(event.time)
    for added, share in zip(message.timeline[::-1], account.weights.attention[::-1], strict=False):
        added.attention = share
    for edge in account.weights.edges:
        sent_edge = message.edges.add(source=edge.source, target=edge.target, weight=edge.weight)
        sent_edge.time_scale.FromTimedelta(edge.time_scale)
    for merchant, share in account.weights.neighbours:
        message.neighbours.add(merchant_id=_key(merchant), attention=share)
    return message


def _add_contributions(message: pb.ExplainResponse, account: Explanation) -> None:
    if (shares := account.shares) is None:
        return
    message.method = pb.AttributionMethod.Value(f"ATTRIBUTION_METHOD_{shares.method.upper()}")
    if shares.base is not None:
        message.base_log_odds = shares.base[0]
    values, (log_odds,) = np.frombuffer(account.decision.features, "<f4").tolist(), shares.log_odds
    for k in (-abs(log_odds)).argsort(kind="stable"):
        feature, value = account.manifest.features[k], values[k]
        message.contributions.add(
            feature=feature.name,
            value=None if isnan(value) else value,
            log_odds=log_odds[k],
            reason=pb.Note(code=feature.reason, text=worded(feature, value)),
        )


def _key(key: int) -> str:
    return key_text(key) * (key != NO_KEY)
