"""The Triton runtime: runs a release's ensemble on a server that holds the same repository."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tritonclient import grpc as triton
from tritonclient.utils import InferenceServerException

from fraudline_model_repo.manifest import Manifest
from fraudline_model_repo.runtime import Array, Runtime, in_pieces
from fraudline_model_repo.triton_config import MAX_BATCH, given_tensors

_PROBE_SECONDS = 2.0
_LOAD_SECONDS = 120.0
_PROBE_ROWS = 8
_CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # By default a channel waits up to two minutes before it tries a restarted server again.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1_000),
]


class TritonError(Exception):
    """Triton is down, was too slow, or does not hold the release."""


@dataclass(frozen=True)
class Pems:
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


class Triton:
    """A connection, which threads may share."""

    def __init__(self, address: str, pems: Pems) -> None:
        self._client = triton.InferenceServerClient(
            address,
            ssl=pems != Pems(),
            root_certificates=pems.ca,
            private_key=pems.key,
            certificate_chain=pems.cert,
            channel_args=_CHANNEL,
        )

    def prepare(self, manifest: Manifest, reference: Runtime) -> None:
        """Loads a release if need be. Another workspace's has the same name, so it is tried out."""
        with _translated():
            if not self._client.is_model_ready(manifest.release, client_timeout=_PROBE_SECONDS):
                self._client.load_model(manifest.release, client_timeout=_LOAD_SECONDS)
        rng = np.random.default_rng(0)
        inputs = {
            tensor.name: rng.random((_PROBE_ROWS, *tensor.dims), np.float32)
            for tensor in given_tensors(manifest)
        }
        expected = reference.run(inputs)
        for name, found in self.runtime(manifest, _PROBE_SECONDS).run(inputs).items():
            if found.shape != expected[name].shape or not np.allclose(
                found, expected[name], 0.01, 1e-3
            ):
                raise TritonError(f"its {manifest.release} is not this workspace's")

    def unload(self, release: str) -> None:
        with _translated():
            self._client.unload_model(release, unload_dependents=True, client_timeout=_LOAD_SECONDS)

    def runtime(self, manifest: Manifest, seconds: float) -> TritonRuntime:
        """One that waits this long for an answer."""
        return TritonRuntime(self._client, manifest, seconds)


class TritonRuntime:
    sliding = None
    """An ensemble takes one window a row, so that Triton can batch rows."""

    def __init__(
        self, client: triton.InferenceServerClient, manifest: Manifest, seconds: float
    ) -> None:
        self._client, self._manifest, self._seconds = client, manifest, seconds

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        given = {tensor.name: inputs[tensor.name] for tensor in given_tensors(self._manifest)}
        return in_pieces(self._infer, given, MAX_BATCH)

    def _infer(self, given: Mapping[str, Array]) -> dict[str, Array]:
        last = self._manifest.steps[-1]
        wanted = last.inputs[0].name, last.output.name
        asked = [name for name in wanted if name not in given]
        with _translated():
            result = self._client.infer(
                self._manifest.release,
                [
                    triton.InferInput(n, a.shape, "FP32").set_data_from_numpy(a)
                    for n, a in given.items()
                ],
                outputs=list(map(triton.InferRequestedOutput, asked)),
                client_timeout=self._seconds,
            )
        # Triton's arrays are views of a message, which neither Numba nor PyTorch will take.
        return {n: result.as_numpy(n).copy() if n in asked else given[n] for n in wanted}


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except InferenceServerException as error:
        raise TritonError(str(error)) from None
