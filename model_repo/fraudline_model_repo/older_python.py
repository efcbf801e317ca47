"""Finds a Python for programs that have no build for ours."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

VERSIONS = "3.11", "3.12"
_WHERE = "import sys, sysconfig; print(sys.executable); print(sysconfig.get_config_var('LIBDIR'))"


@dataclass(frozen=True)
class OlderPython:
    version: str
    program: Path
    library: Path
    """The shared one, which a program that embeds Python loads."""

    def make_environment(self, folder: Path) -> None:
        subprocess.run([self.program, "-I", "-m", "venv", "--clear", folder], check=True)


def older_python() -> OlderPython | None:
    """The first on the PATH that runs, as a version manager's shim may not."""
    for version in VERSIONS:
        with suppress(OSError, subprocess.CalledProcessError):
            command = [f"python{version}", "-I", "-c", _WHERE]
            said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            program, libraries = map(Path, said.splitlines())
            if (library := libraries / f"libpython{version}.so.1.0").exists():
                return OlderPython(version, program, library)
    return None


def pip_install(environment: Path, *arguments: str | Path) -> None:
    pip = environment / "bin/python", "-I", "-m", "pip", "install", "--quiet"
    subprocess.run([*pip, *arguments], check=True, stdout=sys.stderr)
