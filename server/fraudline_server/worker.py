"""A process that takes a gateway's slow jobs over its pipes, one after another, at low priority."""

import os
import pkgutil
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if __name__ == "__main__":
    # Before the imports below: they are slow, and threads that they start keep their priority.
    os.nice(int(sys.argv[1]))
    if sys.platform == "linux":
        # Never preempts the gateway on waking. SCHED_IDLE would starve it on a busy machine.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # Out of Ctrl-C's reach. Not a session of its own, which Linux would give an equal share.
    os.setpgrp()

from google.protobuf.message import Message

from fraudline_featurestore.errors import FraudlineError
from fraudline_featurestore.workspace import Workspace
from fraudline_server.frames import HEADER, Kind, frame
from fraudline_server.logs import configure_logs
from fraudline_server.status import status_of


class Worker(ABC):
    def __init__(self, workspace: Workspace, source: BinaryIO, sink: BinaryIO) -> None:
        self._workspace, self._source, self._sink = workspace, source, sink
        self._fault: Exception | None = None
        """The true cause of a failure that a library wraps."""
        self._input_is_read = False

    def run(self) -> None:
        """Until the gateway goes, or a failed job may have left the pipe or the process unfit."""
        while True:
            self._fault, self._input_is_read = None, False
            try:
                self._job(self._messages())
                self._send(Kind.END)
            except Exception as error:
                fit = self._input_is_read and isinstance(error, FraudlineError)
                status = status_of(self._fault or error).SerializeToString()
                self._send(Kind.REFUSAL if fit else Kind.ERROR, status)
                if not fit:
                    return

    @abstractmethod
    def _job(self, messages: Iterator[bytes]) -> None: ...

    def _messages(self) -> Iterator[bytes]:
        while len(header := self._source.read(HEADER.size)) == HEADER.size:
            kind, size = HEADER.unpack(header)
            if kind == Kind.END:
                self._input_is_read = True
                return
            yield self._source.read(size)
        sys.exit()

    def _reply(self, response: Message) -> None:
        self._send(Kind.MESSAGE, response.SerializeToString())

    def _send(self, kind: Kind, content: bytes = b"") -> None:
        try:
            self._sink.write(frame(kind, content))
            self._sink.flush()
        except BrokenPipeError:
            sys.exit()


if __name__ == "__main__":
    configure_logs()
    # As an exception, so that the scratch folder is removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    worker_class, home = sys.argv[2:]
    pkgutil.resolve_name(worker_class)(Workspace(Path(home)), sys.stdin.buffer, replies).run()
