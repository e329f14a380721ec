"""The run-time value of a list."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from pirx.ir.types import Array, DType, ListType, Type


class ArrayList:
    """An immutable list of arrays. Lists share their storage, so appending to the newest one costs constant time."""

    __slots__ = ("_storage", "dtype", "length", "rank")

    def __init__(self, dtype: DType, rank: int, storage: list[Array], length: int | None = None) -> None:
        self.dtype, self.rank, self._storage = dtype, rank, storage
        self.length = len(storage) if length is None else length

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Array]:
        return islice(self._storage, self.length)

    def __getitem__(self, index: int) -> Array:
        return self._storage[range(self.length)[index]]

    def appended(self, item: Array) -> ArrayList:
        storage = self._storage if len(self._storage) == self.length else list(self)
        storage.append(item)
        return ArrayList(self.dtype, self.rank, storage)

    def replaced(self, index: int, item: Array) -> ArrayList:
        storage = list(self)
        storage[index] = item
        return ArrayList(self.dtype, self.rank, storage)

    def truncated(self, length: int) -> ArrayList:
        return ArrayList(self.dtype, self.rank, self._storage, length)


def run_time_value(type_: Type, given: Any) -> Any:
    """What an interpreter holds for a checked input."""
    return ArrayList(type_.dtype, type_.rank, given) if isinstance(type_, ListType) else np.asarray(given)


def own_copy(held: Any) -> Any:
    """A new array, or a Python list of them, for what an interpreter holds."""
    return list(map(np.array, held)) if isinstance(held, ArrayList) else np.array(held)
