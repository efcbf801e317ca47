"""Numba's decorator, with the function's type kept."""

from typing import cast

import numba


def compiled[Function](function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
