"""`fraudline serve`."""

from typing import Annotated

import typer

from fraudline_cli import options
from fraudline_cli.console import say

READY = "Serving on "


def serve(
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 50051,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Allow listening beyond loopback without mutual TLS.")
    ] = False,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Run the gateway until SIGTERM or Ctrl-C."""
    from fraudline_featurestore.workspace import Workspace
    from fraudline_server import gateway
    from fraudline_server.access import Listener

    listener = Listener(host, port, insecure)
    gateway.serve(Workspace(home), listener, lambda address: say(READY + address))
