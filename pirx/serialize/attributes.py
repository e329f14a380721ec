"""Attributes and tensors as JSON data.

Whatever a JSON tool might change in passing is spelt as a string: it may read every number as a double, and print
`1.0` as `1` and `-0.0` as `0`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError, FileFormatError, LimitError
from pirx.ir.attributes import PythonFunction, frozen
from pirx.ir.limits import MAX_TEXT_NESTING
from pirx.ir.types import Array, DType, TensorType, as_pairs, from_pairs, parse_type, part_dtype, shape_of, type_of

INLINE_BYTES = 1024
_EXACT_IN_A_DOUBLE = 2**53
_NUMBERS: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {float, int}}


def _check_depth(depth: int) -> None:
    if depth > MAX_TEXT_NESTING:
        raise LimitError(f"an attribute nests more than {MAX_TEXT_NESTING} deep")


def _encode_float(element: Any) -> float | str:
    exact = float(element)
    if math.isnan(exact):
        is_usual = element.tobytes() == type(element)("nan").tobytes()
        return "nan" if is_usual else f"nan:{int(element.view(f'u{element.itemsize}')):x}"
    if math.isinf(exact) or (exact == 0 and math.copysign(1, exact) < 0):
        return str(exact)
    short = float(np.format_float_scientific(element))
    return short if type(element)(short) == element else exact  # a reader rounds twice, through a double


def _encode_elements(array: Array) -> list[Any]:
    if array.dtype.kind == "f":
        if array.size > 2 and array.itemsize > 2:  # the same shortest digits, for all elements at once
            flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
            items: list[Any] = (flat.astype(bytes).astype(float) if flat.itemsize == 4 else flat).tolist()
            is_exact = (np.array(items, flat.dtype) == flat) & np.isfinite(flat) & ((flat != 0) | ~np.signbit(flat))
            for index in np.flatnonzero(~is_exact):
                items[index] = _encode_float(flat[index])
            return items
        return [_encode_float(element) for element in array.flat]
    return [item if abs(item) <= _EXACT_IN_A_DOUBLE else str(item) for item in array.ravel().tolist()]


class Encoder:
    """Turns attributes into JSON data, and sets the tensors that are too large for that aside in `weights`."""

    def __init__(self) -> None:
        self.weights: dict[str, Array] = {}
        self._keys: dict[int, str] = {}  # by `id`; `weights` keeps each array alive
        self._pairs: dict[int, tuple[Array, Array]] = {}

    def tensor(self, array: Array, name: str = "", may_inline: bool = True) -> dict[str, Any]:
        type_ = str(type_of(array))
        if array.dtype.kind == "c":  # safetensors has no complex128
            pairs = self._pairs.setdefault(id(array), (array, as_pairs(array)))[1]
            return self.tensor(pairs, name, may_inline) | {"$tensor": type_}
        if may_inline and array.nbytes <= INLINE_BYTES:
            return {"$tensor": type_, "data": _encode_elements(np.asarray(array))}
        if id(array) not in self._keys:
            key = name or f"constant.{len(self.weights)}"
            while key in self.weights or key == "__metadata__":
                key += "_"
            self.weights[key], self._keys[id(array)] = array, key
        return {"$tensor": type_, "key": self._keys[id(array)]}

    def entries(self, entries: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
        for key in entries:
            if not isinstance(key, str):
                raise ArgumentTypeError(f"the keys of attributes and metadata must be strings, not {key!r:.60}")
        return {"$" * key.startswith("$") + key: self.attribute(entries[key], depth + 1) for key in sorted(entries)}

    def attribute(self, value: Any, depth: int) -> Any:
        _check_depth(depth)
        if isinstance(value, np.ndarray):
            return self.tensor(value)
        if isinstance(value, int):
            return value if abs(value) <= _EXACT_IN_A_DOUBLE else {"$int": str(value)}
        if isinstance(value, tuple | list):
            return [self.attribute(item, depth + 1) for item in value]
        if isinstance(value, str):
            has_surrogates = not value.isascii() and value.encode(errors="ignore").decode() != value
            return {"$string": json.dumps(value)} if has_surrogates else value
        if isinstance(value, float):
            is_plain = math.isfinite(value) and not value.is_integer()
            return float(value) if is_plain else {"$float": str(float(value))}
        if isinstance(value, dict):
            return self.entries(value, depth)
        if value is None:
            return None
        if isinstance(value, PythonFunction):
            value.refuse_saving()
        raise ArgumentTypeError(f"a {type(value).__name__} cannot be saved as an attribute or as metadata")


def _decode_element(item: Any, dtype: DType) -> Any:
    kind, given = dtype.kind, type(item)
    if given is str and kind == "f" and item.startswith("nan:"):
        element = np.array(int(item[4:], 16), f"u{dtype.itemsize}").view(dtype)[()]
        if np.isnan(element):
            return element
    elif given is str and kind != "b":
        return float(item) if kind == "f" else int(item)
    elif given in _NUMBERS[kind]:
        return item
    raise ValueError(f"{item!r:.40} is not a {dtype} element")


@lru_cache(maxsize=256)
def _fixed_type(text: str) -> tuple[TensorType, tuple[int, ...]]:
    type_ = parse_type(text)
    shape = tuple(dim for dim in shape_of(type_) if isinstance(dim, int) and dim >= 0)
    if not isinstance(type_, TensorType) or len(shape) != type_.rank:
        raise FileFormatError(f"`$tensor` should be a tensor type of fixed size, not {text!r:.60}")
    return type_, shape


class Decoder:
    """The inverse of `Encoder`. `pay` is told the bytes of each of `weights` before that is copied, and may refuse."""

    def __init__(self, weights: Mapping[str, Array], pay: Callable[[int], None] | None = None) -> None:
        self._weights, self._pay = weights, pay
        self._frozen: dict[tuple[str, DType], Array] = {}  # one copy, however often a file refers to it

    def tensor(self, data: Mapping[str, Any]) -> Array:
        """A writable array."""
        type_, shape = _fixed_type(str(data["$tensor"]))
        if type_.dtype.kind == "c":
            return from_pairs(self.tensor({**data, "$tensor": str(TensorType(part_dtype(type_.dtype), (*shape, 2)))}))
        if len(data) == 2 and isinstance(key := data.get("key"), str):
            if key not in self._weights:
                raise FileFormatError(f"the weights hold no tensor {key!r}")
            if type_of(self._weights[key]) != type_:
                raise FileFormatError(f"{key!r} is declared as {type_}, but stored as {type_of(self._weights[key])}")
            return self._weights[key]
        if len(data) != 2 or not isinstance(items := data.get("data"), list):
            raise FileFormatError("a tensor has `$tensor`, and either a list `data` or a string `key`")
        if len(items) != math.prod(shape):
            raise FileFormatError(f"a {type_} has {math.prod(shape)} elements, but `data` lists {len(items)}")
        try:
            array = np.empty(shape, type_.dtype)
            if not _NUMBERS[type_.dtype.kind].issuperset(map(type, items)):
                items = [_decode_element(item, type_.dtype) for item in items]
            with np.errstate(over="raise"):
                array.reshape(-1)[:] = items
        except (ValueError, OverflowError, FloatingPointError) as error:
            raise FileFormatError(f"bad elements for {type_}: {error}") from None
        return array

    def entries(self, data: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
        entries = {}
        for key in sorted(data):
            if key.startswith("$") and not key.startswith("$$"):
                raise FileFormatError(f"the tag {key!r:.60} is unknown or out of place")
            entries[key.removeprefix("$")] = self.attribute(data[key], depth + 1)
        return entries

    def attribute(self, data: Any, depth: int) -> Any:
        _check_depth(depth)
        if type(data) is list:
            return tuple([self.attribute(item, depth + 1) for item in data])
        if type(data) is not dict:
            return data
        if "$tensor" in data:
            array = self.tensor(data)
            if "key" not in data:
                array.flags.writeable = False
                return array
            key = data["key"], array.dtype
            if key not in self._frozen:
                if self._pay:
                    self._pay(array.nbytes)
                self._frozen[key] = frozen(array)
            return self._frozen[key]
        if len(data) == 1:
            ((tag, text),) = data.items()
            if tag in _TAGS and isinstance(text, str):
                try:
                    return _TAGS[tag](text)
                except ValueError:
                    raise FileFormatError(f"{text!r:.60} is not a valid {tag}") from None
        return self.entries(data, depth)


def _unquote(text: str) -> Any:
    if not text.startswith('"'):
        raise ValueError(text)
    return json.loads(text)


_TAGS: dict[str, Any] = {"$int": int, "$float": float, "$string": _unquote}
