"""Strings that a model only moves and looks up, as class labels and categories are. Each becomes a number."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pirx.ir import Operation, Program, Value
from pirx.ir.attributes import frozen

_STRING = 8
_ML = "onnx.ai.onnx.ml."
_MOVES = {f"{_ML}ArrayFeatureExtractor"} | {
    f"onnx.{name}"
    for name in [
        "Concat",
        "Flatten",
        "Gather",
        "Identity",
        "Reshape",
        "Slice",
        "Split",
        "Squeeze",
        "Transpose",
        "Unsqueeze",
    ]
}
#: For each op, the attribute of strings that it looks its operand up in, and the one that its result comes from.
_TABLES = {
    f"{_ML}LinearClassifier": ("", "classlabels_strings"),
    f"{_ML}SVMClassifier": ("", "classlabels_strings"),
    f"{_ML}TreeEnsembleClassifier": ("", "classlabels_strings"),
    f"{_ML}OneHotEncoder": ("cats_strings", ""),
    f"{_ML}LabelEncoder": ("keys_strings", "values_strings"),
}


@dataclass
class Encoding:
    numbers: dict[str, int] = field(default_factory=dict)
    values: set[Value] = field(default_factory=set)
    """The values whose numbers stand for strings."""

    def of(self, strings: Iterable[str]) -> tuple[int, ...]:
        return tuple(self.numbers.setdefault(text, len(self.numbers)) for text in strings)


def _as_label_encoder(op: Operation, takes_strings: bool) -> tuple[str, dict[str, Any]]:
    if op.name != f"{_ML}CategoryMapper":
        return op.name, dict(op.attrs)
    source, target = ("strings", "int64s") if takes_strings else ("int64s", "strings")
    default = f"default_{target[:-1]}"
    attrs = {f"keys_{source}": op.attrs[f"cats_{source}"], f"values_{target}": op.attrs[f"cats_{target}"]}
    return f"{_ML}LabelEncoder", attrs | ({default: op.attrs[default]} if default in op.attrs else {})


def _rewritten(op: Operation, encoding: Encoding) -> tuple[str, dict[str, Any]] | None:
    """The name and attributes of `op` on numbers, or None if it needs the strings themselves."""
    takes_strings = any(value in encoding.values for inner in op.walk() for value in inner.operands)
    name, attrs = _as_label_encoder(op, takes_strings)
    keys, results = _TABLES.get(name, ("", ""))
    if name == "onnx.Constant" and isinstance(tensor := attrs.get("value"), dict) and "strings" in tensor:
        attrs["value"] = frozen(np.array(encoding.of(tensor["strings"]), np.int64).reshape(tensor["shape"]))
        encoding.values.update(op.results)
    elif takes_strings and (name in _MOVES or (name == "onnx.Cast" and attrs.get("to") == _STRING)):
        name, attrs = (name, attrs) if name in _MOVES else ("onnx.Identity", {})
        encoding.values.update(op.results)
    elif takes_strings != bool(attrs.get(keys)):
        return None
    if attrs.get(results):
        encoding.values.update(op.results[:1])
        if results == "values_strings":
            (attrs["default_int64"],) = encoding.of([attrs.pop("default_string", "_Unused")])
    for table in filter(attrs.get, (keys, results)):
        attrs[table.replace("strings", "int64s")] = encoding.of(attrs.pop(table))
    return name, attrs


def _can_reach_an_output(program: Program, inputs: Collection[Value]) -> bool:
    reached = set(inputs)
    for op in program.global_block().ops:
        if op.name in (*_MOVES, "onnx.Cast") and not reached.isdisjoint(op.operands):
            reached.update(op.results)
    return not reached.isdisjoint(program.outputs)


def encode_strings(program: Program, inputs: Collection[Value]) -> Encoding:
    """Rewrite `program`, of which `inputs` are strings. If it does more with them it stays, for lowering to refuse."""
    encoding, ops = Encoding(values=set(inputs)), program.global_block().ops
    if inputs and _can_reach_an_output(program, inputs):  # a string that the model does not list has no number
        return Encoding()
    edits = []
    for op in ops:
        if (edit := _rewritten(op, encoding)) is None:
            return Encoding()
        edits.append(edit)
    for op, (name, attrs) in zip(ops, edits, strict=True):
        op.name, op.attrs = name, attrs
    return encoding
