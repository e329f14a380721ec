"""Attribute values: None, bools, ints, floats, strings, read-only tensors, and tuples and dicts of these.

A primitive declares each attribute's kind by annotating its type rule with one of the names in `KINDS`.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np

from pirx.errors import OperandError, UnsupportedError
from pirx.ir.limits import MAX_SIZE
from pirx.ir.types import SHORT_NAMES, Array, as_dtype

Ints: TypeAlias = tuple[int, ...]
DTypeName: TypeAlias = str
_DTYPE_NAMES = {dtype.name for dtype in SHORT_NAMES}


@dataclass(frozen=True, eq=False)
class PythonFunction:
    """The one attribute that is not data, and so lives only in this process."""

    function: Callable[..., Any]
    name: str

    def __str__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: Any) -> PythonFunction:
        return self

    def refuse_saving(self) -> NoReturn:
        raise UnsupportedError(f"a file holds only data, so the `pirx.callback` of `{self.name}` cannot be saved")

    __reduce__ = refuse_saving


def frozen(array: Array | np.generic) -> Array:
    """`array` as an attribute: C-ordered, in native byte order, and copied unless nothing can write to it."""
    dtype = as_dtype(array.dtype)
    if type(array) is np.ndarray and array.dtype == dtype and array.flags.c_contiguous:
        owner = array.base if isinstance(array.base, np.ndarray) else array
        if not array.flags.writeable and not owner.flags.writeable and array.flags.aligned:
            return array
    copied = np.array(array, dtype=dtype, order="C")
    copied.flags.writeable = False
    return copied


def _is_int(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and abs(int(value)) <= MAX_SIZE


#: Annotation -> (what it is called, whether a value fits, the value as it is stored).
KINDS: dict[str, tuple[str, Callable[[Any], bool], Callable[[Any], Any]]] = {
    "int": ("an integer", _is_int, int),
    "bool": ("true or false", lambda value: isinstance(value, bool | np.bool_), bool),
    "float": ("a number", lambda value: isinstance(value, float | np.floating) or _is_int(value), float),
    "str": ("a string", lambda value: isinstance(value, str), str),
    "Ints": (
        "a list of integers",
        lambda value: isinstance(value, tuple | list | range) and all(map(_is_int, value)),
        lambda value: tuple(map(int, value)),
    ),
    "DTypeName": (
        "a dtype's name, such as float32",
        lambda value: isinstance(value, str | np.dtype) and str(value) in _DTYPE_NAMES,
        str,
    ),
    "PythonFunction": ("a function", lambda value: isinstance(value, PythonFunction), lambda value: value),
    "Array": ("a tensor", lambda value: isinstance(value, np.ndarray | np.generic), frozen),
}


def coerce(name: str, kind: str, value: Any) -> Any:
    described, fits, store = KINDS[kind]
    if not fits(value):
        raise OperandError(f"attribute `{name}` should be {described}, not {value!r:.60}")
    return store(value)


def attribute_key(value: Any) -> Any:
    """A hashable that is equal for identical attributes only: NaN matches NaN, and 0, 0.0 and -0.0 all differ."""
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    if isinstance(value, dict):
        return "dict", tuple(sorted((key, attribute_key(item)) for key, item in value.items()))
    if isinstance(value, tuple | list):
        return "list", tuple(map(attribute_key, value))
    if isinstance(value, float):
        return "float", b"nan" if value != value else struct.pack("d", value)
    return type(value).__name__, value
