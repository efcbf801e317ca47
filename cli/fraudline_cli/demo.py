"""`fraudline demo`: the whole product on simulated traffic, with no download."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fraudline_cli.console import say
from fraudline_cli.serve import READY
from fraudline_featurestore.errors import FraudlineError


def demo(
    home: Annotated[
        Path | None,
        typer.Option(envvar="FRAUDLINE_HOME", help="A new folder in which to keep the workspace."),
    ] = None,
) -> None:
    """Simulate, train, serve, score and backfill, showing what was caught."""
    from fraudline_cli import tour

    with ExitStack() as stack:
        if home and home.exists() and any(home.iterdir()):
            say(f"{home} is in use, so the demo runs in a temporary folder.")
            home = None
        folder = home or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fraudline-")))
        later = tour.simulate_and_train(folder)
        with running_gateway(folder) as (address, _):
            tour.score_and_backfill(address, later)
        if home:
            tour.catch_up(home, later)


@contextmanager
def running_gateway(home: Path, *arguments: str) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """`fraudline serve` on a free port: its address and its process."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "fraudline_cli",
        "serve",
        "--home",
        str(home),
        "--port",
        "0",
    ]
    with subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            if not (line := process.stdout.readline()).startswith(READY):
                raise FraudlineError("The gateway did not start.")
            yield line.removeprefix(READY).strip(), process
        finally:
            process.terminate()
