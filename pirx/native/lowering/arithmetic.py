"""Elementwise ops, sources and checks."""

from __future__ import annotations

from pirx.ir import Operation
from pirx.ir.types import I64
from pirx.native import nests, scalars
from pirx.native.generator import Generator, lowers
from pirx.native.nodes import Node

_OVERFLOWS = {
    "checked_add": "__builtin_add_overflow",
    "checked_subtract": "__builtin_sub_overflow",
    "checked_multiply": "__builtin_mul_overflow",
    "checked_power": "px_power_overflow",
}


def apply_elementwise(op: Operation, args: list[Node]) -> Node:
    if op.name == "cast":
        return scalars.cast(args[0], op.result().tensor_type.dtype)
    return scalars.elementwise(op.name, *args)


@lowers(*scalars.ELEMENTWISE, defers=True)
def elementwise(g: Generator, op: Operation) -> Node:
    return apply_elementwise(op, [g.node(value) for value in op.operands])


@lowers(*_OVERFLOWS)
def checked(g: Generator, op: Operation) -> Node:
    a, b = (g.scalar(value).code for value in op.operands)
    result = g.writer.variable(I64, "0", is_constant=False)
    overflows = f"{_OVERFLOWS[op.name]}({a}, {b}, &{result.code})"
    g.writer.fault_if(overflows, "OverflowError", "a Python int has grown past 64 bits")
    return result


@lowers("stop_gradient", "ensure_shape", defers=True)
def same(g: Generator, op: Operation) -> Node:
    return g.node(op.operands[0])


@lowers("dim")
def dim(g: Generator, op: Operation) -> Node:
    return g.writer.scalar(g.shape(op.operands[0])[op.attrs["axis"]])


@lowers("iota")
def iota(g: Generator, op: Operation) -> Node:
    g.writer.require_memory_for(g.shape(op.result()))
    return nests.position([1])


@lowers("check")
def check(g: Generator, op: Operation) -> None:
    condition, *values = map(g.scalar, op.operands)
    g.writer.fault_if(f"!{condition.code}", op.attrs["error"], op.attrs["message"], *values)
