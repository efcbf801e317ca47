"""Where the gateway listens, and who may call what."""

from dataclasses import dataclass
from ipaddress import ip_address

from grpc import aio

from fraudline_featurestore.errors import InvalidInputError, WorkspaceError


@dataclass(frozen=True)
class Listener:
    host: str = "127.0.0.1"
    port: int = 50051
    """0 for any that is free."""
    insecure: bool = False

    def __post_init__(self) -> None:
        if not (self.insecure or _is_loopback(self.host)):
            raise InvalidInputError(
                f"Listening on {self.host} would send card numbers in the clear, from anyone. "
                "Pass --insecure if the network itself is trusted."
            )

    def bind(self, server: aio.Server) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        try:
            return f"{host}:{server.add_insecure_port(f'{host}:{self.port}')}"
        except RuntimeError:
            raise WorkspaceError(f"Cannot listen on {host}:{self.port}. Is it in use?") from None


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
