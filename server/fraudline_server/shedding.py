"""Refuses the calls that are shed before their messages are read, which would cost more."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc import aio

from fraudline_server.metrics import Metrics
from fraudline_server.servicer import SERVICE

_METHODS = frozenset(f"/{SERVICE}/{method}" for method in ("Score", "ScoreBatch"))
_CODE = grpc.StatusCode.RESOURCE_EXHAUSTED


class Shedding(aio.ServerInterceptor):
    def __init__(self, sheds: Callable[[], bool], metrics: Metrics) -> None:
        async def refuse(_: object, context: aio.ServicerContext[Any, Any]) -> None:
            metrics.note_error(_CODE.name)
            context.set_code(_CODE)
            context.set_details("the gateway is overloaded; nothing was changed, so retry")

        self._sheds = sheds
        # As a stream's handler, it is neither given a message nor asked for one.
        self._refusal: object = grpc.stream_stream_rpc_method_handler(refuse)

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        if handler_call_details.method in _METHODS and self._sheds():
            return self._refusal
        return await continuation(handler_call_details)
