"""`fraudline triton`."""

import os
import platform
from pathlib import Path
from subprocess import CalledProcessError
from typing import Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import complain
from fraudline_featurestore.errors import FraudlineError


def triton(
    port: Annotated[int, typer.Option(min=1, max=65_535)] = 8001,
    tools: Annotated[
        Path | None, typer.Option(help="Where to install it. By default in your cache folder.")
    ] = None,
    home: options.Home = options.DEFAULT_HOME,
    flags: Annotated[list[str] | None, typer.Argument(help="For tritonserver, after --.")] = None,
) -> None:
    """Install a Triton for the CPU, if need be, and run it on loopback for this workspace."""
    from fraudline_featurestore.workspace import Workspace
    from fraudline_model_repo.cpu_triton import CpuTriton, default_folder
    from fraudline_model_repo.older_python import VERSIONS, older_python

    workspace, server = Workspace(home), CpuTriton(tools or default_folder())
    if not workspace.model_repo.is_dir():
        raise FraudlineError(f"{workspace.home} has no release. Run `fraudline train FILE` first.")
    if platform.system() != "Linux":
        raise FraudlineError("NVIDIA builds Triton for Linux only.")
    if (python := older_python()) is None:
        raise FraudlineError(
            f"This Triton needs Python {' or '.join(VERSIONS)} on the PATH, with its shared "
            "library. Fraudline itself stays on its own Python."
        )
    if not server.is_installed:
        complain("Installing Triton, with a PyTorch and a LightGBM of its own...")
    try:
        server.install(python)
    except CalledProcessError:
        raise FraudlineError("Triton could not be installed. The reason is above.") from None
    command = [*server.command(workspace.model_repo, "127.0.0.1", port), *(flags or ())]
    os.execve(command[0], command, server.environment)
