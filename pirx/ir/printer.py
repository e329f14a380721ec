"""The text form of a program. `pirx.ir.parser` reads it back."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from pirx.ir import structure
from pirx.ir.core import ABSENT, Block, Operation, Value
from pirx.ir.naming import unique_names
from pirx.ir.program import Program
from pirx.ir.scanner import DOTTED, IDENTIFIER, quote, quote_unless
from pirx.ir.types import Array, as_pairs, type_of

Names = Mapping[Value, str]
_LISTED_ELEMENTS = 32


def format_value(value: Value, names: Names) -> str:
    return "_" if value is ABSENT else "%" + quote_unless(DOTTED, names.get(value, value.name))


def format_tensor(array: Array, in_full: bool = False) -> str:
    """A small tensor's elements. For a large one, a digest, or its bytes if it is wanted `in_full`."""
    if array.size <= _LISTED_ELEMENTS:
        content = ",".join(
            str(element).lower() for element in (as_pairs(array) if array.dtype.kind == "c" else array).flat
        )
    elif in_full:
        content = "base64 " + quote(base64.b64encode(array.tobytes()).decode())
    else:
        content = "digest " + quote(hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:12])
    return f"{type_of(array)}{{{content}}}"


def format_attribute(value: Any, in_full: bool = False) -> str:
    if isinstance(value, np.ndarray):
        return format_tensor(value, in_full)
    if isinstance(value, dict):
        return "{" + ",".join(f"{quote(key)}:{format_attribute(value[key], in_full)}" for key in sorted(value)) + "}"
    if isinstance(value, tuple | list):
        return "[" + ",".join(format_attribute(item, in_full) for item in value) + "]"
    return quote(value) if isinstance(value, str) else "null" if value is None else str(value).lower()


def _format_type(value: Value, marks: bool) -> str:
    return f"{value.type} grad" if marks and value.needs_gradient else str(value.type)


def _format_args(values: Iterable[Value], names: Names, marks: bool) -> str:
    return "(" + ", ".join(f"{format_value(value, names)}: {_format_type(value, marks)}" for value in values) + ")"


def format_op_line(op: Operation, names: Names, locations: bool = True, in_full: bool = False) -> str:
    """One op, less its regions."""
    arguments = [format_value(value, names) for value in op.operands]
    for key in sorted(op.attrs):
        arguments.append(f"{quote_unless(IDENTIFIER, key)}={format_attribute(op.attrs[key], in_full)}")
    line = f"{quote_unless(DOTTED, op.name)}({', '.join(arguments)})"
    if op.results:
        results = ", ".join(format_value(value, names) for value in op.results)
        line = f"{results} = {line} : {', '.join(_format_type(value, in_full) for value in op.results)}"
    return f"{line} at {quote(str(op.location))}" if locations and op.location else line


def _block_lines(block: Block, names: Names, indent: str, locations: bool, in_full: bool) -> Iterator[str]:
    for op in block.ops:
        line = indent + format_op_line(op, names, locations, in_full)
        for inner in op.blocks():
            yield f"{line} {{" + (f" {_format_args(inner.args, names, in_full)}" if inner.args else "")
            yield from _block_lines(inner, names, indent + "  ", locations, in_full)
            line = indent + "}"
        yield line


def _declarations(program: Program, in_full: bool) -> Iterator[str]:
    signature = program.signature
    declared = {
        "arguments": signature.arguments and structure.to_data(signature.arguments),
        "result": signature.result and structure.to_data(signature.result),
        "output_names": signature.output_names,
        "updates": signature.updates,
        "state": signature.state,
        "parameters": in_full and program.parameters,
        "metadata": in_full and program.metadata,
        "untrainable": in_full and not program.trainable,
    }
    return (f"  .{key} {format_attribute(value, in_full)}" for key, value in declared.items() if value)


def format_program(program: Program, locations: bool = True, in_full: bool = False) -> str:
    """The program as text. `in_full` adds what a reader seldom wants: weights, metadata and gradient marks."""
    names = unique_names(program)
    outputs = ", ".join(format_value(value, names) for value in program.outputs)
    lines = [
        f"program{_format_args(program.inputs, names, in_full)} {{",
        *_declarations(program, in_full),
        *_block_lines(program.global_block(), names, "  ", locations, in_full),
        f"  return {outputs}".rstrip(),
        "}",
    ]
    return "\n".join(lines)
