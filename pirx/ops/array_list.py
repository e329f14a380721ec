"""The run-time value of a list."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from pirx.ir.types import Array, DType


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
