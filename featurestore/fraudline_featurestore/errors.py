"""Faults whose message is meant for the caller. Any other exception is a bug."""


class FraudlineError(Exception):
    """The message names the cause, and never holds a card number."""


class InvalidInputError(FraudlineError):
    """A request, file or setting that the caller has to mend."""


class NotFoundError(FraudlineError):
    """The transaction, model or release is not known."""


class AlreadyExistsError(FraudlineError):
    """The transaction id is taken, and there is no first answer to repeat."""


class WorkspaceError(FraudlineError):
    """The workspace is missing, damaged, in use, or does not fit the request."""


class StorageError(FraudlineError):
    """A store or another service failed. The call may be repeated."""


class OverloadedError(FraudlineError):
    """The call was shed. Nothing was changed, and it may be repeated."""


class ForbiddenError(FraudlineError):
    """The client is known, and lacks the right."""
