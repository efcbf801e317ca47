"""Lets concurrent calls share one commit, and sheds those that would wait too long.

Scoring runs on the event loop itself: a hand-off to a thread would cost more than the work.
While it runs, calls pile up inside gRPC, which then hands them over one by one. So in a crowd a
batch stays open for as long as calls keep coming, and a lone call waits for nothing.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter, thread_time

from fraudline_featurestore.errors import OverloadedError
from fraudline_scoring.live import Answer, Request
from fraudline_server.pressure import ROWS_A_CALL, Pressure

MOST_ROWS = 256
"""In one piece of bulk work, which bounds how long a Score waits behind it."""
_MOST_ROWS_ALONE = 1_024
"""The same once no Score has come for `_ALONE` seconds."""
_ALONE = 2.0
URGENT_ROWS = 32
"""A call of up to this many transactions goes ahead of bulk work."""
_MOST_BULK_ROWS = 16_384
_HANDOVER = 250e-6
"""The loop idles less than this before gRPC hands over a call that was waiting."""
_EMPTY_TURN = 50e-6
"""A turn of the loop that takes longer than this did some work."""
_OPEN, _OPEN_UNDER_PRESSURE = 4e-3, 20e-3
_MOST_DOUBT = 1_024

Answers = asyncio.Future[list[Answer]]
_Call = tuple[Sequence[Request], Answers]


class Batcher:
    def __init__(self, score: Callable[[Sequence[Request]], list[Answer]], most_calls: int) -> None:
        self._score = score
        self._pressure = Pressure(most_calls)
        self._loop = asyncio.get_running_loop()
        self._urgent: list[_Call] = []
        self._bulk: deque[_Call] = deque()
        self._load = self._bulk_rows = 0
        self._crowded = False
        self._doubt = self._unheeded = 0
        self._opened = self._arrived = self._committed = self._looked = -_ALONE
        self._last_urgent = -_ALONE
        self._worked = 0.0

    def submit(self, requests: Sequence[Request]) -> Answers:
        """For a call that an authorization waits on. It may be scored before this returns."""
        self._load += len(requests) + ROWS_A_CALL
        self._urgent.append((requests, answers := self._loop.create_future()))
        self._last_urgent = perf_counter()
        if self._arrive():
            self._flush()
        return answers

    def sheds(self) -> bool:
        """Whether to refuse a call that has just come, as the queue is a standing one, and full."""
        if shed := self._pressure.sheds(len(self._urgent), self._load):
            self._arrived = perf_counter()
        return shed

    def has_scores(self) -> bool:
        """Whether authorizations have been coming of late."""
        return perf_counter() - self._last_urgent <= _ALONE

    @property
    def piece_rows(self) -> int:
        return MOST_ROWS if self.has_scores() else _MOST_ROWS_ALONE

    def submit_bulk(self, requests: Sequence[Request]) -> Answers:
        """Answers come in the order of submission. At most `piece_rows` at a time."""
        self._bulk_rows += len(requests)
        self._bulk.append((requests, answers := self._loop.create_future()))
        if self._arrive():
            self._loop.call_soon(self._flush)
        return answers

    def admit_bulk(self) -> None:
        """Before a call's first piece only, so that a shed call has changed nothing."""
        if self._bulk_rows >= _MOST_BULK_ROWS:
            raise OverloadedError("too many batches are waiting; nothing was changed, so retry")

    def _arrive(self) -> bool:
        """Whether this call opens a batch."""
        self._arrived = perf_counter()
        if len(self._urgent) + len(self._bulk) > 1:
            return False
        self._opened = self._arrived
        idle = self._opened - self._committed - (thread_time() - self._worked)
        self._pressure.note_idle(idle)
        if idle < _HANDOVER:
            self._unheeded += 1
            self._crowded |= self._unheeded > self._doubt
        return True

    def _flush(self) -> None:
        now = perf_counter()
        if now - self._looked > _EMPTY_TURN:
            self._arrived = now
        self._looked = now
        # Under pressure, take in all that gRPC holds: only then can the excess be seen and shed.
        thorough = self._pressure.is_on and len(self._urgent) > 1
        longest = _OPEN_UNDER_PRESSURE if thorough else _OPEN
        coming = self._crowded and now - self._arrived <= _HANDOVER
        if not coming or now - self._opened > longest:
            heavy, load, opened = self._bulk_rows > URGENT_ROWS, self._load, self._opened
            calls = self._commit()
            if self._crowded:
                # One very quick caller looks like a crowd. Each wait in vain doubles the doubt.
                self._doubt = 0 if calls > 1 else min(2 * self._doubt + 1, _MOST_DOUBT)
                self._unheeded = 0
            # Behind bulk work, calls have had time to pile up.
            self._crowded = calls > 1 or heavy
            self._opened = self._arrived = self._committed = perf_counter()
            self._worked = thread_time()
            spent = self._committed - now, self._committed - opened
            self._pressure.note_batch(load, *spent, cut_short=coming)
        if self._urgent or self._bulk:
            self._loop.call_soon(self._flush)

    def _commit(self) -> int:
        calls, self._urgent, self._load, rows = self._urgent, [], 0, 0
        while self._bulk and (not rows or rows + len(self._bulk[0][0]) <= MOST_ROWS):
            calls.append(self._bulk.popleft())
            rows += len(calls[-1][0])
        self._bulk_rows -= rows
        # A caller who gave up is not scored.
        calls = [call for call in calls if not call[1].cancelled()]
        batch = [request for requests, _ in calls for request in requests]
        try:
            results = iter(self._score(batch) if batch else ())
        except Exception as error:
            for _, answers in calls:
                answers.set_exception(error)
        else:
            for requests, answers in calls:
                answers.set_result([next(results) for _ in requests])
        return len(calls)
