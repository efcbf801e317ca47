"""The frames in which a gateway and its workers pass messages over pipes."""

import struct
from enum import IntEnum

HEADER = struct.Struct("<BI")
"""The kind, and the length of the message that follows."""


class Kind(IntEnum):
    MESSAGE = 1
    END = 2
    ERROR = 3
    """The worker ends after it."""
    REFUSAL = 4
    """An error after which the worker is ready for the next job."""


def frame(kind: Kind, content: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(content)) + content
