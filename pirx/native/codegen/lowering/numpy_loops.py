"""Elementwise ops by NumPy's own compiled loops, which it has vectorized and the C library has not."""

from __future__ import annotations

from pirx.ir import Dim, Operation
from pirx.ir.types import F32, F64
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.generator import Generator
from pirx.native.codegen.nodes import Node, Scalar, View
from pirx.native.codegen.scalars import has_short_power
from pirx.native.optimize.estimates import estimate

_MIN_ELEMENTS = 16
_IN_FLOAT32 = frozenset(
    ["tan", "arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh", "cbrt", "power"]
)
_NAMES = {
    F32: _IN_FLOAT32,
    F64: _IN_FLOAT32 | {"sinh", "cosh", "exp2", "expm1", "log2", "log10", "log1p"},
}


def suits_numpy_loop(g: Generator, op: Operation) -> bool:
    result = op.result().tensor_type
    if not g.in_python or op.name not in _NAMES.get(result.dtype, ()) or estimate(result.size) < _MIN_ELEMENTS:
        return False
    return op.name != "power" or not has_short_power(g.node(op.operands[1]))


def by_numpy_loop(g: Generator, op: Operation) -> Node:
    writer, result, given = g.writer, op.result().tensor_type, [g.node(value) for value in op.operands]
    order = nodes.natural_order(max(given, key=lambda node: len(nodes.views(node))), result.shape)
    columns: list[tuple[View, Dim]] = []
    target = None
    for position, node in enumerate(given):
        # For an exponent with no step, NumPy has short cuts whose zeros and infinities are not those of `power`.
        may_repeat = (op.name, position) != ("power", 1)
        if isinstance(node, Scalar) and (may_repeat or node.constant is not None):
            columns.append((g.memory.materialize(node, ()), 0))
        elif isinstance(node, View) and nodes.is_dense(node, result.shape, order):
            columns.append((node, 1))
        elif isinstance(node, View) and node.buffer and result.rank == 1 and may_repeat:
            columns.append((node, node.strides[0]))
        else:
            columns.append((target := g.memory.materialize(node, result.shape, order), 1))
    columns.append((target := target or g.memory.allocate(result.dtype, result.shape, order), 1))
    data = ", ".join(f"(char *){nests.address(writer, view)}" for view, _ in columns)
    steps, count = writer.sizes([step * result.dtype.itemsize for _, step in columns]), writer.size(result.size)
    number = writer.numpy_loops.setdefault((op.name, result.dtype.char), len(writer.numpy_loops))
    job = f"&(px_loop_job){{context->loops + {number}, {{{data}}}, {{{steps}}}}}"
    writer.line(f"px_parallel(context, px_run_loop, {job}, {count}, {count} * 4);")
    writer.charge(result.size)
    return target
