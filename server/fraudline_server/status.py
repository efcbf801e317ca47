"""The one table from errors to status codes."""

import traceback

import structlog
from grpc import StatusCode

from fraudline_featurestore import errors
from fraudline_proto import scoring_pb2 as pb

_CODES: dict[type[Exception], StatusCode] = {
    errors.InvalidInputError: StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: StatusCode.NOT_FOUND,
    errors.AlreadyExistsError: StatusCode.ALREADY_EXISTS,
    errors.WorkspaceError: StatusCode.FAILED_PRECONDITION,
    errors.ForbiddenError: StatusCode.PERMISSION_DENIED,
    TimeoutError: StatusCode.DEADLINE_EXCEEDED,
    errors.StorageError: StatusCode.UNAVAILABLE,
    errors.OverloadedError: StatusCode.RESOURCE_EXHAUSTED,
}
CODE_BY_NUMBER = {code.value[0]: code for code in StatusCode}

log = structlog.get_logger()


def status_of(error: Exception) -> pb.Error:
    """A bug is logged by its type and place. Its text might quote a request, so it goes nowhere."""
    if code := _CODES.get(type(error)):
        return pb.Error(code=code.value[0], message=str(error))
    where = "".join(traceback.format_tb(error.__traceback__))
    log.error("call failed", error=type(error).__qualname__, where=where)
    return pb.Error(
        code=StatusCode.INTERNAL.value[0], message="internal error; see the gateway's log"
    )
