"""The workspace's wall clock and snapshot schedule. Times are microseconds since 1970."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache
from time import time_ns
from zoneinfo import ZoneInfo

import numpy as np

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.fields import EARLIEST, LATEST
from fraudline_featurestore.kernels.compiled import HOUR, SECOND, Array, kernel

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FAR = 2**62
_WEEK_SECONDS = 7 * 86_400


def micros(moment: datetime | timedelta) -> int:
    span = moment - _EPOCH if isinstance(moment, datetime) else moment
    return span // timedelta(microseconds=1)


def clock() -> int:
    """The time now. Only the outermost layer reads it; all else takes time as an argument."""
    return time_ns() // 1_000


def parse_time(text: str, zone: str) -> int:
    """An ISO date or time, in `zone` if it names none."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InvalidInputError(
            f"{text!r} is not a time like 2025-03-01 or 2025-03-01T14:30."
        ) from None
    return micros(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))


def as_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time)


class Calendar:
    """Cutoffs fall at local midnight, and every `snapshot_hours` from there."""

    def __init__(self, zone: str, snapshot_hours: int = 24) -> None:
        self._spans = _offset_spans(zone)
        self._every = snapshot_hours * HOUR

    def local(self, times: Array) -> Array:
        """What the wall clock showed, as microseconds since its own 1970."""
        return _local(self._spans, times)

    def cutoffs(self, local: Array, ahead: int = 0) -> Array:
        """The latest cutoff at or before each local time, or the one `ahead` of that."""
        return _cutoffs(self._spans, local, self._every, ahead)

    def cutoff(self, time: int, ahead: int = 0) -> int:
        return int(self.cutoffs(self.local(np.array([time])), ahead)[0])


@cache
def _offset_spans(zone: str) -> Array:
    """Three rows, with a column for each span of one UTC offset: start, offset, local end."""
    tz = ZoneInfo(zone)

    def offset(second: int) -> int:
        return micros(datetime.fromtimestamp(second, tz).utcoffset() or timedelta())

    starts, offsets = [-_FAR], [offset(0)]
    for week in range(int(EARLIEST.timestamp()), int(LATEST.timestamp()), _WEEK_SECONDS):
        if offset(week + _WEEK_SECONDS) != offsets[-1]:
            seconds = range(week, week + _WEEK_SECONDS + 1)
            change = week + bisect_left(seconds, True, key=lambda s: offset(s) != offsets[-1])
            starts.append(change * SECOND)
            offsets.append(offset(change))
    return np.array([starts, offsets, np.add([*starts[1:], _FAR], offsets)])


@kernel
def _local(spans: Array, times: Array) -> Array:
    local = np.empty(len(times), np.int64)
    starts = spans[0]
    for i in range(len(times)):
        local[i] = times[i] + spans[1, np.searchsorted(starts, times[i], side="right") - 1]
    return local


@kernel
def _cutoffs(spans: Array, local: Array, every: int, ahead: int) -> Array:
    cutoffs = np.empty(len(local), np.int64)
    ends = spans[2]
    for i in range(len(local)):
        wall = (local[i] // every + ahead) * every
        # The first instant at which the clock shows `wall`, or jumps over it.
        span = np.searchsorted(ends, wall, side="right")
        cutoffs[i] = max(spans[0, span], wall - spans[1, span])
    return cutoffs


@kernel
def part_of_day(local: int) -> int:
    """0 for night (22:00 to 04:00), then 1 for morning, 2 for midday and 3 for evening."""
    return (local // HOUR + 2) % 24 // 6
