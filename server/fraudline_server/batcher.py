"""Lets concurrent calls share one pass through the model and one commit.

Scoring runs on the event loop itself: a hand-off to a thread would cost more than the work.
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
_QUIET = 150e-6
_LONGEST_LINGER = 5e-3

Answers = asyncio.Future[list[Answer]]


class Batcher:
    def __init__(self, score: Callable[[Sequence[Request]], list[Answer]]) -> None:
        self._score = score
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[Sequence[Request], Answers]] = deque()
        self._rows = 0
        self._crowded = False
        self._first_arrival = self._last_arrival = self._last_commit = 0.0

    def submit(self, requests: Sequence[Request]) -> Answers:
        """Answers come in the order of submission. At most `MOST_ROWS` at a time."""
        if self._rows + len(requests) > _MOST_WAITING:
            raise OverloadedError("the gateway is overloaded; nothing was changed, so retry")
        answers: Answers = self._loop.create_future()
        self._last_arrival = perf_counter()
        if not self._waiting:
            self._first_arrival = self._last_arrival
            # No caller can answer our last reply this fast, so this one was already waiting.
            self._crowded |= self._last_arrival - self._last_commit < _QUIET
            self._loop.call_soon(self._flush)
        self._waiting.append((requests, answers))
        self._rows += len(requests)
        return answers

    def _flush(self) -> None:
        # gRPC hands over waiting calls one at a time. In a crowd, let it finish first.
        now = perf_counter()
        if (
            self._crowded
            and self._rows < MOST_ROWS
            and now - self._last_arrival < _QUIET
            and now - self._first_arrival < _LONGEST_LINGER
        ):
            self._loop.call_soon(self._flush)
            return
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
        self._crowded, self._last_commit = len(calls) > 1, perf_counter()
        if self._waiting:
            self._loop.call_soon(self._flush)
