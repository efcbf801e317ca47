"""A gateway's workers. Explanations have their own, so that none waits for a long backfill."""

from pathlib import Path

from fraudline_proto import scoring_pb2 as pb
from fraudline_server.relay import Relay

MOST_BACKFILLS = 2
_BACKFILL = "fraudline_server.backfill_worker:BackfillWorker"
_EXPLAIN = "fraudline_server.explain_worker:ExplainWorker"


class BackfillRelay:
    def __init__(self, home: Path) -> None:
        self.backfills = Relay(home, _BACKFILL, pb.BackfillResponse, MOST_BACKFILLS)
        self.explanations = Relay(home, _EXPLAIN, pb.ExplainResponse, 1)

    def close(self) -> None:
        self.backfills.close()
        self.explanations.close()
