"""Where a release's files lie in a Triton model repository."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from fraudline_model_repo.manifest import FORMAT, Manifest, ReleaseError, Step

_FILE_NAMES = {"torchscript": "model.pt", "lightgbm": "model.txt"}


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root

    def releases(self, model: str | None = None) -> list[str]:
        """Oldest first. A release exists once its manifest does."""
        found = [path.parent.name for path in self.root.glob("*/manifest.json")]
        found = [name for name in found if model in (None, name.rpartition("-")[0])]
        return sorted(found, key=lambda name: (name.rpartition("-")[0], _number(name)))

    def next_release(self, model: str) -> str:
        return f"{model}-{max(map(_number, self.releases(model)), default=0) + 1}"

    def files(self, manifest: Manifest, artifacts: Mapping[str, bytes]) -> dict[Path, bytes]:
        """All that a release consists of, in the order in which to write it."""
        # Serving never writes a release, and need not wait for Triton's client to load.
        from fraudline_model_repo import triton_config

        files = {}
        for step in manifest.all_steps:
            artifact = self._artifact_path(manifest, step)
            files[artifact] = artifacts[step.name]
            config = triton_config.step_config(manifest, step)
            files[artifact.parent.parent / "config.pbtxt"] = config.encode()
        ensemble = self.root / manifest.release
        # Triton wants a version folder even for an ensemble, and archives drop empty ones.
        files[ensemble / "1" / ".keep"] = b""
        files[ensemble / "config.pbtxt"] = triton_config.ensemble_config(manifest).encode()
        files[ensemble / "manifest.json"] = manifest.model_dump_json().encode()
        return files

    def manifest(self, release: str) -> Manifest:
        path = self.root / release / "manifest.json"
        try:
            manifest = Manifest.model_validate_json(path.read_bytes())
        except OSError, ValidationError:
            raise ReleaseError(f"{path} is missing, damaged or from a later Fraudline.") from None
        if manifest.format != FORMAT:
            raise ReleaseError(
                f"{path} has format {manifest.format}; this Fraudline reads {FORMAT}."
            )
        if manifest.release != release:
            raise ReleaseError(f"{path} is the manifest of another release, {manifest.release}.")
        return manifest

    def artifact(self, manifest: Manifest, step: Step) -> bytes:
        path = self._artifact_path(manifest, step)
        if not path.is_file() or checksum(content := path.read_bytes()) != step.sha256:
            raise ReleaseError(f"{path} is missing, or is not the file that was exported.")
        return content

    def _artifact_path(self, manifest: Manifest, step: Step) -> Path:
        return self.root / manifest.step_model(step) / "1" / _FILE_NAMES[step.kind]


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _number(release: str) -> int:
    number = release.rpartition("-")[2]
    return int(number) if number.isdecimal() else 0
