"""The path of a Score: through the door, into a batch, and back as a decision."""

from collections.abc import Sequence

from fraudline_featurestore.errors import FraudlineError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.workspace import Workspace
from fraudline_proto import scoring_pb2 as pb
from fraudline_scoring.live import Answer, LiveScorer, Request
from fraudline_scoring.serving import Serving
from fraudline_server import convert
from fraudline_server.batcher import MOST_ROWS, Answers, Batcher


class Desk:
    def __init__(self, workspace: Workspace, serving: Serving) -> None:
        self.scorer = LiveScorer(workspace)
        self.scorer.live.leave_checkpoints_to_others()
        self._batcher = Batcher(lambda requests: self.scorer.score(requests, clock()))
        self.switch_to(serving)

    def switch_to(self, serving: Serving) -> None:
        """Only once every model has scored its example, so that no caller meets a cold one."""
        for model in serving.models.values():
            sent = convert.transaction(convert.example(model.release.manifest, now := clock()))
            self.scorer.rehearse(Request(serving.door.admit(sent, now), model), now)
        self.serving = serving

    def submit(self, sent: pb.Transaction, model: str, *, at_once: bool = False) -> Answers:
        serving = self.serving
        admitted = serving.door.admit(convert.transaction(sent), clock())
        return self._batcher.submit([Request(admitted, serving.model(model))], at_once=at_once)

    async def score_many(self, transactions: Sequence[pb.Transaction], model: str) -> list[Answer]:
        """A commit at a time, so that other callers get their turn in between."""
        serving, now = self.serving, clock()
        chosen = serving.model(model)
        answers: dict[int, Answer] = {}
        for start in range(0, len(transactions), MOST_ROWS):
            requests = {}
            for row, sent in enumerate(transactions[start : start + MOST_ROWS], start):
                try:
                    requests[row] = Request(
                        serving.door.admit(convert.transaction(sent), now), chosen
                    )
                except FraudlineError as error:
                    answers[row] = error
            answers.update(
                zip(requests, await self._batcher.submit(list(requests.values())), strict=True)
            )
        return [answers[row] for row in range(len(transactions))]
