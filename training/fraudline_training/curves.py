"""Losses as a fit goes on, kept only while someone records them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Curves = dict[str, list[tuple[int, float]]]
"""For the `training` and the `validation` rows: steps, each with its loss."""

_recorded: ContextVar[Curves | None] = ContextVar("curves", default=None)


@contextmanager
def recording() -> Iterator[Curves]:
    curves: Curves = {}
    token = _recorded.set(curves)
    try:
        yield curves
    finally:
        _recorded.reset(token)


def are_recorded() -> bool:
    """For a fit to which a loss costs extra."""
    return _recorded.get() is not None


def note(rows: str, step: int, loss: float) -> None:
    if (curves := _recorded.get()) is not None:
        curves.setdefault(rows, []).append((step, float(loss)))
