"""The products of bytes that `optimize.integers` finds."""

from __future__ import annotations

from pirx.ir import Dim, Operation
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.convolution import channels_last
from pirx.native.codegen.lowering.products import Field, initializer, nested_loops
from pirx.native.codegen.lowering.windows import window_steps, with_padding
from pirx.native.codegen.nodes import Node, Order, Shape, View


def _multiply(g: Generator, op: Operation, a: View, shape: Shape, split: int, layout: str, order: Order) -> View:
    """`split` cuts the `shape` of `a` into rows and depth. The result lies in `order`, with its columns innermost."""
    _, weights, zero, zeros, sums = op.operands
    sides = range(split), range(split, len(shape))
    if not all(nested_loops(shape, axes, 3, a) for axes in sides):
        a = g.memory.dense(a, shape)
    loops: list[list[Dim]] = [row for axes in sides for row in nested_loops(shape, axes, 3, a) or ()]
    result = g.memory.allocate(op.result().tensor_type.dtype, g.shape(op.result()), order)
    fields: dict[str, Field] = dict(zip(("rows", "a_row_step", "depth", "a_depth_step"), loops, strict=True))
    fields |= {
        "a": nests.address(g.writer, a),
        "b": g.weight(weights, layout),
        "c": nests.address(g.writer, result),
        "columns": g.writer.size(g.shape(sums)[0]),
        "a_is_signed": str(int(a.dtype.kind == "i")),
        "a_zero": g.scalar(zero).code,
        "b_zeros": g.weight(zeros, "by_vector"),
        "column_sums": g.weight(sums, "by_vector"),
    }
    g.writer.files["integer.c"] = None
    g.writer.call_kernel("px_multiply_integers", "px_integer_gemm", initializer(g.writer, fields))
    g.writer.charge(op.result().tensor_type.size * shape[-1])
    return result


@lowers("native.integer_matmul")
def integer_matmul(g: Generator, op: Operation) -> Node:
    x, shape = op.operands[0], g.shape(op.operands[0])
    return _multiply(g, op, g.in_memory(x), shape, len(shape) - 1, "matrix_quads", range(len(shape)))


@lowers("native.integer_conv")
def integer_conv(g: Generator, op: Operation) -> Node:
    """The windows of the padded image are, as they lie, the rows of a matrix."""
    (x, w, zero, *_), result = op.operands, g.shape(op.result())
    node, order = g.node(x), channels_last(len(result))
    if nodes.natural_order(node, g.shape(x))[-1] != 1:  # quantize in vectors, and only then transpose
        node = g.memory.in_memory(node, g.shape(x))
    if any(op.attrs["pads"]):
        image = with_padding(g, node, g.shape(x), op.attrs["pads"], g.scalar(zero), order)
    else:
        image = g.memory.dense(node, g.shape(x), order)
    between, within = window_steps(image, op.attrs)
    windows = View(image.buffer, (image.strides[0], *between, *within, image.strides[1]), image.offset)
    shape = (result[0], *result[2:], *g.shape(w)[2:], g.shape(w)[1])
    return _multiply(g, op, windows, shape, len(result) - 1, "filter_quads", order)
