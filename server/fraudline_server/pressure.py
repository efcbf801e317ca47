"""Tells a burst of calls, which is served, from a standing queue, whose excess is shed.

Calls wait inside gRPC, which says neither how many nor for how long. All that shows is whether
they paused before a batch had to close. A busy processor feigns a pause now and then, so no
single one ends the pressure.
"""

_BURST = 0.05
"""Seconds for which calls may come without a pause."""
_LINGER = 0.3
"""Seconds without a shed call after which an overload is over."""
_COMMIT = 5e-3
"""During an overload a batch gets what takes this long to score, which leaves time to shed."""
_LEAST_LOAD = 32
ROWS_A_CALL = 3
"""gRPC spends as long on a call as the model does on this many rows."""


class Pressure:
    """A load is in rows, with `ROWS_A_CALL` more for each call."""

    def __init__(self, most_calls: int) -> None:
        self._most_calls, self._most_load = most_calls, most_calls * (1 + ROWS_A_CALL)
        self._room: float = self._most_load
        self._stood = self._lingers = 0.0
        self._has_shed = self.is_on = False

    def sheds(self, calls: int, load: int) -> bool:
        """Whether a call that finds these waiting is one too many."""
        shed = load >= self._room if self._lingers > 0 else self.is_on and calls >= self._most_calls
        self._has_shed |= shed
        return shed

    def note_idle(self, seconds: float) -> None:
        if seconds > _BURST:
            self._stood = self._lingers = 0.0
            self.is_on = False

    def note_batch(self, load: int, commit: float, cycle: float, *, cut_short: bool) -> None:
        """Seconds in its `commit`, and since it opened. `cut_short` if calls kept coming."""
        # Large calls fill a batch long before there are many of them.
        if self._has_shed or (self.is_on and cut_short and load >= self._most_load):
            self._lingers, room = _LINGER, max(load * _COMMIT / commit, _LEAST_LOAD)
        else:
            self._lingers, room = self._lingers - cycle, self._room * 1.25
        self._room = min(room, self._most_load)
        if self.is_on:
            self._stood *= 0.75
        else:
            self._stood = max(self._stood + (cycle if cut_short else -cycle), 0.0)
        self._has_shed, self.is_on = False, self._stood > _BURST or self._lingers > 0
