"""A gateway's workers. Explanations have their own, so that none waits for a long backfill."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from fraudline_proto import scoring_pb2 as pb
from fraudline_server.relay import Relay

MOST_BACKFILLS = 2
_BACKFILL = "fraudline_server.backfill_worker:BackfillWorker"
_EXPLAIN = "fraudline_server.explain_worker:ExplainWorker"


class Relays:
    def __init__(self, home: Path) -> None:
        self.backfills = Relay(home, _BACKFILL, pb.BackfillResponse, MOST_BACKFILLS, niceness=19)
        self.explanations = Relay(home, _EXPLAIN, pb.ExplainResponse, 1, niceness=10)

    def share_cores(self, *, with_scores: bool) -> None:
        """Priority alone does not do: a call that wakes on a core which backfills still waits."""
        if sys.platform != "linux":
            return
        cores = sorted(os.sched_getaffinity(0))
        allowed = cores[len(cores) // 2 :] if with_scores else cores
        for worker in self.backfills.busy:
            with suppress(FileNotFoundError, ProcessLookupError):
                for thread in Path(f"/proc/{worker}/task").iterdir():
                    os.sched_setaffinity(int(thread.name), allowed)

    def close(self) -> None:
        self.backfills.close()
        self.explanations.close()
