"""How Paddle's JSON spells names, types and attributes, in both directions."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable
from typing import Any

from pirx.ir.types import DTYPES, OpaqueType, TensorType, Type, parse_type

DIALECTS = {"0": "builtin", "1": "pd_op", "2": "cf", "3": "custom_op", "4": "pd_dist"}
_DIALECT_NUMBERS = {name: number for number, name in DIALECTS.items()}
_ELEMENTS = {f"0.t_{name}": DTYPES[name] for name in ("bool", "i8", "i16", "i32", "i64", "f16", "f32", "f64")}
_ELEMENTS["0.t_ui8"] = DTYPES["u8"]
_ELEMENT_TAGS = {dtype: tag for tag, dtype in _ELEMENTS.items()}
_TENSOR, _VECTOR, _TENSOR_ARRAY = "0.t_dtensor", "0.t_vec", "1.t_dense_tensor_array"
_FLOAT_TAGS = ("0.a_f32", "0.a_f64")
_ARRAY = "0.a_array"
RAW = "raw"
"""The tag of an attribute that is kept as the JSON that spelt it."""
OVERRIDES = "@tags"
"""The attribute that holds an op's tags, where they differ from those of other ops of its name."""
RESULT_MARKS = "@results"
"""The attribute that holds an op's `OA`, where it is more than the `stop_gradient` marks of its results."""


def decode_name(name: str) -> str:
    number, dot, rest = name.partition(".")
    if not dot:
        raise ValueError(f"{name!r} is not the name of an op")
    return f"{DIALECTS.get(number, number)}.{rest}"


def encode_name(name: str) -> str | None:
    """None for an op that is not Paddle's."""
    dialect, _, rest = name.partition(".")
    number = _DIALECT_NUMBERS.get(dialect, dialect)
    return f"{number}.{rest}" if number.lstrip("-").isdigit() else None


def _plain_tensor(node: Any, tag: str, tail: list[Any]) -> TensorType | None:
    if node["#"] != tag:
        return None
    element, shape, *rest = node["D"]
    if not all(type(size) is int and abs(size) < 2**63 for size in shape):
        raise ValueError(f"{shape!r:.60} is not a shape")
    is_plain = rest == tail and element["#"] in _ELEMENTS and len(shape) <= 9
    return TensorType(_ELEMENTS[element["#"]], tuple(shape)) if is_plain else None


def decode_type(node: Any) -> Type:
    """Tensors keep their -1s. Other types are opaque, and described readably where they are simple."""
    if tensor := _plain_tensor(node, _TENSOR, ["NCHW", [], 0]):
        return tensor
    if item := _plain_tensor(node, _TENSOR_ARRAY, ["NCHW"]):
        return OpaqueType(f"array {item}")
    if node["#"] == _VECTOR:
        items = [_plain_tensor(item, _TENSOR, ["NCHW", [], 0]) for item in node["D"]]
        if all(items):
            return OpaqueType(" ".join(["vector", *map(str, items)]))
    return OpaqueType(json.dumps(node, sort_keys=True, separators=(",", ":")))


def is_bfloat16(type_: Type) -> bool:
    return isinstance(type_, OpaqueType) and '"0.t_bf16"' in type_.description


def encode_type(type_: Type) -> Any:
    if isinstance(type_, TensorType):
        shape = [size if isinstance(size, int) else -1 for size in type_.shape]
        return {"#": _TENSOR, "D": [{"#": _ELEMENT_TAGS[type_.dtype]}, shape, "NCHW", [], 0]}
    if not isinstance(type_, OpaqueType):
        raise ValueError(f"Paddle has no type {type_}")
    kind, *parts = type_.description.split(" ")
    if kind == "vector":
        return {"#": _VECTOR, "D": [encode_type(parse_type(part)) for part in parts]}
    if kind == "array":
        return {"#": _TENSOR_ARRAY, "D": encode_type(parse_type(parts[0]))["D"][:3]}
    return json.loads(type_.description)


def _frozen(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _frozen(item) for key, item in data.items()}
    return tuple(map(_frozen, data)) if isinstance(data, list) else data


def _integer(data: Any) -> int:
    """A JSON formatter that goes through doubles leaves the ends of int64 just outside it."""
    if type(data) not in (int, float) or data != int(data) or abs(float(data)) > 2**63:
        raise ValueError(f"{data!r:.40} is not a 64-bit integer")
    return max(min(int(data), 2**63 - 1), -(2**63))


def _of_kind(kind: type, described: str, data: Any) -> Any:
    if not isinstance(data, kind):
        raise ValueError(f"{data!r:.40} is not {described}")
    return data


_PLAIN: dict[str, Callable[[Any], Any]] = {
    "0.a_i32": _integer,
    "0.a_i64": _integer,
    "1.a_intarray": lambda data: tuple(map(_integer, data)),
    "0.a_bool": functools.partial(_of_kind, int, "true or false"),
    "0.a_str": functools.partial(_of_kind, str, "a string"),
}


def decode_attribute(node: Any) -> tuple[str, Any]:
    """An attribute's tag and plain value. An array's tag is followed by that of its items, if it has any."""
    tag = node["#"]
    if tag in _FLOAT_TAGS:
        return tag, float(node["VD"] if "VD" in node else node["D"])
    if tag == _ARRAY:
        items = [decode_attribute(item) for item in node["D"]]
        tags = {item_tag for item_tag, _ in items}
        if len(tags) <= 1 and not any(item_tag.startswith(_ARRAY) for item_tag in tags):
            return " ".join([tag, *tags]), tuple(value for _, value in items)
    elif node.keys() == {"#", "D"} and isinstance(tag, str):
        return tag, _PLAIN.get(tag, _frozen)(node["D"])
    return RAW, _frozen(node)


def encode_attribute(tag: str, value: Any) -> Any:
    if tag == RAW:
        return value
    if tag.startswith(_ARRAY):
        item_tag = tag.partition(" ")[2]
        if value and not item_tag:
            raise ValueError("the type of its items is not known")
        return {"#": _ARRAY, "D": [encode_attribute(item_tag, item) for item in value]}
    if tag in _FLOAT_TAGS and not math.isfinite(value):
        return {"#": tag, "VD": str(value).upper()}  # Paddle writes "NaN", but reads only "NAN"
    return {"#": tag, "D": float(value) if tag in _FLOAT_TAGS else value}


def merged_tag(known: str, seen: str) -> str | None:
    """The one tag that serves two attributes, if there is one: an empty array fits any array's tag."""
    short, long = sorted((known, seen), key=len)
    return long if short == long or (short == _ARRAY and long.startswith(_ARRAY)) else None
