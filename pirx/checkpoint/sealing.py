"""A checksum inside a pickle, where every other reader skips it.

A sealed pickle starts by pushing and popping a marker, and ends by pushing and popping the SHA-256 of all before that.
"""

from __future__ import annotations

import hashlib
import io
import os
import pickle
from typing import IO, Any


def _skipped(text: str) -> bytes:
    return pickle.BINUNICODE + len(text).to_bytes(4, "little") + text.encode() + pickle.POP


_MARKER = _skipped("pirx checkpoint")
_ENDING_SIZE = len(_skipped("0" * 64) + pickle.STOP)
_START_SIZE = 64
_PIECE_SIZE = 2**18


class SealingWriter:
    """Takes the bytes of one pickle. It holds back the last, since the final STOP must come after the checksum."""

    def __init__(self, file: IO[bytes], protocol: int) -> None:
        self.file, self.digest, self.held = file, hashlib.sha256(), b""
        self._emit(pickle.PROTO + bytes([protocol]) + _MARKER)

    def _emit(self, data: Any) -> None:
        view = memoryview(data)
        while view:
            piece = bytes(view[:_PIECE_SIZE])  # a copy, as another thread may write to an array meanwhile
            written = self.file.write(piece) or len(piece)
            self.digest.update(piece[:written])
            view = view[written:]

    def write(self, data: bytes) -> None:
        if data:
            self._emit(self.held)
            self._emit(memoryview(data)[:-1])
            self.held = bytes(data[-1:])

    def seal(self) -> None:
        self._emit(pickle.NONE + pickle.POP)  # NONE stands where STOP did, so the last frame keeps its length
        self._emit(_skipped(self.digest.hexdigest()) + pickle.STOP)


class CheckingReader:
    """Hashes what an unpickler reads, but for the last bytes, which should turn out to be the checksum."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.digest = file, hashlib.sha256()
        self.start = self.ending = b""
        self.ran_out, self.count = False, 0
        is_plain = isinstance(file, io.BufferedReader) and isinstance(file.raw, io.FileIO) and file.seekable()
        self.length = os.fstat(file.fileno()).st_size if is_plain else None

    def _noted(self, data: bytes) -> bytes:
        self.count += len(data)
        self.start += data[: _START_SIZE - len(self.start)]
        if len(data) >= _ENDING_SIZE:
            self.digest.update(self.ending)
            self.digest.update(memoryview(data)[:-_ENDING_SIZE])
            self.ending = data[-_ENDING_SIZE:]
        else:
            joined = self.ending + data
            self.digest.update(joined[:-_ENDING_SIZE])
            self.ending = joined[-_ENDING_SIZE:]
        return data

    def read(self, size: int) -> bytes:
        data = self._noted(self.file.read(min(size, self.length or size)))  # a read allocates all that it asks for
        while len(data) < size:
            more = self._noted(self.file.read(min(size - len(data), self.length or size)))
            if not more:
                self.ran_out = True
                raise EOFError
            data += more
        return data

    def readline(self) -> bytes:
        line = self._noted(self.file.readline(4096))
        if not line.endswith(b"\n"):
            self.ran_out = True
            raise EOFError
        return line

    @property
    def is_sealed(self) -> bool:
        return self.start[2:].startswith(_MARKER)

    @property
    def is_intact(self) -> bool:
        return not self.is_sealed or self.ending == _skipped(self.digest.hexdigest()) + pickle.STOP
