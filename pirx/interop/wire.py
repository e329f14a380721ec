"""Protobuf's wire format, so that large tensors can pass through one at a time. Its library holds a whole message."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def read_varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise ValueError("a number is cut short")


def field_start(field: int, length: int) -> bytes:
    """What comes before the `length` bytes of a message or a string."""
    return varint(field << 3 | _SIZED) + varint(length)


def ends_of(field: int, file: BinaryIO, end: int, others: list[bytes], most: int) -> Iterator[int]:
    """For each `field` of the message that runs up to `end`: where it ends, with `file` at its start.

    All other fields are added to `others`, as is whatever follows the first `most`, which would be slow to walk.
    """
    kept = position = file.tell()

    def keep(until: int) -> None:
        file.seek(kept)
        others.append(file.read(until - kept))

    for _ in range(most):
        if position >= end:
            break
        start, tag = position, read_varint(file)
        if tag < 8 or tag & 7 not in (_VARINT, _SIZED, *_FIXED_BYTES):
            break  # protobuf's own parser judges it
        length = _FIXED_BYTES.get(tag & 7) or read_varint(file) * (tag & 7 == _SIZED)
        content = file.tell()
        if (position := content + length) > end:
            raise ValueError("a field runs past its message")
        if tag == field << 3 | _SIZED:
            keep(start)
            file.seek(content)
            yield (kept := position)
        file.seek(position)
    keep(end)
