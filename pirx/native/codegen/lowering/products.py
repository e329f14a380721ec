"""Matrix products, and the epilogues that `fusion` gives to them and to convolutions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from pirx.ir import Block, Dim, Operation, Value, dims
from pirx.ir.types import F32, F64, DType
from pirx.native.codegen import nests, nodes, scalars
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.arithmetic import apply_elementwise
from pirx.native.codegen.lowering.reductions import reduced
from pirx.native.codegen.nodes import Apply, Node, Order, Scalar, Shape, View
from pirx.native.codegen.writer import Writer
from pirx.native.optimize.estimates import estimate
from pirx.native.optimize.fused_ops import epilogue_operands
from pirx.native.optimize.kernel_choice import MIN_PACKED_COLUMNS

Field: TypeAlias = "str | Sequence[Dim] | Fields"
Fields: TypeAlias = Mapping[str, Field]
_ACTIVATION_PARAMETERS = "float *data, i64 rows, i64 length, i64 step, const float *scalars"
_MAX_UNROLLED_PRODUCTS, _MAX_UNROLLED_DOT = 64, 9


class Packed(NamedTuple):
    """A matrix in the table of weights."""

    address: str
    is_half: bool = False


def initializer(writer: Writer, fields: Fields) -> str:
    """The braces that fill a C structure."""

    def code(item: Field) -> str:
        if isinstance(item, str):
            return item
        return initializer(writer, item) if isinstance(item, Mapping) else f"{{{writer.sizes(item)}}}"

    return "{" + (", ".join(f".{name} = {code(item)}" for name, item in fields.items()) or "0") + "}"


def region_node(block: Block, given: Mapping[Value, Node]) -> Node:
    """What the elementwise ops of a fused op's region yield."""
    held = dict(given)
    for op in block.ops[:-1]:
        held[op.result()] = apply_elementwise(op, [held[value] for value in op.operands])
    return held[block.yielded[0]]


def _activation(g: Generator, op: Operation) -> dict[str, str]:
    """The op's region, which maps one float32 to another, as a C function."""
    block = op.regions[0].block
    lines: list[str] = []
    outer: list[str] = []
    held: dict[Value, Node] = {block.args[0]: Scalar(F32, "row[i]")}
    for value in g.liveness.captures(op):
        scalar = held[value] = g.scalar(value)
        if scalar.constant is None:
            held[value] = Scalar(F32, f"s{len(outer)}")
            outer.append(scalar.code)

    def declare(dtype: DType, code: str) -> str:
        lines.append(f"            const {scalars.held_type(dtype)} t{len(lines)} = {code};")
        return f"t{len(lines) - 1}"

    result = nests.evaluate(region_node(block, held), lambda leaf: getattr(leaf, "code", ""), declare)
    body = [
        *(f"    const f32 s{index} = scalars[{index}];" for index in range(len(outer))),
        "    for (float *row = data; rows > 0; rows--, row += step)",
        "        PX_SIMD for (i64 i = 0; i < length; i++) {",
        *lines,
        f"            row[i] = {result};",
        "        }",
    ]
    function = g.writer.function(_ACTIVATION_PARAMETERS, "\n".join(body))
    return {"activation": function} | ({"scalars": f"(float[]){{{', '.join(outer)}}}"} if outer else {})


def epilogue(g: Generator, op: Operation, order: Order) -> Fields:
    """The `px_epilogue` of an op, fused or not, whose result lies in `order`."""
    fields = _activation(g, op) if op.regions else {}
    roles = epilogue_operands(op)
    if "clamp" in op.attrs or "low" in roles or "high" in roles:
        low, high = (scalars.literal(bound, F32).code for bound in op.attrs.get("clamp", (-math.inf, math.inf)))
        fields |= {"clamps": "1", "low": low, "high": high}
    for role, value in roles.items():
        if role == "residual":
            fields[role] = nests.address(g.writer, g.memory.dense(g.node(value), g.shape(value), order))
        elif role in ("low", "high"):
            fields[role] = g.scalar(value).code
        elif role == "scale" and value not in g.fixed:  # only the integer kernels take such a one
            fields[role] = nests.address(g.writer, g.memory.dense(g.node(value), g.shape(value)))
        elif role in ("scale", "shift"):
            fields[role] = g.weight(value, "by_vector")
    return fields


def nested_loops(shape: Shape, axes: Sequence[int], count: int, *views: View) -> list[list[Dim]] | None:
    """As exactly `count` loops: their sizes, then each view's steps."""
    loops = nodes.merge_loops(shape, axes, views)
    spare = count - len(loops)
    steps: list[list[Dim]] = [[*[0] * spare, *(view.strides[loop.axis] for loop in loops)] for view in views]
    return [[*[1] * spare, *(loop.size for loop in loops)], *steps] if spare >= 0 else None


def gemm_fields(
    g: Generator, a: View, shape: Shape, split: tuple[int, int], b: View | Packed, columns: Dim, c: View
) -> dict[str, Field]:
    """The `px_gemm` for `c = a @ b`. `split` cuts the `shape` of `a` into batch, rows and depth.

    `b` is [*batch, depth, columns], or a packed matrix. `c` is [*batch, rows, columns].
    """
    writer, batch = g.writer, range(split[0])
    rows, depth = range(*split), range(split[1], len(shape))
    if isinstance(b, Packed):
        fields: dict[str, Field] = {"b": b.address, "packed": "1"}
        fields |= {"b_is_half": "1"} if b.is_half else {}
        b = nests.position([0] * len(batch))
    else:
        if nested_loops(shape, batch, 2, a, b, c) is None:
            b = g.memory.dense(b, [*shape[: split[0]], dims.product(shape[split[1] :]), columns])
        down, across = map(writer.size, b.strides[-2:])
        fields = {"b": nests.address(writer, b), "b_depth_step": down, "b_column_step": across}
    for _ in range(2):
        loops = (
            nested_loops(shape, batch, 2, a, b, c),
            nested_loops(shape, rows, 3, a),
            nested_loops(shape, depth, 3, a),
        )
        if all(loops):
            break
        a = g.memory.dense(a, shape)
    names = ("batch", "a_batch_step", "b_batch_step", "c_batch_step", "rows", "a_row_step", "depth", "a_depth_step")
    fields |= dict(zip(names, (row for group in loops for row in group or ()), strict=True))
    fields |= {name: nests.address(writer, view) for name, view in (("a", a), ("c", c)) if view.buffer}
    return fields | {"columns": writer.size(columns), "c_row_step": writer.size(c.strides[-2])}


def multiply(
    g: Generator, a: View, shape: Shape, split: tuple[int, int], b: View | Packed, columns: Dim, c: View, fused: Fields
) -> None:
    """Write the product that `gemm_fields` describes, with the epilogue `fused`."""
    fields, c_type = gemm_fields(g, a, shape, split, b, columns, c) | {"epilogue": fused}, scalars.held_type(a.dtype)
    g.writer.files[f"gemm_{c_type}.c"] = None
    g.writer.call_kernel(f"px_gemm_{c_type}", "px_gemm", initializer(g.writer, fields))
    g.writer.charge(dims.product(shape) * columns)


def _as_sums(g: Generator, left: Node, right: Node, op: Operation) -> Node:
    """The product as a reduction, which serves every dtype and unrolls when it is tiny."""
    (a, b), result = map(g.shape, op.operands[:2]), g.shape(op.result())
    rank = len(result)
    leading = [*range(rank - 2)] if len(b) > 2 else [None] * (rank - 2)
    left = nodes.rearrange(left, [*range(rank), None])
    right = nodes.rearrange(right, [*leading, None, len(b) - 2, len(b) - 1])
    return reduced(g, "add", scalars.elementwise("multiply", left, right), [*a, result[-1]], [rank - 1])


def _dot(g: Generator, op: Operation) -> Node:
    """One row by one column. For a step of -1 or 2 a generated loop vectorizes, and the kernel does not."""
    writer, (x, y), count = g.writer, map(g.in_memory, op.operands[:2]), g.shape(op.operands[0])[-1]
    steps = x.strides[-1], y.strides[-2]
    if dims.less_equal(count, _MAX_UNROLLED_DOT) or any(step in (-1, 2) for step in steps):
        return _as_sums(g, x, y, op)
    c_type = scalars.held_type(x.dtype)
    writer.files[f"reduce_{c_type}.c"] = None
    writer.charge(count)
    runs = (f"{nests.address(writer, view)}, {writer.size(step)}" for view, step in zip((x, y), steps, strict=True))
    return writer.variable(x.dtype, f"px_dot_{c_type}({', '.join(runs)}, {writer.size(count)})")


def in_float(g: Generator, value: Value) -> View:
    """`value` in memory, as float32 if it is float16."""
    return g.memory.in_memory(scalars.widened(g.node(value)), g.shape(value))


def _packed(g: Generator, value: Value) -> Packed:
    """Weights that are stored as float16 stay so, which halves what a run reads."""
    cast = value.produced_by("cast") if value.tensor_type.dtype == F32 else None
    if cast is not None and cast.operands[0].tensor_type.dtype == scalars.F16:
        return Packed(g.weight(cast.operands[0], "half_matrix"), is_half=True)
    return Packed(g.weight(value, "matrix"))


@lowers("matmul", "native.matmul")
def matmul(g: Generator, op: Operation) -> Node:
    left, right = op.operands[:2]
    result, shape = op.result().tensor_type, g.shape(left)
    rank, columns = result.rank, result.shape[-1]
    is_plain = result.dtype in (F32, F64) and not op.is_foreign
    is_tiny = is_plain and dims.less_equal(dims.product(shape) * columns, _MAX_UNROLLED_PRODUCTS)
    if is_plain and result.size == 1:
        return _dot(g, op)
    is_dot = result.shape[-2:] == (1, 1) and result.dtype in (F32, F64)
    if result.dtype.kind != "f" or is_dot or is_tiny:
        return _as_sums(g, g.in_memory(left), g.in_memory(right), op)
    # A matrix that meets a vector is read once, so one that is still an expression need not be written out.
    if is_plain and columns == 1 and isinstance(g.node(left), Apply) and not g.writer.loop_depth:
        return _as_sums(g, g.node(left), g.in_memory(right), op)
    if is_plain and rank == 2 and shape[0] == 1 and isinstance(g.node(right), Apply) and not g.writer.loop_depth:
        return _as_sums(g, g.in_memory(left), g.node(right), op)
    a, batch = in_float(g, left), rank - 2 if len(g.shape(right)) > 2 else 0
    is_packed = right in g.fixed and not batch and a.dtype == result.dtype and estimate(columns) >= MIN_PACKED_COLUMNS
    b = _packed(g, right) if is_packed else in_float(g, right)
    fused = epilogue(g, op, range(rank))
    c = g.memory.allocate(a.dtype, result.shape)
    if rank == 2 and columns == 1 and isinstance(b, View) and a.strides[0] == 1 and a.strides[1] != 1 and not fused:
        a, b = nodes.rearranged(b, (1, 0)), nodes.rearranged(a, (1, 0))  # so that vectors run along the result
        multiply(g, a, (1, shape[1]), (0, 1), b, shape[0], nodes.rearranged(c, (1, 0)), fused)
    else:
        multiply(g, a, shape, (batch, rank - 1), b, columns, nodes.rearranged(c, [*range(batch), -2, -1]), fused)
    return scalars.cast(c, result.dtype)
