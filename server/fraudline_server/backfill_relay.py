"""Hands backfills to worker processes, away from the gateway's GIL and memory."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from fraudline_featurestore.errors import StorageError
from fraudline_proto import scoring_pb2 as pb
from fraudline_server.frames import HEADER, Kind, frame

MOST_WORKERS = 2


class WorkerError(Exception):
    def __init__(self, status: pb.Error) -> None:
        self.status = status


class BackfillRelay:
    """Further backfills wait their turn. A worker that ended well is kept warm for the next."""

    def __init__(self, home: Path) -> None:
        self._command = sys.executable, "-P", "-m", "fraudline_server.backfill_worker", str(home)
        self._turns = asyncio.Semaphore(MOST_WORKERS)
        self._idle: Process | None = None

    @asynccontextmanager
    async def run(
        self, requests: AsyncIterator[pb.BackfillRequest]
    ) -> AsyncIterator[AsyncIterator[pb.BackfillResponse]]:
        async with self._turns:
            worker, self._idle = self._idle, None
            if worker is None or worker.returncode is not None:
                worker = await asyncio.create_subprocess_exec(
                    *self._command, stdin=PIPE, stdout=PIPE, start_new_session=True
                )
            feeding = asyncio.create_task(_feed(worker, requests))
            try:
                yield _responses(worker)
            except BaseException:
                _stop(worker)
                raise
            finally:
                feeding.cancel()
            self.close()
            self._idle = worker

    def close(self) -> None:
        if self._idle:
            _stop(self._idle)


def _stop(worker: Process) -> None:
    with suppress(ProcessLookupError):
        worker.terminate()


async def _feed(worker: Process, requests: AsyncIterator[pb.BackfillRequest]) -> None:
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


async def _responses(worker: Process) -> AsyncIterator[pb.BackfillResponse]:
    assert worker.stdout
    while True:
        try:
            kind, size = HEADER.unpack(await worker.stdout.readexactly(HEADER.size))
            content = await worker.stdout.readexactly(size)
        except asyncio.IncompleteReadError:
            raise StorageError(
                "the backfill's worker stopped; it may have run out of memory"
            ) from None
        if kind == Kind.END:
            return
        if kind == Kind.ERROR:
            raise WorkerError(pb.Error.FromString(content))
        yield pb.BackfillResponse.FromString(content)
