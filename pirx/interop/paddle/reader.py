"""Reads Paddle's PIR JSON into a program of foreign ops, keeping all that is needed to write it back."""

from __future__ import annotations

import dataclasses
import operator
from pathlib import Path
from typing import Any

from pirx.errors import FileFormatError, LimitError, PirxError, UnsupportedError
from pirx.interop.inputs import open_sizes
from pirx.interop.paddle import encoding, pair, weights
from pirx.ir import ABSENT, Block, Location, Operation, Program, Region, Signature, TensorType, Type, Value
from pirx.ir.limits import MAX_NESTING, MAX_OPS
from pirx.ir.types import DTYPES
from pirx.process_wide import gc_paused
from pirx.serialize.files import parse_json, read_bytes, restore_integers

VERSIONS = range(1, 5)
PARAMETER_FLAGS = ("is_distributed", "is_parameter", "need_clip")


def read_paddle(data: bytes, path: Path) -> Program | None:
    """The program in `data`, the content of `path`, with its weights if there are any. None if it is not Paddle's."""
    # The search spares pirx's own files a second parse. Wide encodings put zeros between the letters.
    document = parse_json(data, path) if b"base_code" in data.replace(b"\0", b"") else None
    if not isinstance(document, dict) or "base_code" not in document:
        return None
    reader = _Reader()
    try:
        with gc_paused():
            program = reader.read(document)
        program.verify()
        weights.stored_types(program)  # it fails on a damaged mark
    except PirxError as error:
        raise type(error)(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else str(error)
        raise FileFormatError(f"{path} is a damaged Paddle program: in {reader.place}, {cause}") from None
    attach_weights(program, path, data)
    return program


def attach_weights(program: Program, path: Path, data: bytes) -> None:
    """Give `program`, which was read as `data` from `path`, the weights beside that file, if there are any."""
    types = weights.stored_types(program)
    home, stored = pair.home_of(path), pair.read_weights(path, data, types) if types else None
    if types and path.is_file() and read_bytes(path) != data:
        raise FileFormatError(f"{path} was replaced while its weights were read")
    if stored is not None:
        program.parameters = stored
    elif types:
        for op in filter(weights.is_stored, program.walk()):
            op.location = dataclasses.replace(op.location, path=str(home))  # for the error, if the model is run


class _Reader:
    def __init__(self) -> None:
        self.program = Program()
        self.values: dict[int, Value] = {}
        self.tags: dict[str, dict[str, str]] = {}
        self.symbols: set[str] = set()
        self.has_marks, self.op_count = True, 0
        self.place = "its header"

    def read(self, document: Any) -> Program:
        header, program = document["base_code"], self.program
        if header["magic"] != "pir":
            raise ValueError(f"the magic is {header['magic']!r}, not 'pir'")
        if header["version"] not in VERSIONS:
            raise UnsupportedError(f"Paddle's format version {header['version']!r} is not one of 1 to {VERSIONS[-1]}")
        if type(header["version"]) is float:
            restore_integers(document)
        program.trainable = self.has_marks = bool(header.get("trainable", True))
        (region,) = document["program"]["regions"]
        self.fill(program.global_block(), region, 0)
        fetches = [op for op in program.global_block().ops if op.name == "pd_op.fetch"]
        fetches.sort(key=lambda op: int(op.attrs["col"]))
        program.outputs = [op.result() for op in fetches]
        program.signature = Signature(output_names=tuple(str(op.attrs["name"]) for op in fetches))
        program.metadata["paddle"] = {"version": int(header["version"]), "tags": self.tags}
        return program

    def define(self, value: Value, number: Any) -> None:
        if not isinstance(number, int | float) or number != int(number):
            raise ValueError(f"{number!r:.40} is not the id of a value")
        number = int(number)
        if number in self.values:
            raise ValueError(f"value {number} is defined twice")
        if number != 0:  # a result that is absent
            self.values[number] = value
            value.name = str(number) if number > 0 else f"arg{-number}"

    def use(self, number: int) -> Value:
        if number != 0 and number not in self.values:
            raise ValueError(f"value {number} is used before it is defined")
        return self.values.get(number, ABSENT)

    def fill(self, block: Block, region: Any, depth: int) -> Block:
        if depth > MAX_NESTING:
            raise LimitError(f"regions nest more than {MAX_NESTING} deep")
        (node,) = region["blocks"]
        for arg in node["args"]:
            self.define(block.add_arg(encoding.decode_type(arg["TT"])), arg["#"])
        self.op_count += len(node["ops"])
        if self.op_count > MAX_OPS:
            raise LimitError(f"a file may hold at most {MAX_OPS:,} ops")
        for index, entry in enumerate(node["ops"]):
            self.place = f"op {index} of {node.get('#', 'a block')}"
            op = block.insert(self.parameter(entry) if entry["#"] == "p" else self.operation(entry, depth))
            if op.name == "pd_op.data" and not weights.is_stored(op):
                name = _text(op.attrs["name"])
                source = self.program.global_block().add_arg(open_sizes(_input_type(op), name, self.symbols), name)
                source.needs_gradient = op.result().needs_gradient
                op.set_operands([source])
        return block

    def parameter(self, node: Any) -> Operation:
        *flags, name = node["A"]
        attrs = {"name": _text(name), **{key: bool(flag) for key, flag in zip(PARAMETER_FLAGS, flags, strict=True)}}
        op = Operation("builtin.parameter", (), [encoding.decode_type(node["O"]["TT"])], attrs)
        if "OA" in node:
            persistable, stop_gradient, trainable = node["OA"]
            op.attrs |= {"persistable": bool(persistable), "trainable": bool(trainable)}
            op.result().needs_gradient = not stop_gradient
        if node.get("DA") or node.get("QA"):
            raise UnsupportedError(f"parameter {name!r} is distributed or has quantization attributes")
        self.define(op.result(), node["O"]["%"])
        return op

    def attributes(self, owner: str, nodes: Any, overrides: dict[str, str]) -> dict[str, Any]:
        """Plain values. Their tags go to one table for the program, or to `overrides` if they disagree with it."""
        attrs: dict[str, Any] = {}
        table = self.tags.setdefault(owner, {})
        for node in nodes:
            if (name := _text(node["N"])) in attrs:
                raise ValueError(f"an op has two attributes named {name!r:.40}")
            tag, attrs[name] = encoding.decode_attribute(node["AT"])
            if merged := encoding.merged_tag(table.get(name, tag), tag):
                table[name] = merged
            else:
                overrides[name] = tag
        return attrs

    def operation(self, node: Any, depth: int) -> Operation:
        name = encoding.decode_name(node["#"])
        overrides: dict[str, str] = {}
        attrs = self.attributes(name, node["A"], overrides)
        label = _text(attrs.pop("struct_name")) if attrs.get("struct_name") else ""
        operands = [self.use(operand["%"]) for operand in node["I"]]
        regions = [Region(self.fill(Block(), region, depth + 1)) for region in node.get("regions", ())]
        types = [encoding.decode_type(result["TT"]) for result in node["O"]]
        op = Operation(name, operands, types, attrs, regions, Location(label))
        for value, result in zip(op.results, node["O"], strict=True):
            self.define(value, result["%"])
        marks = self.attributes(encoding.RESULT_MARKS, node["OA"], overrides) if "OA" in node else None
        for value, stop in zip(op.results, (marks or {}).get("stop_gradient", ()), strict=False):
            value.needs_gradient = not stop
        if marks != usual_marks(op, self.has_marks):
            op.attrs[encoding.RESULT_MARKS] = marks
        if overrides:
            op.attrs[encoding.OVERRIDES] = overrides
        return op


def _input_type(data: Operation) -> Type:
    """A layout or a level of detail makes the declared type opaque, and means nothing to the ops that pirx runs."""
    declared, dtypes = (
        data.result().type,
        {dtype.name: dtype for dtype in DTYPES.values()} | {"bfloat16": DTYPES["f32"]},
    )
    if isinstance(declared, TensorType) or data.attrs.get("dtype") not in dtypes:
        return declared
    return TensorType(dtypes[data.attrs["dtype"]], tuple(map(operator.index, data.attrs["shape"])))


def usual_marks(op: Operation, is_trainable: bool) -> dict[str, Any] | None:
    """The `OA` that Paddle writes for most ops."""
    if not is_trainable:
        return None
    return {"stop_gradient": tuple(value.stop_gradient for value in op.results)} if op.results else {}


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r:.40} is not a name")
    return value
