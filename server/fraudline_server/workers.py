"""Runs several gateways on one port, to use a machine's cores, and replaces any that dies."""

import multiprocessing
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from fraudline_featurestore.errors import FraudlineError, InvalidInputError, WorkspaceError
from fraudline_featurestore.workspace import Workspace
from fraudline_server.access import Listener
from fraudline_server.logs import configure_logs
from fraudline_server.status import log


def serve_many(
    workspace: Workspace,
    listener: Listener,
    triton: str | None,
    count: int,
    ready: Callable[[str], None],
) -> None:
    """Until SIGTERM or SIGINT. The kernel gives each new connection to one of them."""
    if workspace.facts.redis_prefix is None:
        raise InvalidInputError(
            "Workers share state in Redis. Set redis_url, and run `fraudline rebuild`."
        )
    configure_logs()
    listener, workers = replace(listener, port=_free_port(listener)), dict[int, BaseProcess]()
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit())

    def start(number: int) -> Connection:
        # Spawned, as neither gRPC nor PyTorch survives a fork.
        context = multiprocessing.get_context("spawn")
        heard, told = context.Pipe(duplex=False)
        arguments = workspace.home, replace(listener, worker=number), triton, told
        workers[number] = context.Process(target=_work, args=arguments)
        with closing(told):
            workers[number].start()
        return heard

    try:
        (address,) = set(map(_address, [start(number) for number in range(count)]))
        ready(address)
        while True:
            wait([worker.sentinel for worker in workers.values()])
            for number in [number for number, worker in workers.items() if not worker.is_alive()]:
                log.error("worker died", worker=number, exit_code=workers[number].exitcode)
                _address(start(number))
    finally:
        for worker in workers.values():
            worker.terminate()
        for worker in workers.values():
            worker.join()


def _free_port(listener: Listener) -> int:
    """Workers bind with SO_REUSEPORT, under which a second gateway would go unnoticed."""
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        with socket.create_server((listener.host, listener.port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        raise WorkspaceError(
            f"Cannot listen on {listener.host}:{listener.port}. Is it in use?"
        ) from None


def _address(heard: Connection) -> str:
    with closing(heard):
        try:
            said: str | Exception = heard.recv()
        except EOFError:
            raise FraudlineError("A worker stopped before it was ready.") from None
    if isinstance(said, Exception):
        raise said
    return said


def _work(home: Path, listener: Listener, triton: str | None, told: Connection) -> None:
    from fraudline_server.gateway import serve

    def ready(address: str) -> None:
        told.send(address)
        told.close()

    try:
        serve(Workspace(home), listener, triton, ready)
    except (FraudlineError, OSError) as error:
        if told.closed:
            raise
        told.send(error)
