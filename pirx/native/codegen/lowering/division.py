"""Floor division of arrays of integers, without the processor's slow division for each element."""

from __future__ import annotations

from pirx.ir import Operation
from pirx.ir.types import DTYPES, F64, I64
from pirx.native.codegen import scalars
from pirx.native.codegen.generator import Generator
from pirx.native.codegen.nodes import Apply, Node, Scalar
from pirx.native.optimize.estimates import estimate

_MIN_ELEMENTS = 16


def _quotient(g: Generator, a: Node, b: Node) -> Node | None:
    if a.dtype.itemsize <= 4:  # the quotient of two such floats is never rounded across an integer
        ratio = scalars.elementwise("floor", scalars.elementwise("divide", scalars.cast(a, F64), scalars.cast(b, F64)))
        whole = scalars.cast(ratio, I64 if a.dtype == DTYPES["u32"] else DTYPES["i32"])
        return Apply(a.dtype, f"{{1}} ? ({scalars.held_type(a.dtype)}){{0}} : 0", (whole, b))
    if a.dtype != I64 or not isinstance(b, Scalar):
        return None
    reciprocal = g.writer.variable(DTYPES["u64"], f"px_reciprocal({b.code})")
    return Apply(I64, "px_divide_by_reciprocal({0}, {1}, {2})", (a, b, reciprocal))


def by_quick_division(g: Generator, op: Operation) -> Node | None:
    """None for what the C compiler does well by itself: a power of two, or any constant in narrow integers."""
    result = op.result().tensor_type
    if (
        op.name not in ("floor_divide", "remainder")
        or result.dtype.kind == "f"
        or estimate(result.size) < _MIN_ELEMENTS
    ):
        return None
    a, b = map(g.node, op.operands)
    constant = b.constant if isinstance(b, Scalar) else None
    quotient = _quotient(g, a, b) if constant is None or (a.dtype == I64 and constant.bit_count() > 1) else None
    if quotient is None or op.name == "floor_divide":
        return quotient
    rest = scalars.elementwise("subtract", a, scalars.elementwise("multiply", quotient, b))
    return Apply(result.dtype, "{1} ? {0} : 0", (rest, b))
