"""Where the gateway listens, and who may call what."""

from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Literal

import grpc

from fraudline_featurestore.errors import ForbiddenError, InvalidInputError, WorkspaceError
from fraudline_featurestore.workspace import Workspace

Right = Literal["score", "label", "admin"]
_NAME_PROPERTIES = ("x509_common_name", "x509_subject_alternative_name")


@dataclass(frozen=True)
class Listener:
    host: str = "127.0.0.1"
    port: int = 50051
    """0 for any that is free."""
    insecure: bool = False
    worker: int | None = None
    """Its number, if it is one of several that share the port."""


class Access:
    """With mutual TLS, a client has the rights whose setting names its certificate."""

    def __init__(self, workspace: Workspace, listener: Listener) -> None:
        settings, self.listener = workspace.settings, listener
        self._mutual = settings.tls_client_ca is not None
        self._clients: dict[Right, tuple[str, ...]] = {
            "score": settings.score_clients,
            "label": settings.label_clients,
            "admin": settings.admin_clients,
        }
        if self._mutual != any(self._clients.values()):
            raise InvalidInputError(
                "tls_client_ca goes together with score_clients, label_clients or admin_clients."
            )
        if not (self._mutual or listener.insecure or _is_loopback(listener.host)):
            raise InvalidInputError(
                f"Listening on {listener.host} needs TLS and client certificates: set tls_cert, "
                "tls_key and tls_client_ca. Pass --insecure if the network itself is trusted."
            )

        def read(path: Path | None) -> bytes | None:
            return (workspace.home / path).read_bytes() if path else None

        cert, key, ca = map(read, (settings.tls_cert, settings.tls_key, settings.tls_client_ca))
        self._credentials = None
        if cert and key:
            self._credentials = grpc.ssl_server_credentials([(key, cert)], ca, self._mutual)
        elif (cert, key, ca) != (None, None, None):
            raise InvalidInputError("TLS needs both tls_cert and tls_key.")

    def bind(self, server: grpc.aio.Server) -> str:
        host, port = self.listener.host, self.listener.port
        host = f"[{host}]" if ":" in host else host
        try:
            if self._credentials:
                return f"{host}:{server.add_secure_port(f'{host}:{port}', self._credentials)}"
            return f"{host}:{server.add_insecure_port(f'{host}:{port}')}"
        except RuntimeError:
            doubt = " Do tls_cert and tls_key belong together?" if self._credentials else ""
            raise WorkspaceError(f"Cannot listen on {host}:{port}. Is it in use?{doubt}") from None

    def require(self, context: grpc.aio.ServicerContext[Any, Any], *any_of: Right) -> None:
        if not self._mutual:
            return
        properties = context.auth_context()
        names = {
            "*",
            *(
                n.decode(errors="replace")
                for key in _NAME_PROPERTIES
                for n in properties.get(key, ())
            ),
        }
        if all(names.isdisjoint(self._clients[right]) for right in any_of):
            raise ForbiddenError(f"the client's certificate is not named in {any_of[0]}_clients")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
