"""Paddle's `.pdiparams`: tensor records back to back, in the order of the parameters' sorted names."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np

from pirx.errors import ArgumentError, FileFormatError
from pirx.interop import bfloat16
from pirx.interop.paddle.encoding import RESULT_MARKS, is_bfloat16
from pirx.interop.wire import varint
from pirx.ir import Program, TensorType, Type
from pirx.ir.core import Operation
from pirx.ir.types import DTYPES, Array, type_of
from pirx.serialize.files import kind_of

BFLOAT16 = 22
CODES = {0: "bool", 1: "i16", 2: "i32", 3: "i64", 4: "f16", 5: "f32", 6: "f64", 20: "u8", 21: "i8"}
"""Paddle's numbers for dtypes."""
_DTYPE_CODES = {DTYPES[name]: code for code, name in CODES.items()}
_HEADER = struct.Struct("<IQIi")


def is_stored(op: Operation) -> bool:
    """Whether the weights file has a record for `op`."""
    if op.name == "builtin.parameter":
        return bool(op.attrs.get("persistable", True))
    return op.name == "pd_op.data" and bool(any((op.attrs.get(RESULT_MARKS) or {}).get("persistable", ())))


def stored_types(program: Program) -> dict[str, Type]:
    """The declared type of each parameter that has a record, in the file's order."""
    types = {op.attrs["name"]: op.result().type for op in program.walk() if is_stored(op)}
    return dict(sorted(types.items()))


def _fits(array: Array, declared: Type) -> bool:
    if not isinstance(declared, TensorType):
        return True
    sizes = zip(declared.shape, array.shape, strict=False)
    return (declared.dtype, declared.rank) == (array.dtype, array.ndim) and all(a in (b, -1) for a, b in sizes)


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _read_record(file: BinaryIO, size: int) -> Array:
    if len(header := file.read(_HEADER.size)) < _HEADER.size:
        raise ValueError("the file is truncated")
    version, levels, tensor_version, length = _HEADER.unpack(header)
    if version or levels or tensor_version or not 2 <= length <= 256:
        raise ValueError("its record is damaged, or is not a plain tensor")
    if len(description := file.read(length)) < length:
        raise ValueError("the file is truncated")
    field, code, *rest = [*_varints(description), 0]
    shape = rest[2:-1] if rest[:1] == [0x12] else rest[1::2]  # sizes are packed, or each follows a field number
    if field != 0x08 or code not in (*CODES, BFLOAT16):
        raise ValueError(f"its record is damaged, or has the unsupported dtype code {code}")
    dtype = bfloat16.BITS if code == BFLOAT16 else DTYPES[CODES[code]]
    if (missing := file.tell() + math.prod(shape) * dtype.itemsize - size) > 0:
        raise ValueError(f"the file is truncated: {missing} of its bytes are missing")
    flat = np.empty(math.prod(shape), dtype.newbyteorder("<"))
    if file.readinto(flat) < flat.nbytes:  # type: ignore[attr-defined]
        raise ValueError("the file shrank while it was read")
    return (bfloat16.widened(flat) if code == BFLOAT16 else flat.astype(dtype, copy=False)).reshape(shape)


def decode_weights(file: BinaryIO, size: int, types: Mapping[str, Type], source: object) -> dict[str, Array]:
    if kind := kind_of(file.read(64)):  # a record starts with zeros, unlike any of those
        raise FileFormatError(f"{source} {kind}. It is not the .pdiparams of an exported model")
    file.seek(0)
    arrays = {}
    for name, declared in types.items():
        try:
            arrays[name] = _read_record(file, size)
            if not _fits(arrays[name], declared):
                raise ValueError(f"it holds {type_of(arrays[name])} where the program declares {declared}")
        except ValueError as error:
            raise FileFormatError(f"{source}: cannot read the weights of parameter {name!r}: {error}") from None
    if file.tell() < size:
        last = f"the last parameter, {name!r}" if types else "a program with no parameters"
        raise FileFormatError(f"{source}: {size - file.tell()} bytes follow {last}; these are another model's weights")
    return arrays


def encode_weights(arrays: Mapping[str, Array], types: Mapping[str, Type]) -> Iterator[bytes | memoryview]:
    for name, declared in types.items():
        if name not in arrays:
            raise ArgumentError(f"parameter {name!r} has no value, though others have")
        array = np.asarray(arrays[name])
        if array.dtype not in _DTYPE_CODES or not _fits(array, declared):
            raise ArgumentError(f"parameter {name!r} is {array.dtype}{list(array.shape)}, but is declared {declared}")
        code = BFLOAT16 if is_bfloat16(declared) else _DTYPE_CODES[array.dtype]
        array = bfloat16.narrowed(array) if code == BFLOAT16 else array
        sizes = (b"\x10" + varint(size) for size in array.shape)
        description = b"".join([b"\x08", varint(code), *sizes])
        yield _HEADER.pack(0, 0, 0, len(description)) + description
        yield np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data
