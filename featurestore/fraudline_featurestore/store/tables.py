"""What every store is: tables of packed values by key, written all at once or not at all."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self

import numpy as np

from fraudline_featurestore.kernels.compiled import Array


class Tables(Protocol):
    """For one thread at a time."""

    def values(self, table: str, keys: Sequence[int]) -> list[bytes]:
        """Empty for a key that has none."""

    def put_values(self, table: str, keys: Sequence[int], values: Sequence[bytes]) -> None:
        """An empty value removes its key."""

    def writing(self, *, keep: bool = True) -> AbstractContextManager[None]:
        """All that is written inside is on disk when this ends, or none of it is."""

    def reading(self) -> AbstractContextManager[None]:
        """No writer can take away what is being read inside."""

    def scrub_log(self) -> None:
        """Rewrites the log, which keeps old versions of values."""

    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def states(self, table: str, keys: Sequence[int], dtype: np.dtype[Any]) -> Array:
        """One writable record for each key, all zeros if the key is new."""
        return unpacked(self.values(table, keys), dtype)

    def put_states(self, table: str, keys: Sequence[int], states: Array) -> None:
        # Most keys fill little of their record, so its trailing zeros are not stored.
        raw, size = states.tobytes(), states.itemsize
        values = [raw[start : start + size].rstrip(b"\0") for start in range(0, len(raw), size)]
        self.put_values(table, keys, values)


def unpacked(values: Sequence[bytes], dtype: np.dtype[Any]) -> Array:
    size = dtype.itemsize
    return np.frombuffer(bytearray().join([value.ljust(size, b"\0") for value in values]), dtype)
