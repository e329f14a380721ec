"""Reads a `.pdmodel` into a program of foreign `pdmodel.*` ops, in SSA form.

An outer variable that a sub-block writes becomes a result of the `pd_op.if` or `pd_op.while` that stands for it.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from pirx.errors import FileFormatError, LimitError, PirxError
from pirx.interop.inputs import open_sizes
from pirx.interop.paddle.reader import attach_weights
from pirx.interop.paddle.weights import BFLOAT16, CODES
from pirx.interop.pdmodel import schema
from pirx.interop.pdmodel.slots import INPUTS, OUTPUTS
from pirx.ir import Block, Location, OpaqueType, Operation, Program, Region, Signature, TensorType, Type, Value
from pirx.ir.limits import MAX_NESTING, MAX_OPS, MAX_RANK
from pirx.ir.types import DTYPES
from pirx.process_wide import gc_paused
from pirx.serialize.files import kind_of, read_settled

_ARRAY = OpaqueType("array")
_BOOKKEEPING = ("op_role", "op_role_var", "op_namescope", "op_callstack", "op_device", "with_quant_attr")
#: Slots that list what a sub-block uses, and slots that only training writes to.
_LISTINGS = {("conditional_block", "Input"), ("while", "X")}
_UNWRITTEN = ("MeanOut", "VarianceOut", "DropoutState", "XShape")


def read_pdmodel(path: Path) -> Program:
    return read_settled(path, lambda data: _read(data, path))


def _read(data: bytes, path: Path) -> Program:
    try:
        message = schema.program_class().FromString(data)
    except DecodeError:
        message = schema.program_class()()
    blocks = message.blocks
    if not blocks or not blocks[0].ops:
        kind = "is JSON: give its name the ending .json" if data.lstrip().startswith(b"{") else kind_of(data)
        raise FileFormatError(f"{path} {kind or 'is truncated or damaged, or is not a Paddle 2 model'}")
    try:
        with gc_paused():
            program = _Reader(blocks).read()
        program.metadata["pdmodel"] = {"version": message.version.number}
        program.verify()
    except PirxError as error:
        raise type(error)(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FileFormatError(f"{path} is a damaged Paddle 2 model: {cause}") from None
    attach_weights(program, path, data)
    return program


class _Variable(NamedTuple):
    block: int
    name: str
    type: Type
    is_stored: bool


class _Op(NamedTuple):
    type: str
    inputs: list[tuple[str, _Variable]]
    outputs: list[tuple[str, _Variable]]
    attrs: dict[str, Any]
    body: list[_Op] | None


Scope = MutableMapping[str, _Variable]
Values = MutableMapping[_Variable, Value]


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _read_type(described: Any) -> Type:
    tensor = described.dense.tensor
    if described.kind != schema.DENSE_TENSOR:
        return _ARRAY if described.kind == schema.TENSOR_ARRAY else OpaqueType(f"variable of kind {described.kind}")
    if tensor.dtype not in (*CODES, BFLOAT16) or len(tensor.shape) > MAX_RANK:
        return OpaqueType(f"tensor of dtype {tensor.dtype} and rank {len(tensor.shape)}")
    return TensorType(DTYPES[CODES.get(tensor.dtype, "f32")], tuple(max(size, -1) for size in tensor.shape))


def _plain(value: Any) -> Any:
    if isinstance(value, int | float | bytes):
        return _text(value) if isinstance(value, bytes) else value
    return getattr(value, schema.SCALAR_FIELDS[value.kind]) if hasattr(value, "kind") else tuple(map(_plain, value))


class _Reader:
    def __init__(self, blocks: Sequence[Any]) -> None:
        if sum(len(block.ops) for block in blocks) > MAX_OPS:
            raise LimitError(f"a file may hold at most {MAX_OPS:,} ops")
        self.blocks, self.program = blocks, Program()
        self.seen: set[int] = set()
        self.stored: dict[str, _Variable] = {}
        self.wanted: set[_Variable] = set()
        """The variables that anything reads."""

    def parse(self, index: int, outer: Scope, depth: int) -> list[_Op]:
        """The ops of a block, with their variables looked up."""
        if index in self.seen or not 0 <= index < len(self.blocks):
            raise ValueError(f"block {index} is missing, or belongs to two ops")
        if depth > MAX_NESTING:
            raise LimitError(f"regions nest more than {MAX_NESTING} deep")
        self.seen.add(index)
        scope = ChainMap({}, outer)
        for entry in self.blocks[index].variables:
            name, is_stored = _text(entry.name), entry.persistable and entry.type.kind == schema.DENSE_TENSOR
            variable = _Variable(0 if is_stored else index, name, _read_type(entry.type), is_stored)
            scope[name] = self.stored.setdefault(name, variable) if is_stored else variable
        return [self.parse_op(entry, scope, depth) for entry in self.blocks[index].ops]

    def parse_op(self, entry: Any, scope: Scope, depth: int) -> _Op:
        def variables(slots: Iterable[Any], skipped: Any) -> list[tuple[str, _Variable]]:
            named = ((_text(slot.name), _text(name)) for slot in slots for name in slot.variables)
            return [(slot, scope[name]) for slot, name in named if not skipped(slot)]

        kind, attrs, body = _text(entry.type), {}, None
        inputs = variables(entry.inputs, lambda slot: (kind, slot) in _LISTINGS or kind == "feed")
        for attribute in entry.attributes:
            name, field = _text(attribute.name), schema.ATTRIBUTE_FIELDS[attribute.kind]
            value: Any = None if name in _BOOKKEEPING else _plain(getattr(attribute, field))
            if field in ("variable", "variables"):
                inputs += [(name, scope[each]) for each in ([value] if field == "variable" else value)]
            elif name == "sub_block":
                body = self.parse(value, scope, depth + 1)
            elif value is not None:
                attrs[name] = value
        if body is not None:  # what it writes is taken from its ops, since the slots are not always right
            written = {item: None for op in body for _, item in op.outputs if scope.get(item.name) == item}
            outputs = [("Out", variable) for variable in written]
        else:
            outputs = variables(entry.outputs, lambda slot: slot in _UNWRITTEN or kind == "fetch")
        inputs += [("Array", variable) for _, variable in outputs if kind == "write_to_array"]
        self.wanted.update(variable for _, variable in inputs)
        return _Op(kind, inputs, outputs, attrs, body)

    def read(self) -> Program:
        program, ops, values = self.program, self.parse(0, {}, 0), dict[_Variable, Value]()
        block, symbols = program.global_block(), set[str]()
        feeds, fetches = (
            sorted((op for op in ops if op.type == kind), key=lambda op: int(op.attrs["col"]))
            for kind in ("feed", "fetch")
        )
        if not fetches:
            raise FileFormatError("it has no outputs: it was not saved for inference, or is truncated")
        for _, variable in (op.outputs[0] for op in feeds):
            values[variable] = block.add_arg(open_sizes(variable.type, variable.name, symbols), variable.name)
        for variable in self.stored.values():
            declared = variable.type if variable in self.wanted else OpaqueType("?")
            value = self.define(
                values,
                variable,
                block.insert(Operation("builtin.parameter", (), [declared], {"name": variable.name})).result(),
            )
            value.needs_gradient = isinstance(declared, TensorType) and declared.dtype.kind == "f"
        initial = dict(values)
        self.fill(block, [op for op in ops if op.type not in ("feed", "fetch")], values)
        for variable in self.stored.values():
            if values[variable] is not initial[variable] and initial[variable].is_used:
                block.insert(
                    Operation("pdmodel.write_parameter", [values[variable]], [], {}, (), Location(variable.name))
                )
        fetched = [op.inputs[0][1] for op in fetches]
        program.outputs = [self.value_of(variable, block, values) for variable in fetched]
        program.signature = Signature(output_names=tuple(variable.name for variable in fetched))
        return program

    def define(self, values: Values, variable: _Variable, value: Value) -> Value:
        values[variable], value.name = value, variable.name
        return value

    def value_of(self, variable: _Variable, block: Block, values: Values) -> Value:
        if variable in values:
            return values[variable]
        maker = Operation(
            "pd_op.create_array" if variable.type == _ARRAY else "pdmodel.unassigned", (), [variable.type]
        )
        return self.define(values, variable, block.insert(maker).result())

    def fill(self, block: Block, ops: Iterable[_Op], values: Values) -> None:
        for op in ops:
            operands = [self.value_of(variable, block, values) for _, variable in op.inputs]
            if op.body is None:
                written = [variable for _, variable in op.outputs]
                slots = {INPUTS: tuple(slot for slot, _ in op.inputs), OUTPUTS: tuple(slot for slot, _ in op.outputs)}
                made = Operation(f"pdmodel.{op.type}", operands, [item.type for item in written], op.attrs | slots)
            else:
                written = [variable for _, variable in op.outputs if variable in self.wanted]
                made = self.control_flow(
                    op, operands, written, [self.value_of(item, block, values) for item in written], values
                )
            for variable, value in zip(written, block.insert(made).results, strict=True):
                self.define(values, variable, value)

    def control_flow(
        self, op: _Op, operands: list[Value], written: list[_Variable], before: list[Value], values: Values
    ) -> Operation:
        types, body, inner = [variable.type for variable in written], Block(), ChainMap({}, values)
        is_loop = op.type == "while"
        for variable in written if is_loop else ():
            self.define(inner, variable, body.add_arg(variable.type))
        self.fill(body, op.body or (), inner)
        body.insert(
            Operation("yield", [inner[variable] for variable in (*(v for _, v in op.inputs if is_loop), *written)])
        )
        if is_loop:
            return Operation("pd_op.while", [*operands, *before], types, {}, [Region(body)])
        skipped = Block()
        skipped.insert(Operation("yield", before))
        is_branch = op.type == "conditional_block" and op.attrs.get("is_scalar_condition")
        return Operation(
            "pd_op.if" if is_branch else f"pdmodel.{op.type}", operands, types, {}, [Region(body), Region(skipped)]
        )
