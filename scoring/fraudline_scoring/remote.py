"""Runs releases on Triton, and in this process whenever Triton is slow or down."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from fraudline_featurestore.errors import StorageError
from fraudline_featurestore.frame import Frame
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.triton import Pems, Triton, TritonError
from fraudline_scoring.lineup import Lineup
from fraudline_scoring.release import Release
from fraudline_scoring.serving import Serving

_LEAST_SECONDS = 0.002


class Remote:
    """After one failure no call waits for Triton, until `tend` has found it well again."""

    def __init__(self, workspace: Workspace, address: str) -> None:
        settings = workspace.settings
        pems = settings.triton_tls_ca, settings.triton_tls_cert, settings.triton_tls_key
        self._triton = Triton(address, Pems(*(pem and workspace.home / pem for pem in pems)))
        self._patience = settings.triton_timeout
        self._ready: frozenset[str] = frozenset()
        self._loaded: set[str] = set()

    def score(self, release: Release, frame: Frame, deadline: float) -> tuple[Array, Array, bool]:
        """`Release.score`, and whether it fell back. Half the time left is kept for that."""
        seconds = min(self._patience, (deadline - perf_counter()) / 2)
        if release.manifest.release in self._ready and seconds >= _LEAST_SECONDS:
            try:
                return *release.score(frame, self._triton.runtime(release.manifest, seconds)), False
            except TritonError, FloatingPointError:
                self._ready = frozenset()
        return *release.score(frame), True

    def tend(self, serving: Serving) -> None:
        """Has Triton load the releases. For a thread of its own, as is `retire`."""
        for model in serving.models.values():
            release, name = model.release, model.release.manifest.release
            if name not in self._ready and not release.spec.hindsight:
                with _reported():
                    self._triton.prepare(release.manifest, release.runtime)
                self._ready |= {name}
                self._loaded.add(name)

    def retire(self, lineup: Lineup) -> None:
        """Has Triton unload what this gateway used, and is now neither active nor previous."""
        kept = {name for post in lineup.models.values() for name in (post.active, post.previous)}
        for name in self._loaded - kept:
            self._ready -= {name}
            self._loaded.remove(name)
            with _reported():
                self._triton.unload(name)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except TritonError as error:
        raise StorageError(f"answers fall back, as Triton failed: {error}") from None
