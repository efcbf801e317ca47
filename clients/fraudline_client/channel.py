"""How both clients set up their channel."""

import json
from os import PathLike
from pathlib import Path

import grpc

from fraudline_proto.limits import MAX_MESSAGE_BYTES

DEFAULT_TARGET = "127.0.0.1:50051"
DEFAULT_TIMEOUT = 10.0
EXPLAIN_TIMEOUT = 120.0
"""An explanation yields to all other work, and may have to wait for its worker to start."""

_UNARY = ("Score", "ScoreBatch", "ReportLabels", "GetModel", "GetDecision", "Explain")
_SERVICE_CONFIG = {
    "methodConfig": [
        {
            # Each of these may be repeated: a transaction id gets its first answer again.
            "name": [{"service": "fraudline.v1.Scoring", "method": method} for method in _UNARY],
            "retryPolicy": {
                "maxAttempts": 5,
                "initialBackoff": "0.1s",
                "maxBackoff": "2s",
                "backoffMultiplier": 2.5,
                # CANCELLED is how a server's gRPC refuses a call when its own queue is full.
                "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "CANCELLED"],
            },
        }
    ],
}
OPTIONS = (
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.per_rpc_retry_buffer_size", MAX_MESSAGE_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
)

_File = str | PathLike[str] | None


def tls(ca: _File = None, cert: _File = None, key: _File = None) -> grpc.ChannelCredentials:
    """Credentials from PEM files. Without `ca`, the gateway's must be a public authority's."""
    if (cert is None) != (key is None):
        raise ValueError("A client certificate and its key go together.")
    roots, chain, secret = (Path(path).read_bytes() if path else None for path in (ca, cert, key))
    return grpc.ssl_channel_credentials(roots, secret, chain)
