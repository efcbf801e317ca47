"""Real servers on loopback, which a test may kill and start again."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import redis

from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.progress import silent
from fraudline_featurestore.store.redis.link import DURABLE
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.older_python import VERSIONS, older_python
from fraudline_scoring.records import rebuild_state

ROOT = Path(__file__).parent.parent
FRAUDLINE = [sys.executable, "-P", "-m", "fraudline_cli"]


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """A command that listens on `port`, with all that it starts."""

    def __init__(self, command, port, **options):
        self.command, self.port, self.options = list(map(str, command)), port, options
        self.address = f"127.0.0.1:{port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self.command, start_new_session=True, **self.options)
        while not self.is_up():
            assert self.process.poll() is None, f"{self.command} stopped"
            time.sleep(0.05)

    def is_up(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def send(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.send(signal.SIGKILL)
        self.process.wait()


class Redis(Server):
    def __init__(self, folder, *flags):
        folder.mkdir()
        self.folder, port = folder, free_port()
        settings = DURABLE | {"bind": "127.0.0.1", "port": port, "dir": folder, "save": ""}
        pairs = [part for name, value in settings.items() for part in (f"--{name}", value)]
        super().__init__(["redis-server", *pairs, *flags], port, stdout=subprocess.DEVNULL)
        self.url = f"redis://{self.address}"
        self.client = redis.Redis.from_url(self.url)

    def is_up(self):
        return super().is_up() and not self.client.info("persistence")["loading"]


class Triton(Server):
    """It is installed in the checkout's `.tools/` on first use."""

    def __init__(self, home, *flags):
        if sys.platform != "linux":
            pytest.skip("Triton runs on Linux only")
        if not older_python():
            pytest.skip(f"Triton needs Python {' or '.join(VERSIONS)}")
        port, tools = free_port(), ROOT / ".tools/triton"
        options = ["--home", home, "--port", port, "--tools", tools, "--", *flags]
        super().__init__([*FRAUDLINE, "triton", *options], port, stdout=subprocess.DEVNULL)

    def kill(self):
        """Its Python backends sit in process groups of their own, and leave shared memory."""
        children = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True)
        pids = [self.process.pid, *map(int, children.stdout.split())]
        mapped = set()
        for pid in pids:
            with suppress(OSError):
                words = Path(f"/proc/{pid}/maps").read_text().split()
                mapped |= {word for word in words if word.startswith("/dev/shm/triton")}
                os.kill(pid, signal.SIGKILL)
        super().kill()
        for path in mapped:
            Path(path).unlink(missing_ok=True)


class Gateway(Server):
    def __init__(self, home, *flags):
        port = free_port()
        command = [*FRAUDLINE, "serve", "--home", home, "--port", port, *flags]
        super().__init__(command, port, stdout=subprocess.DEVNULL)


def move_to_redis(home, url):
    (home / "fraudline.toml").write_text(f'redis_url = "{url}"\n')
    rebuild_state(Workspace(home), clock(), silent)


def workers(home, job):
    """The process ids of a gateway's workers for a job."""

    def command(process):
        try:
            return (process / "cmdline").read_bytes()
        except OSError:
            return b""

    wanted = f"{job}Worker\0{home}\0".encode()
    return [int(p.name) for p in Path("/proc").glob("[0-9]*") if command(p).endswith(wanted)]
