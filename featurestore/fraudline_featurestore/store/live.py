"""Live state: the live views, the index of transaction ids, and the journal of commits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import IntEnum
from typing import NamedTuple, Protocol

import msgspec

from fraudline_featurestore.errors import StorageError
from fraudline_featurestore.events import Event
from fraudline_featurestore.store.tables import Tables

CARDS, MERCHANTS, FRAUDS = "cards", "merchants", "frauds"
_ATTEMPTS = 20


class ConflictError(Exception):
    """Another writer changed what this one read, so nothing was committed."""


class Kind(IntEnum):
    DECISION = 1
    TRANSACTIONS = 2
    LABELS = 3


class Entry(NamedTuple):
    """A journal entry. One with several rows bears the sequence number of its last."""

    seq: int
    kind: int
    committed: int
    payload: bytes


class Known(msgspec.Struct, frozen=True, gc=False):
    """What stays at hand of every transaction, so that it counts once and can be labelled."""

    seq: int
    card: int
    merchant: int
    time: int
    amount: float
    reports: bytes | None


class LiveStore(Tables, Protocol):
    def atomically[Result](self, work: Callable[[], Result]) -> Result:
        """Does `work` inside `writing()`, and again after a conflict."""
        for _ in range(_ATTEMPTS):
            try:
                with self.writing():
                    return work()
            except ConflictError:
                continue
        raise StorageError("other writers kept changing the same cards; nothing was changed")

    def prefetch(self, events: Sequence[Event]) -> None:
        """Says, inside `writing()`, whose ids, cards and merchants are about to be read."""

    def known(self, ids: Sequence[str]) -> list[Known | None]: ...

    def add_ids(self, rows: Iterable[tuple[str, int, int, int, int, float]]) -> None:
        """Each is an id, then the fields of `Known` but its reports."""

    def put_reports(self, reports: Mapping[str, bytes]) -> None: ...

    def last_seq(self) -> int:
        """Inside `writing()` it serves only to number new rows, which the commit may move."""

    def append(self, entries: Sequence[Entry]) -> None: ...

    def decision(self, seq: int) -> bytes | None: ...

    def entries(self, after: int) -> Iterator[Entry]: ...

    def drained_seq(self) -> int:
        """Everything up to here is in Parquet history."""

    def mark_drained(self, seq: int, spent: Iterable[int]) -> None:
        """Also deletes the `spent` entries. Decisions stay, to answer retries."""

    def expire(self, before: int, most: int) -> int:
        """Deletes up to `most` of the oldest drained entries that were committed before then."""

    def forget(self, transactions: Mapping[str, Known]) -> None:
        """Deletes their ids and answers, which must have been drained."""

    def mark_rewritten(self) -> None: ...

    def rewritten_seq(self) -> int:
        """Decisions up to here may have seen transactions that history no longer holds."""

    def some_decisions(self, most: int) -> list[bytes]:
        """Drawn evenly from the retry window, at a cost that does not grow with it."""

    def some_frauds(self, merchants: int) -> list[bytes]: ...

    def prepare_to_serve(self) -> None:
        """For the connection that callers wait on. Another must then call `checkpoint`."""

    def checkpoint(self) -> None: ...

    def lease(self, job: str) -> AbstractContextManager[bool]:
        """Whether the job is this gateway's for now, and no other's."""
