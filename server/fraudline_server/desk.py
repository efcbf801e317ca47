"""The path of a Score: through the door, into a batch, and back as a decision."""

from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from fraudline_featurestore.errors import FraudlineError, InvalidInputError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.keys import NO_KEY
from fraudline_featurestore.workspace import Workspace
from fraudline_proto import scoring_pb2 as pb
from fraudline_scoring.card_risk import RISK_MODEL, CardRisk, card_risk
from fraudline_scoring.live import Answer, LiveScorer, Request
from fraudline_scoring.serving import Serving
from fraudline_server import convert
from fraudline_server.batcher import URGENT_ROWS, Answers, Batcher
from fraudline_server.metrics import Metrics

if TYPE_CHECKING:
    from fraudline_scoring.remote import Remote


class Desk:
    def __init__(
        self, workspace: Workspace, serving: Serving, metrics: Metrics, triton: str | None
    ) -> None:
        self.scorer = LiveScorer(workspace, _remote(workspace, triton) if triton else None)
        self.scorer.live.prepare_to_serve()
        self._metrics, self._calendar = metrics, workspace.calendar
        self._batcher = Batcher(self._commit, workspace.settings.max_waiting_calls)
        self.sheds, self.has_scores = self._batcher.sheds, self._batcher.has_scores
        self.switch_to(serving)

    def switch_to(self, serving: Serving) -> None:
        """Only once every model has scored its example, so that no caller meets a cold one."""
        for model in serving.models.values():
            sent = convert.transaction(convert.example(model.release.manifest, now := clock()))
            self.scorer.rehearse(Request(serving.door.admit(sent, now), model), now)
        self.serving = serving

    def score(self, sent: pb.Transaction, model: str, deadline: float) -> Answers:
        return self._batcher.submit([self._request(sent, model, deadline)])

    def score_streamed(self, sent: pb.Transaction, model: str, deadline: float) -> Answers:
        return self._batcher.submit_bulk([self._request(sent, model, deadline)])

    async def score_many(
        self, transactions: Sequence[pb.Transaction], model: str, deadline: float
    ) -> list[Answer]:
        """A piece at a time, so that other callers get their turn in between."""
        batcher, urgent = self._batcher, len(transactions) <= URGENT_ROWS
        submit = batcher.submit if urgent else batcher.submit_bulk
        if not urgent:
            batcher.admit_bulk()
        self.serving.model(model)
        answers: dict[int, Answer] = {}
        while (start := len(answers)) < len(transactions):
            requests = {}
            for row, sent in enumerate(transactions[start : start + batcher.piece_rows], start):
                try:
                    requests[row] = self._request(sent, model, deadline)
                except FraudlineError as error:
                    answers[row] = error
            answers.update(zip(requests, await submit(list(requests.values())), strict=True))
        return [answers[row] for row in range(len(transactions))]

    def card_risk(self, card_id: str) -> CardRisk:
        if (card := self.serving.door.card_key(card_id)) == NO_KEY:
            raise InvalidInputError("card_id is required")
        release, due = self.serving.model(RISK_MODEL).release, self._calendar.cutoff(clock())
        return card_risk(self.scorer.snapshots, release, card, due)

    def _request(self, sent: pb.Transaction, model: str, deadline: float) -> Request:
        admitted = self.serving.door.admit(convert.transaction(sent), clock())
        return Request(admitted, self.serving.model(model), deadline)

    def _commit(self, requests: Sequence[Request]) -> list[Answer]:
        start, now = perf_counter(), clock()
        answers = self.scorer.score(requests, now)
        self._metrics.note_commit(answers, now, start, self.scorer.laps)
        return answers


def _remote(workspace: Workspace, address: str) -> Remote:
    # Only a gateway that uses Triton waits for its client to load.
    from fraudline_scoring.remote import Remote

    return Remote(workspace, address)
