"""Sets up a real Triton for the CPU, from NVIDIA's PyTriton wheel, with no container.

That build has the batcher, the ensemble scheduler and the Python backend. `cpu_backends/` lets
it serve the production configs unchanged.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

_WHEEL = "nvidia-pytriton==0.7.0"
_PYTHON = "{}.{}".format(*sys.version_info)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fraudline" / "triton"


class CpuTriton:
    """It has a virtual environment of its own: with NumPy 2 its outputs come back empty."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._server = self._folder / f"lib/python{_PYTHON}/site-packages/pytriton/tritonserver"
        self._receipt = self._folder / "installed.txt"
        pinned = (f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "lightgbm"))
        self._needs = ["numpy<2", *pinned]

    @property
    def is_installed(self) -> bool:
        return self._receipt.exists() and self._receipt.read_text() == self._wanted

    def install(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "install.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.is_installed:
                venv.create(self._folder, with_pip=True, symlinks=True)
                pip = [str(self._folder / "bin/python"), "-I", "-m", "pip", "install", "--quiet"]
                for arguments in (self._needs, ["--no-deps", _WHEEL]):
                    subprocess.run([*pip, *arguments], check=True, stdout=sys.stderr)
                stub = self._server / f"python_backend_stubs/{_PYTHON}/triton_python_backend_stub"
                shutil.copyfile(stub, copy := self._server / "backends/python" / stub.name)
                for program in (copy, self._server / "bin/tritonserver"):
                    program.chmod(0o755)
                self._receipt.write_text(self._wanted)
            ours = Path(__file__).with_name("cpu_backends")
            shutil.copytree(ours, self._server / "backends", dirs_exist_ok=True)

    def command(self, repository: Path, host: str, port: int) -> list[str]:
        return [
            str(self._server / "bin/tritonserver"),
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
        return inherited | {"PATH": f"{self._folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    @property
    def _wanted(self) -> str:
        return " ".join([_PYTHON, _WHEEL, *self._needs])
