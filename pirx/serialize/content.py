"""What a file is to hold: bytes, or pieces that are made as they are read, for a file too large to keep in memory."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeAlias


@dataclass(frozen=True)
class Pieces:
    """Each call of `make` gives the same `size` bytes, from the start."""

    size: int
    make: Callable[[], Iterator[bytes | memoryview]]

    def __len__(self) -> int:
        return self.size


Content: TypeAlias = bytes | Pieces


class _PieceReader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes | memoryview]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            self._rest = memoryview(b"")  # lets go of the last piece before the next is made
            try:
                self._rest = memoryview(next(self._pieces))
            except StopIteration:
                return 0
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def reader_of(content: Content) -> BinaryIO:
    return io.BufferedReader(_PieceReader(content.make())) if isinstance(content, Pieces) else io.BytesIO(content)
