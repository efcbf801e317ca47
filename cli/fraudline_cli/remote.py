"""How a command reaches a gateway, instead of working in its own process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_featurestore.errors import FraudlineError, InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from fraudline_client import Client

Target = Annotated[
    str | None, typer.Option(help="A gateway's HOST:PORT. By default this process does the work.")
]
TlsCa = Annotated[Path | None, typer.Option(help="The gateway's authority, in PEM.")]
TlsCert = Annotated[Path | None, typer.Option(help="Your certificate, in PEM.")]
TlsKey = Annotated[Path | None, typer.Option(help="Its private key, in PEM.")]

Pems = tuple[Path | None, Path | None, Path | None]


def pems(ca: Path | None, cert: Path | None, key: Path | None) -> Pems:
    if (cert is None) != (key is None):
        raise InvalidInputError("--tls-cert and --tls-key go together.")
    return ca, cert, key


@contextmanager
def connected(target: str, files: Pems) -> Iterator[Client]:
    """The gateway's errors get the exit codes that they would have in this process."""
    import fraudline_client

    try:
        credentials = fraudline_client.tls(*files) if any(files) else None
        with fraudline_client.Client(target, credentials=credentials) as client:
            yield client
    except fraudline_client.FraudlineError as error:
        kinds = {"INVALID_ARGUMENT": InvalidInputError, "NOT_FOUND": NotFoundError}
        raise kinds.get(error.code().name, FraudlineError)(f"{target}: {error}") from None
