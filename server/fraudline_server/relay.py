"""Hands jobs to worker processes, away from the gateway's GIL and memory."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from google.protobuf.message import Message

from fraudline_featurestore.errors import OverloadedError, StorageError
from fraudline_proto import scoring_pb2 as pb
from fraudline_server.frames import HEADER, Kind, frame

MOST_QUESTIONS = 32


class WorkerError(Exception):
    def __init__(self, status: pb.Error, *, is_fit: bool) -> None:
        self.status, self.is_fit = status, is_fit


class Relay[Response: Message]:
    """Jobs beyond `workers` wait their turn. A worker that is still fit is kept for the next."""

    def __init__(
        self, home: Path, worker_class: str, response: type[Response], workers: int, niceness: int
    ) -> None:
        module = "fraudline_server.worker"
        self._command = sys.executable, "-P", "-m", module, str(niceness), worker_class, str(home)
        self._response, self._turns = response, asyncio.Semaphore(workers)
        self._idle: Process | None = None
        self.busy: set[int] = set()
        """The process ids of workers that have a job."""
        self._questions: set[asyncio.Task[Response]] = set()

    @asynccontextmanager
    async def run(self, requests: AsyncIterator[Message]) -> AsyncIterator[AsyncIterator[Response]]:
        async with self._turns:
            worker, self._idle = self._idle, None
            if worker is None or worker.returncode is not None:
                worker = await asyncio.create_subprocess_exec(
                    *self._command, stdin=PIPE, stdout=PIPE
                )
            feeding, is_fit = asyncio.create_task(_feed(worker, requests)), False
            self.busy.add(worker.pid)
            try:
                yield self._responses(worker)
                is_fit = True
            except WorkerError as error:
                is_fit = error.is_fit
                raise
            finally:
                self.busy.remove(worker.pid)
                feeding.cancel()
                _stop(self._idle if is_fit else worker)
                if is_fit:
                    self._idle = worker

    async def ask(self, request: Message) -> Response:
        """A short job. It outlives a caller who gives up, or short deadlines would stop every
        worker while it starts."""
        if len(self._questions) >= MOST_QUESTIONS:
            raise OverloadedError(f"{MOST_QUESTIONS} such calls are waiting; try again later")
        question = asyncio.create_task(self._answer(request))
        self._questions.add(question)
        question.add_done_callback(self._forget)
        return await asyncio.shield(question)

    def close(self) -> None:
        for question in self._questions:
            question.cancel()
        _stop(self._idle)

    async def _answer(self, request: Message) -> Response:
        async def alone() -> AsyncIterator[Message]:
            yield request

        async with self.run(alone()) as responses:
            (answer,) = [response async for response in responses]
        return answer

    def _forget(self, question: asyncio.Task[Response]) -> None:
        self._questions.discard(question)
        if not question.cancelled():
            question.exception()  # Or asyncio would log the error of one that nobody awaits.

    async def _responses(self, worker: Process) -> AsyncIterator[Response]:
        assert worker.stdout
        while True:
            try:
                kind, size = HEADER.unpack(await worker.stdout.readexactly(HEADER.size))
                content = await worker.stdout.readexactly(size)
            except asyncio.IncompleteReadError:
                raise StorageError("the worker stopped; it may have run out of memory") from None
            if kind == Kind.END:
                return
            if kind != Kind.MESSAGE:
                raise WorkerError(pb.Error.FromString(content), is_fit=kind == Kind.REFUSAL)
            yield self._response.FromString(content)


def _stop(worker: Process | None) -> None:
    if worker:
        with suppress(ProcessLookupError):
            worker.terminate()


async def _feed(worker: Process, requests: AsyncIterator[Message]) -> None:
    assert worker.stdin
    try:
        async for request in requests:
            worker.stdin.write(frame(Kind.MESSAGE, request.SerializeToString()))
            await worker.stdin.drain()
        worker.stdin.write(frame(Kind.END))
    except ConnectionError:
        pass  # The worker has failed, and its last frame says why.
    except Exception:
        _stop(worker)
