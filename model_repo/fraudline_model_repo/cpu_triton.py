"""Sets up a real Triton for the CPU, from NVIDIA's PyTriton wheel, with no container.

That build has the batcher, the ensemble scheduler and the Python backend. `cpu_backends/` lets
it serve the production configs unchanged.
"""

import fcntl
import os
import shutil
from importlib.metadata import version
from pathlib import Path

from fraudline_model_repo.older_python import OlderPython, pip_install

_WHEEL = "nvidia-pytriton==0.7.0"
_TORCH = "torch==2.13.0"
"""That of the oldest NVIDIA container that releases must load in, 26.08."""


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fraudline" / "triton"


class CpuTriton:
    """It has a Python of its own: with NumPy 2 its outputs come back empty, and 1 ends at 3.12."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._venv = self._folder / "venv"
        self._wheel = self._venv / "wheel"
        self._server = self._wheel / "pytriton/tritonserver"
        self._program = self._server / "bin/tritonserver"
        self._receipt = self._venv / "installed.txt"
        self._needs = ["numpy<2", _TORCH, f"lightgbm=={version('lightgbm')}"]

    @property
    def is_installed(self) -> bool:
        return self._receipt.exists() and self._receipt.read_text() == self._wanted

    def install(self, python: OlderPython) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "install.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.is_installed:
                self._install(python)
            ours = Path(__file__).with_name("cpu_backends")
            shutil.copytree(ours, self._server / "backends", dirs_exist_ok=True)

    def command(self, repository: Path, host: str, port: int) -> list[str]:
        return [
            str(self._program),
            f"--model-repository={repository}",
            f"--backend-directory={self._server / 'backends'}",
            "--model-control-mode=explicit",
            f"--grpc-address={host}",
            f"--grpc-port={port}",
            "--allow-http=false",
            "--allow-metrics=false",
        ]

    @property
    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return inherited | {"PATH": f"{self._venv / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    @property
    def _wanted(self) -> str:
        return " ".join([_WHEEL, *self._needs])

    def _install(self, python: OlderPython) -> None:
        python.make_environment(self._venv)
        pip_install(self._venv, *self._needs)
        pip_install(self._venv, "--no-deps", "--target", self._wheel, _WHEEL)
        stub = self._server / f"python_backend_stubs/{python.version}/triton_python_backend_stub"
        for program in stub.copy_into(self._server / "backends/python"), self._program:
            program.chmod(0o755)
        # Where the stub looks for libraries first.
        (self._wheel / "nvidia_pytriton.libs" / python.library.name).symlink_to(python.library)
        self._receipt.write_text(self._wanted)
