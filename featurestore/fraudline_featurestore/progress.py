"""How long work tells whoever waits for it where it stands."""

from collections.abc import Callable

Advance = Callable[[int], None]
Progress = Callable[[str, int | None], Advance]
"""Starts a stage with this description and, if known, this many steps. It ends with the next."""


def silent(description: str, total: int | None) -> Advance:
    return lambda steps: None
