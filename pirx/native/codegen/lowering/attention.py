"""The op that `fusion.fuse_attention` makes."""

from __future__ import annotations

from pirx.ir import Operation, dims
from pirx.ir.types import F32
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.products import Field, Fields, gemm_fields, initializer, region_node
from pirx.native.codegen.nodes import Loop, Node, Shape, View

_ADJUST_PARAMETERS = "const void *arguments, i64 item, i64 begin, i64 end, float *scores"


def _adjustment(g: Generator, op: Operation, shape: Shape) -> Fields:
    """The op's region, as a function that changes some rows of one item's scores in place."""
    block, rank = op.regions[0].block, len(shape)
    if len(block.ops) == 1:
        return {}
    held = {value: g.node(value) for value in g.liveness.captures(op)}
    node = region_node(block, {**held, block.args[0]: nests.local(F32, "*score")})
    nest, inner = nests.Nest(g.writer), Loop(shape[-1], rank - 1)
    batch = [
        (axis, f"(item / {nest.size(dims.product(shape[axis + 1 : -2]))} % {nest.size(shape[axis])})")
        for axis in range(rank - 2)
    ]

    def write(element: Node, is_vectorized: bool) -> None:
        with nest.counting(*batch), nest.loops([Loop(shape[-2], rank - 2), inner], True, "PX_SIMD" * is_vectorized):
            row, column = nest.counters[-2][1], nest.counters[-1][1]
            nest.line(f"float *score = scores + ({row} - begin) * {nest.size(shape[-1])} + {column};")
            nest.line(f"*score = {nest.value(element)};")

    nest.by_strides(node, inner.axis, write)
    return dict(zip(("adjust", "arguments"), nest.finish(_ADJUST_PARAMETERS), strict=True))


@lowers("native.attention")
def attention(g: Generator, op: Operation) -> Node:
    result, scores = g.shape(op.result()), g.shape(op.regions[0].block.args[0])
    g.writer.require_memory_for(scores)
    q, k, v = map(g.in_memory, op.operands)
    rank = len(result)
    # The result is laid out like the queries, so joining the heads again usually copies nothing.
    order = [*(axis for axis in nodes.natural_order(q, g.shape(op.operands[0])) if axis != rank - 1), rank - 1]
    output = g.memory.allocate(F32, result, order if rank <= 4 else None)
    unplaced = View(None, (*[0] * (rank - 2), scores[-1], 1))
    split = (rank - 2, rank - 1)
    fields: dict[str, Field] = {
        "compare": gemm_fields(g, q, g.shape(op.operands[0]), split, k, scores[-1], unplaced),
        "mix": gemm_fields(g, unplaced, scores, split, v, result[-1], output),
    }
    fields |= _adjustment(g, op, scores)
    g.writer.files |= dict.fromkeys(("attention.c", "gemm_f32.c", "normalize.c", "reduce_f32.c"))
    g.writer.call_kernel("px_attention", "px_attention_call", initializer(g.writer, fields))
    g.writer.charge(dims.product(scores))
    return output
