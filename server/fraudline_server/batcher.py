"""Lets concurrent calls share one pass through the model and one commit.

Scoring runs on the event loop itself: a hand-off to a thread would cost more than the work.
While it runs, calls pile up inside gRPC, which then hands them over one by one. So in a crowd a
batch stays open for as long as calls keep coming, and a lone call waits for nothing.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter

from fraudline_featurestore.errors import OverloadedError
from fraudline_scoring.live import Answer, Request

MOST_ROWS = 512
"""In one commit, which bounds how long a lone call waits behind a large batch."""
_MOST_WAITING = 32_768
_HANDOVER = 350e-6
"""gRPC hands over a call that was waiting within this. A caller's round trip takes longer."""
_LONGEST_OPEN = 4e-3
_MOST_DOUBT = 1_024

Answers = asyncio.Future[list[Answer]]


class Batcher:
    def __init__(self, score: Callable[[Sequence[Request]], list[Answer]]) -> None:
        self._score = score
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[Sequence[Request], Answers]] = deque()
        self._rows = 0
        self._crowded = False
        self._doubt = self._unheeded = 0
        self._opened = self._arrived = self._committed = 0.0

    def submit(self, requests: Sequence[Request], *, at_once: bool = False) -> Answers:
        """Answers come in the order of submission. At most `MOST_ROWS` at a time.

        `at_once` may score before it returns. It is not for a caller who comes straight back for
        more, as the loop would never turn.
        """
        if self._rows + len(requests) > _MOST_WAITING:
            raise OverloadedError("the gateway is overloaded; nothing was changed, so retry")
        self._arrived = perf_counter()
        answers: Answers = self._loop.create_future()
        self._waiting.append((requests, answers))
        self._rows += len(requests)
        if len(self._waiting) == 1:
            self._open(at_once)
        return answers

    def _open(self, at_once: bool) -> None:
        self._opened = self._arrived
        if self._opened - self._committed < _HANDOVER:
            self._unheeded += 1
            self._crowded |= self._unheeded > self._doubt
        if at_once:
            self._flush()
        else:
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        now = perf_counter()
        is_open = now - self._arrived < _HANDOVER and now - self._opened < _LONGEST_OPEN
        if not (self._crowded and is_open and self._rows < MOST_ROWS):
            calls = self._commit()
            if self._crowded:
                # One very quick caller looks like a crowd. Each wait in vain doubles the doubt.
                self._doubt = 0 if calls > 1 else min(2 * self._doubt + 1, _MOST_DOUBT)
                self._unheeded = 0
            self._crowded, self._committed = calls > 1, perf_counter()
        if self._waiting:
            self._loop.call_soon(self._flush)

    def _commit(self) -> int:
        calls, batch = [], list[Request]()
        while self._waiting and len(batch) + len(self._waiting[0][0]) <= MOST_ROWS:
            requests, answers = self._waiting.popleft()
            self._rows -= len(requests)
            # A caller who gave up is not scored.
            if not answers.cancelled():
                calls.append((answers, slice(len(batch), len(batch) + len(requests))))
                batch += requests
        try:
            results = self._score(batch) if batch else []
        except Exception as error:
            for answers, _ in calls:
                answers.set_exception(error)
        else:
            for answers, rows in calls:
                answers.set_result(results[rows])
        return len(calls)
