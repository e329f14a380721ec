"""The edits that deployment needs. Each returns a new program, and works before or after lowering."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from pirx.errors import ArgumentError, LimitError, UnsupportedError
from pirx.interop.inputs import as_declared, open_sizes, symbols_of
from pirx.interop.lowerer import lower
from pirx.interop.paddle import boundary
from pirx.ir import ABSENT, Operation, Program, Signature, TensorType, Value, assign_names, dims
from pirx.ir.limits import MAX_RANK
from pirx.ir.naming import output_names
from pirx.ir.program import drop_unread_parameters, require_program, result_structure
from pirx.ir.types import as_dtype, within_limits
from pirx.passes import simplify


def _find(values: Mapping[str, Value], name: str, what: str) -> Value:
    if name not in values:
        close = difflib.get_close_matches(name, values, n=5, cutoff=0 if len(values) <= 5 else 0.5)
        hint = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
        raise ArgumentError(f"the program has no {what} named {name!r}{hint}")
    return values[name]


def _named_outputs(program: Program) -> dict[str, Value]:
    returned = program.outputs[: result_structure(program).leaf_count]
    return dict(zip(output_names(program), returned, strict=False))


def fix_input_shapes(program: Program, shapes: Mapping[str, Sequence[int | str]]) -> Program:
    """`program` with the named inputs given these sizes: ints, or names for sizes that stay dynamic.

    The sizes are carried through to the outputs' types. Foreign ops stay foreign.
    """
    program = require_program(program).clone()
    inputs = {value.name: value for value in program.inputs}
    sizes: dict[str, dims.Dim] = {}
    for name, shape in shapes.items():
        value = _find(inputs, name, "input")
        wanted: tuple[dims.Dim, ...] = tuple(
            dims.symbol(size) if isinstance(size, str) else int(size) for size in shape
        )
        if len(wanted) > MAX_RANK or not all(map(within_limits, wanted)):
            raise LimitError(f"input {name!r} may have at most {MAX_RANK} sizes, each within 64 bits")
        declared = value.type
        if not isinstance(declared, TensorType):
            dtype, _, rest = str(getattr(declared, "description", "")).partition(" ")
            if rest != "of any rank":
                raise ArgumentError(f"input {name!r} is {declared}, which has no shape")
            value.type = open_sizes(TensorType(as_dtype(dtype), wanted), name, symbols_of(program.inputs))
            continue
        if len(wanted) != declared.rank:
            raise ArgumentError(f"input {name!r} is {declared}, so it takes {declared.rank} sizes, not {len(wanted)}")
        for old, new in zip(declared.shape, wanted, strict=True):
            symbol = dims.symbol_name(old)
            if new != -1 and (dims.bounds(new)[0] < 0 or new != (sizes.setdefault(symbol, new) if symbol else old)):
                given = f", and {symbol} is already {sizes[symbol]}" if symbol in sizes else ""
                raise ArgumentError(f"input {name!r} is {declared}{given}; it cannot be {list(wanted)}")
    for value in program.global_block().values():
        if isinstance(value.type, TensorType):
            value.type = TensorType(value.type.dtype, tuple(dims.substitute(dim, sizes) for dim in value.type.shape))
    boundary.declare_inputs(program)
    if not any(op.is_foreign for op in program.walk()):
        return simplify(program)
    with suppress(UnsupportedError):  # the outputs of a model that cannot be lowered keep their declared types
        for value, inferred in zip(program.outputs, lower(program).outputs, strict=True):
            if isinstance(inferred.type, TensorType) and value.op is not None and value.op.is_foreign:
                value.type = as_declared(inferred.type)
    program.verify()
    return program


def rename(program: Program, names: Mapping[str, str]) -> Program:
    """`program` with inputs and outputs renamed, from the keys of `names` to its values."""
    program = require_program(program).clone()
    inputs, outputs = {value.name: value for value in program.inputs}, _named_outputs(program)
    for name in names:
        _find(inputs | outputs, name, "input or output")
    for group in (inputs, outputs):
        renamed = [names.get(name, name) for name in group]
        if len(set(renamed)) < len(renamed) or "" in renamed:
            raise ArgumentError(f"every input and every output needs a name of its own, but they would be {renamed}")
    for name, value in inputs.items():
        value.name = names.get(name, name)
    signature = program.signature
    if signature.arguments is not None:
        keys = tuple(names.get(str(key), key) for key in signature.arguments.keys)
        signature = dataclasses.replace(signature, arguments=dataclasses.replace(signature.arguments, keys=keys))
    if names.keys() & outputs.keys():
        signature = dataclasses.replace(signature, output_names=tuple(names.get(name, name) for name in outputs))
    program.signature = signature
    boundary.declare_inputs(program)
    boundary.declare_outputs(program)
    program.verify()
    return program


def cut(program: Program, inputs: Iterable[str] = (), outputs: Iterable[str] = ()) -> Program:
    """The part of `program` between top-level values: `inputs` become inputs, and `outputs`, if any, its outputs."""
    program = require_program(program).clone()
    assign_names(program)
    block = program.global_block()
    values = {value.name: value for value in (*block.args, *(value for op in block.ops for value in op.results))}
    values = _named_outputs(program) | values
    signature = program.signature
    if wanted := tuple(outputs):
        program.outputs = [_find(values, name, "top-level value") for name in wanted]
        signature = Signature(output_names=wanted)
    elif signature.updates:
        raise ArgumentError("the program writes to its inputs, so its outputs must be named as well")
    program.signature = dataclasses.replace(signature, arguments=None)
    for name in inputs:
        value = _find(values, name, "top-level value")
        if value.op is not None:
            _make_input(program, value)
    _keep_needed(program)
    boundary.declare_inputs(program)
    boundary.declare_outputs(program)
    program.verify()
    return program


def _make_input(program: Program, value: Value) -> None:
    if not isinstance(value.type, TensorType):
        raise ArgumentError(f"{value.name!r} cannot be an input: its type is {value.type}, and not a tensor's")
    # Its sizes were expressions of the old inputs, which may go.
    shape = tuple(dim if isinstance(dim, int) or dims.symbol_name(dim) else -1 for dim in value.type.shape)
    type_ = open_sizes(TensorType(value.type.dtype, shape), value.name, symbols_of(program.inputs))
    value.replace_uses(program.global_block().add_arg(type_, value.name))


def _keep_needed(program: Program) -> None:
    """Drop what the outputs do not depend on, foreign ops included."""
    block = program.global_block()
    needed = set(program.outputs)

    def matters(op: Operation) -> bool:
        written = (value for inner in op.walk() for value in boundary.overwritten(inner))
        return not needed.isdisjoint((*op.results, *written))

    for op in reversed(block.ops):
        if matters(op):
            needed.update(value for inner in op.walk() for value in inner.operands if value is not ABSENT)
        else:
            op.erase()
    block.args[:] = [value for value in block.args if value in needed]
    for index, value in enumerate(block.args):
        value.index = index
    drop_unread_parameters(program)
