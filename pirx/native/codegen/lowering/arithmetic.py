"""Elementwise ops, sources and checks."""

from __future__ import annotations

from pirx.ir import Operation, TensorType, Value, dims
from pirx.ir.types import F32, F64, I64, INDEX
from pirx.native.codegen import nests, nodes, scalars
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.division import by_quick_division
from pirx.native.codegen.lowering.numpy_loops import by_numpy_loop, suits_numpy_loop
from pirx.native.codegen.nodes import Node, Scalar, View, is_rising
from pirx.native.codegen.scalars import F16
from pirx.native.optimize.estimates import estimate
from pirx.ops.primitives.elementwise import ELEMENTWISE
from pirx.passes.broadcasts import number_of

_MIN_VECTOR_SINES = 16
_OVERFLOWS = {
    "checked_add": "__builtin_add_overflow",
    "checked_subtract": "__builtin_sub_overflow",
    "checked_multiply": "__builtin_mul_overflow",
    "checked_power": "px_power_overflow",
}
_BY_CONSTANT = {
    "checked_add": "{0} > INT64_MAX - {1}",
    "checked_multiply": "{0} > INT64_MAX / {1} || {0} < INT64_MIN / {1}",
}


def apply_elementwise(op: Operation, args: list[Node]) -> Node:
    if op.name == "cast":
        return scalars.cast(args[0], op.result().tensor_type.dtype)
    return scalars.elementwise(op.name, *args)


def _as_integer(g: Generator, value: Value) -> Scalar:
    """A float of rank 0 as an i64, which is the lowest one if it does not fit."""
    for name in ("trunc", "cast"):  # neither changes the outcome, if the cast widens
        inner = next((op.operands[0] for op in [value.produced_by(name)] if op), value)
        if (
            inner in g.scalars
            and inner.tensor_type.dtype in (F32, value.tensor_type.dtype)
            and value.type != TensorType(F16)
        ):
            value = inner
    source = g.scalars.get(value) or g.scalar(value)
    return g.writer.variable(I64, f"px_truncate_one_{scalars.held_type(source.dtype)}({source.code})")


def _tested_for_fit(condition: Value) -> Value | None:
    """The float that `condition` tests, if it holds for all that fit an i64, as the checks of `int(x)` do."""
    op = condition.op
    if op is None or len(op.operands) != 2 or op.regions:
        return None
    x, y = op.operands
    if op.name == "logical_and":
        sides = [_tested_for_fit(side) if not side.produced_by(op.name) else None for side in (x, y)]
        return sides[0] if sides[0] is sides[1] else None
    bound = number_of(y) or 0
    holds = {"equal": x is y, "less": bound >= 2**63, "greater_equal": bound <= -(2**63)}.get(op.name)
    return x if holds and x.tensor_type.dtype.kind == "f" else None


def _sines(g: Generator, op: Operation) -> Node:
    """By a kernel, since a loop that holds the branch for large angles would not vectorize."""
    writer, node, shape = g.writer, g.node(op.operands[0]), g.shape(op.result())
    order = nodes.natural_order(node, shape)
    x, y = g.memory.dense(node, shape, order), g.memory.allocate(node.dtype, shape, order)
    arguments = f"{nests.address(writer, x)}, {nests.address(writer, y)}, {writer.size(dims.product(shape))}"
    writer.files["sine.c"] = None
    writer.line(f"px_sine_{scalars.held_type(node.dtype)}(context, {arguments}, {int(op.name == 'cos')});")
    writer.charge(dims.product(shape))
    return y


def _as_positions(g: Generator, op: Operation) -> View | None:
    """Sums of `iota`s and constants, and their multiples, stay strides, so that a `gather` by them can be a view."""
    if op.name not in ("add", "multiply") or op.result().tensor_type.dtype != I64 or not g.shape(op.result()):
        return None
    terms = []
    for value in op.operands:
        node = g.node(value) if value.known is None else nests.position([0] * len(g.shape(op.result())), value.known)
        if not isinstance(node, View) or node.buffer is not None or not is_rising(node):
            return None
        terms.append(node)
    a, b = sorted(terms, key=lambda term: all(stride == 0 for stride in term.strides))
    if op.name == "add":
        result = nests.position([s + t for s, t in zip(a.strides, b.strides, strict=True)], a.offset + b.offset)
    elif all(stride == 0 for stride in b.strides):
        result = nests.position([stride * b.offset for stride in a.strides], a.offset * b.offset)
    else:
        return None
    return result if is_rising(result) else None


@lowers(*ELEMENTWISE, defers=True)
def elementwise(g: Generator, op: Operation) -> Node:
    if op.name == "cast" and op.result().type == INDEX and op.operands[0].tensor_type.dtype.kind == "f":
        return _as_integer(g, op.operands[0])
    result = op.result().tensor_type
    if op.name in ("sin", "cos") and result.dtype in (F32, F64) and estimate(result.size) >= _MIN_VECTOR_SINES:
        return _sines(g, op)
    if suits_numpy_loop(g, op):
        return by_numpy_loop(g, op)
    return (
        _as_positions(g, op)
        or by_quick_division(g, op)
        or apply_elementwise(op, [g.node(value) for value in op.operands])
    )


@lowers("real", "imag", defers=True)
def part(g: Generator, op: Operation) -> Node:
    return nodes.Apply(op.result().tensor_type.dtype, f"__{op.name}__ {{0}}", (g.node(op.operands[0]),))


@lowers("complex", defers=True)
def from_parts(g: Generator, op: Operation) -> Node:
    real, imag = map(g.node, op.operands)
    template = f"px_complex_{scalars.held_type(real.dtype)}({{0}}, {{1}})"
    return nodes.Apply(op.result().tensor_type.dtype, template, (real, imag))


@lowers(*_OVERFLOWS)
def checked(g: Generator, op: Operation) -> Node:
    if (op, 0) in g.needless:
        return scalars.elementwise(op.name.removeprefix("checked_"), *map(g.scalar, op.operands))
    a, b = sorted(map(g.scalar, op.operands), key=lambda side: op.name in _BY_CONSTANT and side.constant is not None)
    if op.name in _BY_CONSTANT and b.constant is not None and b.constant > 0:
        # A comparison leaves the C compiler free to merge the arithmetic, and keeps the check off its critical path.
        overflows = _BY_CONSTANT[op.name].format(a.code, b.code)
        result = nests.first_element(g.writer, scalars.elementwise(op.name.removeprefix("checked_"), a, b))
    else:
        result = g.writer.variable(I64, "0", is_constant=False)
        overflows = f"{_OVERFLOWS[op.name]}({a.code}, {b.code}, &{result.code})"
    g.writer.fault_if(overflows, "OverflowError", "a Python int has grown past 64 bits")
    return result


@lowers("stop_gradient", "with_gradient", defers=True)
def same(g: Generator, op: Operation) -> Node:
    return g.node(op.operands[0])


@lowers("ensure_shape", defers=True)
def ensure_shape(g: Generator, op: Operation) -> Node:
    """Strides are spelt again in the checked sizes, so that what had no gaps is still known to have none."""
    node, old = g.node(op.operands[0]), g.shape(op.operands[0])
    if not isinstance(node, View) or not nodes.is_dense(node, old, order := nodes.natural_order(node, old)):
        return node
    return View(node.buffer, nodes.dense_strides(g.shape(op.result()), order), node.offset)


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
    fails, tested = f"!{condition.code}", _tested_for_fit(op.operands[0])
    if tested is not None and tested in g.scalars:
        # A float that does not fit converts to INT64_MIN, so only that result needs the test.
        fails = f"PX_UNLIKELY({_as_integer(g, tested).code} == INT64_MIN) && {fails}"
    g.writer.fault_if(fails, op.attrs["error"], op.attrs["message"], *values)
