"""Starts the gateway, and stops it without dropping a call."""

import asyncio
import gc
import multiprocessing
import signal
from collections.abc import Callable
from contextlib import closing

import torch
import uvloop
from grpc import aio
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.store.history import drain
from fraudline_featurestore.workspace import Workspace
from fraudline_proto.limits import MAX_MESSAGE_BYTES
from fraudline_proto.scoring_pb2_grpc import add_ScoringServicer_to_server
from fraudline_scoring.serving import Serving
from fraudline_server.access import Access, Listener
from fraudline_server.desk import Desk
from fraudline_server.logs import configure_logs
from fraudline_server.metrics import Metrics
from fraudline_server.relays import Relays
from fraudline_server.servicer import SERVICE, Scoring
from fraudline_server.shedding import Shedding
from fraudline_server.status import log
from fraudline_server.upkeep import Upkeep

_GRACE_SECONDS = 20


def serve(
    workspace: Workspace, listener: Listener, triton: str | None, ready: Callable[[str], None]
) -> None:
    """Runs until SIGTERM or SIGINT. Calls `ready` with the address once it is warm."""
    configure_logs()
    # A call's matrices are tiny, and idle torch threads spin.
    torch.set_num_threads(1)
    access, serving = Access(workspace, listener), Serving.load(workspace)
    shared = workspace.facts.redis_prefix is not None
    with closing(workspace.claim(shared=shared)), torch.inference_mode():
        uvloop.run(_serve(workspace, serving, access, triton, ready))


async def _serve(
    workspace: Workspace,
    serving: Serving,
    access: Access,
    triton: str | None,
    ready: Callable[[str], None],
) -> None:
    metrics = Metrics(workspace)
    desk, relays = Desk(workspace, serving, metrics, triton), Relays(workspace.home)
    worker = access.listener.worker
    options = {
        # By default a second server would share the port in silence, and take half of the calls.
        "grpc.so_reuseport": int(worker is not None),
        "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
        "grpc.server.max_pending_requests": workspace.settings.max_queued_calls,
        "grpc.server.max_pending_requests_hard_limit": workspace.settings.max_queued_calls,
    }
    server = aio.server(interceptors=[Shedding(desk.sheds, metrics)], options=list(options.items()))
    probe = health.aio.HealthServicer()
    add_ScoringServicer_to_server(Scoring(desk, relays, access, metrics), server)  # type: ignore[arg-type]
    health_pb2_grpc.add_HealthServicer_to_server(probe, server)
    reflection.enable_server_reflection(
        [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    await probe.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    upkeep = Upkeep(workspace, desk, relays, metrics)
    await upkeep.start()
    address = access.bind(server)
    metrics.listen(worker or 0)

    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    if supervisor := multiprocessing.parent_process():
        asyncio.get_running_loop().add_reader(supervisor.sentinel, stopping.set)
    # Full collections would otherwise walk all that torch and Numba loaded, in the midst of a call.
    gc.freeze()
    gc.set_threshold(20_000)
    await server.start()
    log.info(
        "serving", address=address, releases=[p.active for p in serving.lineup.models.values()]
    )
    ready(address)

    await stopping.wait()
    log.info("stopping")
    await probe.enter_graceful_shutdown()
    await server.stop(_GRACE_SECONDS)
    relays.close()
    await upkeep.stop()
    drain(workspace, desk.scorer.live, clock())
    desk.scorer.close()
