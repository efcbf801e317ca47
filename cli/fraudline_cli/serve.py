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
    triton: Annotated[
        str | None, typer.Option(help="A Triton's HOST:PORT. By default models run in the process.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=256, help="More than one needs Redis.")] = 1,
    home: options.Home = options.DEFAULT_HOME,
) -> None:
    """Run the gateway until SIGTERM or Ctrl-C."""
    from fraudline_featurestore.workspace import Workspace
    from fraudline_server.access import Listener

    def ready(address: str) -> None:
        say(READY + address)

    workspace, listener = Workspace(home), Listener(host, port, insecure)
    triton = triton or workspace.settings.triton
    if workers > 1:
        from fraudline_server.workers import serve_many

        serve_many(workspace, listener, triton, workers, ready)
    else:
        from fraudline_server import gateway

        gateway.serve(workspace, listener, triton, ready)
