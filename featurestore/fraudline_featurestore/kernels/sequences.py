"""An account's events as tokens, and how a network that looks a fixed way back is run on them.

A token tells of earlier events only by how long ago they were, never by a position. So a network
gives the same for an event in a window of its own and in a long stretch of history.
"""

from collections.abc import Callable

import numpy as np

from fraudline_featurestore.kernels import traits
from fraudline_featurestore.kernels.cards import CONTEXT
from fraudline_featurestore.kernels.compiled import DAY, HOUR, SECOND, Array, kernel

WINDOW = CONTEXT
"""The tokens that an output may read, its own included. The oldest reads one event more."""
LEAD = WINDOW - 1
BAND = CONTEXT // 2

CATEGORY, TIME_OF_DAY, WEEKDAY, WEEKEND, DAY_OF_MONTH, MONTH = range(traits.WIDTH, traits.WIDTH + 6)
AMOUNT_CHANGE, SAME_PARTY, SAME_CATEGORY, SAME_DAY, GAPS = range(MONTH + 1, MONTH + 6)
"""From `GAPS` on: `elapsed` since each of the `BAND` events before, oldest first; 0 for none."""
WIDTH = GAPS + BAND

STRIDE = 64
_WINDOWS_A_STRETCH = 7
"""A stretch of `STRIDE` outputs costs about as much as this many lone windows."""
_TOKENS_A_CALL = 4_096


@kernel
def elapsed(micros: int) -> float:
    """At least 1, on a log scale: 5.1 for an hour, 8.3 for a day."""
    return float(1 + np.log1p(micros / (60 * SECOND)))


@kernel
def tokenise(events: Array, local: Array, depth: Array, described: Array, codes: Array) -> Array:
    """[E, WIDTH], starting with the `described` traits. `merchant` is the other party."""
    tokens = np.zeros((len(events), WIDTH), np.float32)
    for e in range(len(events)):
        token, event, day = tokens[e], events[e], local[e] // DAY
        for k in range(traits.WIDTH):
            token[k] = described[e, k]
        token[CATEGORY] = traits.find(codes, event["category"])
        token[TIME_OF_DAY] = (local[e] - 4 * HOUR) % DAY / HOUR
        token[WEEKDAY] = (day + 3) % 7
        token[WEEKEND] = token[WEEKDAY] >= 5
        token[MONTH], token[DAY_OF_MONTH] = _month_and_day(day)
        if depth[e]:
            before = events[e - 1]
            token[AMOUNT_CHANGE] = token[traits.LOG_AMOUNT] - described[e - 1, traits.LOG_AMOUNT]
            token[SAME_PARTY] = event["merchant"] == before["merchant"]
            token[SAME_CATEGORY] = event["category"] == before["category"]
            token[SAME_DAY] = day == local[e - 1] // DAY
        for back in range(1, min(depth[e], BAND) + 1):
            token[WIDTH - back] = elapsed(event["time"] - events[e - back]["time"])
    return tokens


@kernel
def _month_and_day(day: int) -> tuple[int, int]:
    """Years are counted from March, which puts the leap day last."""
    in_era = (day + 719_468) % 146_097
    year = (in_era - in_era // 1_460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (365 * year + year // 4 - year // 100)
    month = (5 * in_year + 2) // 153
    return (month + 2) % 12 + 1, in_year - (153 * month + 2) // 5 + 1


@kernel
def cover(at: Array, stride: int) -> Array:
    """Where the fewest stretches of `stride` events start that hold all of the ascending `at`."""
    starts, count = np.empty(len(at), np.int64), 0
    for e in at:
        if not count or e >= starts[count - 1] + stride:
            starts[count] = e
            count += 1
    return starts[:count]


@kernel
def stretches(tokens: Array, starts: Array, stride: int) -> Array:
    """[S, LEAD + stride, WIDTH]. It may run into other accounts, to which no gap leads."""
    out = np.zeros((len(starts), LEAD + stride, WIDTH), np.float32)
    for s in range(len(starts)):
        first = starts[s] - LEAD
        for e in range(max(first, 0), min(starts[s] + stride, len(tokens))):
            for k in range(WIDTH):
                out[s, e - first, k] = tokens[e, k]
    return out


def slide(network: Callable[[Array], Array], tokens: Array, at: Array) -> Array:
    """[len(at), D] from a network that maps [S, LEAD + n, WIDTH] to [S, n, D] for any n.

    Where `at` is dense it passes along the history once, and else takes a window for each.
    """
    stride, starts = STRIDE, cover(at, STRIDE)
    if len(starts) * _WINDOWS_A_STRETCH > len(at):
        stride, starts = 1, at
    size = _TOKENS_A_CALL // (LEAD + stride)
    found = []
    for first in range(0, len(starts), size):
        some = starts[first : first + size]
        wanted = at[at.searchsorted(some[0]) : at.searchsorted(some[-1] + stride)]
        stretch = some.searchsorted(wanted, "right") - 1
        found.append(network(stretches(tokens, some, stride))[stretch, wanted - some[stretch]])
    return np.concatenate(found)
