"""A gateway's chores, all kept off the path of a call."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from fraudline_featurestore.errors import StorageError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.lineup import read_lineup
from fraudline_scoring.serving import Serving
from fraudline_server.desk import Desk
from fraudline_server.metrics import Metrics
from fraudline_server.relays import Relays
from fraudline_server.status import log, status_of

_DRAIN_ROWS = 100_000
_DRAIN_SECONDS = 600


class Upkeep:
    def __init__(self, workspace: Workspace, desk: Desk, relays: Relays, metrics: Metrics) -> None:
        self._workspace, self._desk, self._metrics = workspace, desk, metrics
        self._relays = relays
        self._checkpointer = open_live(workspace)
        self._checkpointed = 0
        self._drained_at = monotonic()
        self._lineup = desk.serving.lineup
        self._stopping = asyncio.Event()
        self._failures: dict[str, str | None] = {}
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Returns once Triton, if it is there, is ready for the first call."""
        await self._attempt(self._tend_triton)
        chores = {
            self._checkpoint: 0.5,
            self._follow_lineup: 0.25,
            self._tend_triton: 0.5,
            self._drain: 5.0,
            self._count: 0.1,
            self._share_cores: 0.1,
            self._survey: 60.0,
        }
        self._tasks = [asyncio.create_task(self._every(*chore)) for chore in chores.items()]

    async def stop(self) -> None:
        self._stopping.set()
        await asyncio.gather(*self._tasks)
        self._checkpointer.close()

    async def _every(self, chore: Callable[[], Awaitable[None]], seconds: float) -> None:
        while not self._stopping.is_set():
            await self._attempt(chore)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), seconds)

    async def _attempt(self, chore: Callable[[], Awaitable[None]]) -> None:
        """A failure that goes on is logged once."""
        name, cause = chore.__name__.lstrip("_"), None
        try:
            await chore()
        except Exception as error:
            cause = status_of(error).message
        if cause and cause != self._failures.get(name):
            log.error("chore failed", chore=name, cause=cause)
        self._failures[name] = cause

    async def _tend_triton(self) -> None:
        if remote := self._desk.scorer.remote:
            await asyncio.to_thread(remote.tend, self._desk.serving)
            await asyncio.to_thread(remote.retire, self._lineup)

    async def _checkpoint(self) -> None:
        if (seq := self._desk.scorer.live.last_seq()) != self._checkpointed:
            await asyncio.to_thread(self._checkpointer.checkpoint)
            self._checkpointed = seq

    async def _follow_lineup(self) -> None:
        """A release that fails to load is tried once. The old one serves on."""
        if (lineup := read_lineup(self._workspace)) != self._lineup:
            tried, self._lineup = self._lineup, lineup
            try:
                serving = await asyncio.to_thread(Serving.load, self._workspace, self._desk.serving)
            except StorageError:
                self._lineup = tried
                raise
            if remote := self._desk.scorer.remote:
                with suppress(StorageError):
                    await asyncio.to_thread(remote.tend, serving)
            self._desk.switch_to(serving)
            log.info("lineup changed", releases=[post.active for post in lineup.models.values()])

    async def _count(self) -> None:
        self._metrics.count()

    async def _share_cores(self) -> None:
        self._relays.share_cores(with_scores=self._desk.has_scores())

    async def _survey(self) -> None:
        await asyncio.to_thread(self._metrics.survey, self._desk.serving, clock())

    async def _drain(self) -> None:
        live = self._desk.scorer.live
        rows = live.last_seq() - live.drained_seq()
        if rows >= _DRAIN_ROWS or (rows and monotonic() - self._drained_at >= _DRAIN_SECONDS):
            command = "-P", "-m", "fraudline_server.drainer", str(self._workspace.home)
            with live.lease("drain") as granted:
                if granted:
                    drainer = await asyncio.create_subprocess_exec(sys.executable, *command)
                    if await drainer.wait():
                        raise StorageError(
                            "the journal could not be drained; it keeps every answer"
                        )
            self._drained_at = monotonic()
