"""How kernels are compiled, and the array types and time units that they share."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]

SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles without fast-math, so that a row's result never depends on its batch."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
