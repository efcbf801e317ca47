"""Numba's decorator, with the function's type kept."""

from typing import TypeVar, cast

import numba

_Function = TypeVar("_Function")


def compiled(function: _Function) -> _Function:
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
