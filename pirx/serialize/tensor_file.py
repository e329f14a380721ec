"""The safetensors format, a tensor at a time. Its own package would hold two more copies of the whole file."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import IO, Annotated, Any

import msgspec
import numpy as np

from pirx.errors import ArgumentTypeError, FileFormatError
from pirx.ir.types import DTYPES, Array, as_dtype
from pirx.serialize import files

_METADATA = "__metadata__"
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_PIECE_BYTES = 1 << 24
# In the order in which tensors are laid out: the widest first, so that each is aligned.
_CODES = ("U64", "I64", "F64", "F32", "U32", "I32", "F16", "U16", "I16", "I8", "U8", "BOOL")
_WRITTEN = {DTYPES[code.lower()]: code for code in _CODES}
_READ: dict[str, Any] = {code: dtype.newbyteorder("<") for dtype, code in _WRITTEN.items()} | {
    "BF16": np.dtype("<u2"),
    "C64": np.dtype("<c8"),
}
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    dtype: str
    shape: Annotated[list[_Count], msgspec.Meta(max_length=64)]
    data_offsets: tuple[_Count, _Count]


def plain_bytes(array: Array) -> Iterator[memoryview]:
    """The elements in row-major order, little-endian. No more than a piece is ever copied."""
    stored = as_dtype(array.dtype).newbyteorder("<")
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for piece in np.nditer(array, flags, op_dtypes=[stored], order="C", buffersize=_PIECE_BYTES // stored.itemsize):
        yield np.ascontiguousarray(piece).view(np.uint8).data


def pieces(tensors: Mapping[str, Array], metadata: Mapping[str, str]) -> Iterator[bytes | memoryview]:
    """The content of a file of `tensors`. Each piece is valid until the next is taken."""
    for key, array in tensors.items():
        if array.dtype.kind == "c":
            raise ArgumentTypeError(f"{key!r} is {array.dtype}, and a safetensors file holds real numbers")
    codes = {key: _WRITTEN[as_dtype(array.dtype)] for key, array in tensors.items()}
    keys, end = sorted(tensors, key=lambda key: (_CODES.index(codes[key]), key)), 0
    header: dict[str, Any] = {_METADATA: metadata}
    for key in keys:
        header[key] = _Entry(codes[key], list(tensors[key].shape), (end, end := end + tensors[key].nbytes))
    try:
        text = msgspec.json.encode(header)
    except UnicodeEncodeError as error:
        raise ArgumentTypeError(f"the name {error.object!r:.60} cannot be saved: it is not valid Unicode") from None
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    for key in keys:
        yield from plain_bytes(tensors[key])


def _entries(file: IO[bytes], size: int) -> tuple[dict[str, _Entry], dict[str, str]]:
    """The header, in the order of the data. It is checked against the file's `size` before any memory is taken."""
    length = int.from_bytes(file.read(8), "little")
    if length > min(size - 8, _MAX_HEADER_BYTES):
        raise ValueError(f"its header claims {length:,} bytes")
    header = msgspec.json.decode(file.read(length), type=dict[str, Any])
    metadata = msgspec.convert(header.pop(_METADATA, None) or {}, dict[str, str])
    entries = dict(sorted(msgspec.convert(header, dict[str, _Entry]).items(), key=lambda item: item[1].data_offsets))
    end = 0
    for key, entry in entries.items():
        if entry.dtype not in _READ:
            raise TypeError(f"{key!r:.60} is {entry.dtype!r:.20}")
        if entry.data_offsets != (end, end := end + math.prod(entry.shape) * _READ[entry.dtype].itemsize):
            raise ValueError(f"the place of {key!r:.60} does not fit its shape")
    if 8 + length + end != size:
        raise ValueError(f"its header describes {8 + length + end:,} bytes, and it has {size:,}")
    return entries, metadata


def _tensor(file: IO[bytes], entry: _Entry) -> Array:
    array = np.empty(entry.shape, _READ[entry.dtype])
    rest = array.reshape(-1).view(np.uint8).data
    while rest:
        if not (data := file.read(min(len(rest), _PIECE_BYTES))):
            raise ValueError("it shrank while it was read")
        rest[: len(data)], rest = data, rest[len(data) :]
    return np.asarray(array.astype(np.uint32) << 16).view(np.float32) if entry.dtype == "BF16" else array


def read(file: IO[bytes], name: object) -> tuple[dict[str, Array], dict[str, str]]:
    """The tensors and the metadata in the rest of a seekable `file`. bfloat16 becomes float32."""
    origin, start = file.tell(), file.read(64)
    files.check_start(start, name)
    size = file.seek(0, 2) - origin
    file.seek(origin)
    try:
        entries, metadata = _entries(file, size)
        return {key: _tensor(file, entry) for key, entry in entries.items()}, metadata
    except TypeError as error:
        raise FileFormatError(f"{name} holds a tensor that NumPy has no type for: {error}") from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        kind = files.kind_of(start) if start[8:9] != b"{" else None
        cause = f"{kind}. It is" if kind else "is truncated, damaged or"
        raise FileFormatError(f"{name} {cause} not a safetensors file: {error!s:.200}") from None
