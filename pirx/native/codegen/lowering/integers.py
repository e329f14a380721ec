"""The products of bytes that `optimize.integers` finds."""

from __future__ import annotations

from pirx.ir import Dim, Operation
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.convolution import channels_last, geometry
from pirx.native.codegen.lowering.products import Field, Fields, epilogue, initializer, nested_loops
from pirx.native.codegen.lowering.windows import window_steps, with_padding
from pirx.native.codegen.nodes import Node, Order, Shape, View
from pirx.native.optimize.fused_ops import epilogue_operands


def _codes(g: Generator, op: Operation) -> Fields:
    """Its `px_codes`."""
    (x, _, zero, zeros, sums), parts = op.operands[:5], epilogue_operands(op)
    fields = {"a_is_signed": str(int(x.tensor_type.dtype.kind == "i")), "a_zero": g.scalar(zero).code}
    vectors = {"b_zeros": zeros, "column_sums": sums, "bias": parts.get("bias")}
    fields |= {name: g.weight(value, "by_vector") for name, value in vectors.items() if value}
    if "codes" in op.attrs:
        fields |= {"gives_codes": "1", "step": g.scalar(parts["step"]).code, "c_zero": g.scalar(parts["zero"]).code}
        fields |= dict(zip(("c_lowest", "c_highest"), map(str, op.attrs["codes"]), strict=True))
    return fields


def _multiply(g: Generator, op: Operation, a: View, shape: Shape, split: int, layout: str, order: Order) -> View:
    """`split` cuts the `shape` of `a` into rows and depth. The result lies in `order`, with its columns innermost."""
    sides = range(split), range(split, len(shape))
    if not all(nested_loops(shape, axes, 3, a) for axes in sides):
        a = g.memory.dense(a, shape)
    loops: list[list[Dim]] = [row for axes in sides for row in nested_loops(shape, axes, 3, a) or ()]
    fields: dict[str, Field] = dict(zip(("rows", "a_row_step", "depth", "a_depth_step"), loops, strict=True))
    fields |= {"codes": _codes(g, op), "epilogue": epilogue(g, op, order)}
    result = g.memory.allocate(op.result().tensor_type.dtype, g.shape(op.result()), order)
    fields |= {
        "a": nests.address(g.writer, a),
        "b": g.weight(op.operands[1], layout),
        "c": nests.address(g.writer, result),
        "columns": g.writer.size(g.shape(op.result())[order[-1]]),
    }
    g.writer.files |= dict.fromkeys(("integer.c", "integer_sums.c"))
    g.writer.call_kernel("px_multiply_integers", "px_integer_gemm", initializer(g.writer, fields))
    g.writer.charge(op.result().tensor_type.size * shape[-1])
    return result


def _depthwise(g: Generator, op: Operation, image: View, order: Order) -> View:
    fields = geometry(g, op, g.shape(op.operands[0])) | {"epilogue": epilogue(g, op, order)}
    codes = f"&(px_codes){initializer(g.writer, _codes(g, op))}"
    result = g.memory.allocate(op.result().tensor_type.dtype, g.shape(op.result()), order)
    places = {"input": nests.address(g.writer, image), "output": nests.address(g.writer, result)}
    places["weights"] = g.weight(op.operands[1], "window_quads")
    fields |= {name: f"(void *){place}" for name, place in places.items()}
    g.writer.files |= dict.fromkeys(("integer_depthwise.c", "integer_sums.c"))
    g.writer.call_kernel("px_depthwise_integers", "px_conv", initializer(g.writer, fields), codes)
    g.writer.charge(op.result().tensor_type.size)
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
    if op.attrs["groups"] > 1:
        return _depthwise(g, op, g.memory.dense(node, g.shape(x), order), order)
    if any(op.attrs["pads"]):
        image = with_padding(g, node, g.shape(x), op.attrs["pads"], g.scalar(zero), order)
    else:
        image = g.memory.dense(node, g.shape(x), order)
    between, within = window_steps(image, op.attrs)
    windows = View(image.buffer, (image.strides[0], *between, *within, image.strides[1]), image.offset)
    shape = (result[0], *result[2:], *g.shape(w)[2:], g.shape(w)[1])
    return _multiply(g, op, windows, shape, len(result) - 1, "filter_quads", order)
