"""The start and the end of the generated function: inputs and outputs.

Only tensors cross it. A list crosses as two: all its elements in a row, then its items' shapes as i64[length, rank].
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from pirx.ir import ListType, TensorType, Value, dims
from pirx.ir.inference import Comparison
from pirx.ir.types import I64, DType
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.generator import Generator
from pirx.native.codegen.lowering.lists import Items
from pirx.native.codegen.memory import slot_code, slot_of
from pirx.native.codegen.nodes import Buffer, Node, Scalar, Shape, View
from pirx.native.codegen.scalars import stored_type


def crossing(values: Iterable[Value]) -> list[tuple[DType, int]]:
    """The dtype and the rank of each tensor that stands for `values`."""
    kinds = []
    for value in values:
        type_ = value.type if isinstance(value.type, ListType) else value.tensor_type
        kinds += [(type_.dtype, 1), (I64, 2)] if isinstance(type_, ListType) else [(type_.dtype, type_.rank)]
    return kinds


def _input_buffer(g: Generator, index: int, dtype: DType) -> Buffer:
    name = g.writer.name("p")
    g.writer.line(f"const {stored_type(dtype)} *const {name} = inputs[{index}].data;")
    return Buffer(name, dtype)


def _reject_if(g: Generator, condition: str) -> None:
    g.writer.line(f"if (PX_UNLIKELY({condition})) return PX_BAD_INPUT;")


def _read_list(g: Generator, value: Value, type_: ListType, index: int) -> View:
    writer, slot = g.writer, g.memory.take_slot(0)
    items = Items(g, value, g.memory.list_in(slot, type_.dtype))
    elements, shapes = _input_buffer(g, index, type_.dtype), _input_buffer(g, index + 1, I64).pointer
    _reject_if(g, f"inputs[{index + 1}].shape[1] != {type_.rank}")
    writer.line(f"px_list_truncate({items.slot}, 0);")
    with writer.block(f"for (i64 item = 0, start = 0; item < inputs[{index + 1}].shape[0]; item++)"):
        _reject_if(g, f"px_too_big({type_.rank}, {shapes} + item * {type_.rank})")
        sizes = (writer.variable(I64, f"{shapes}[item * {type_.rank} + {axis}]") for axis in range(type_.rank))
        shape = [writer.as_dim(size) for size in sizes]
        count = writer.size(dims.product(shape))
        _reject_if(g, f"{count} > inputs[{index}].shape[0] - start")
        items.put("item", View(elements, nodes.dense_strides(shape), writer.as_dim(Scalar(I64, "start"))), shape)
        writer.line(f"start += {count};")
    return items.node


def read_inputs(g: Generator, inputs: Sequence[Value]) -> None:
    """Bind the sizes that the inputs introduce, and check the rest."""
    writer, index = g.writer, 0
    comparisons = []
    for value in inputs:
        if isinstance(value.type, ListType):
            g.memory.hold(value, _read_list(g, value, value.type, index))
            index += 2
            continue
        type_ = value.tensor_type
        for axis, dim in enumerate(type_.shape):
            size, name = writer.variable(I64, f"inputs[{index}].shape[{axis}]"), dims.symbol_name(dim)
            if name is not None and not writer.is_bound(name):
                writer.bind(name, size.code)
                _reject_if(g, f"{size.code} < 0")
            else:
                comparisons.append(Comparison(dim, "==", writer.as_dim(size)))
        view = View(_input_buffer(g, index, type_.dtype), nodes.dense_strides(type_.shape))
        g.memory.hold(value, view if type_.shape else nests.first_element(writer, view))
        index += 1
    for comparison in comparisons:
        _reject_if(g, f"!({writer.holds(comparison)})")


def _flatten_list(g: Generator, items: Items) -> list[tuple[View, Shape]]:
    writer, rank = g.writer, items.type.rank
    total, start = (writer.variable(I64, "0", is_constant=False) for _ in range(2))
    with items.each() as index:
        writer.line(f"{total.code} += {writer.size(dims.product(map(writer.as_dim, items.sizes(index))))};")
    shapes = [writer.as_dim(total)], [writer.as_dim(items.length()), rank]
    elements, table = g.memory.allocate(items.type.dtype, shapes[0]), g.memory.allocate(I64, shapes[1])
    with items.each() as index:
        sizes = items.sizes(index)
        for axis, size in enumerate(sizes):
            writer.line(f"{nests.address(writer, table)}[{index} * {rank} + {axis}] = {size.code};")
        count = dims.product(map(writer.as_dim, sizes))
        nests.store(writer, nodes.advanced(elements, 0, writer.as_dim(start)), items.item(index, [count]), [count])
        writer.line(f"{start.code} += {writer.size(count)};")
    return [(elements, shapes[0]), (table, shapes[1])]


def write_outputs(g: Generator, outputs: Sequence[Value]) -> None:
    tensors: list[tuple[View, Shape]] = []
    for value in outputs:
        if isinstance(value.type, TensorType):
            tensors.append((g.own(value, range(value.type.rank)), value.type.shape))
        else:
            tensors += _flatten_list(g, Items(g, value))
    for index, (view, shape) in enumerate(tensors):
        g.writer.line(f"outputs[{index}].slot = {slot_code(slot_of(view))};")
        for axis, dim in enumerate(shape):
            g.writer.line(f"outputs[{index}].shape[{axis}] = {g.writer.size(dim)};")


def overwrite_inputs(g: Generator, targets: Sequence[Node], outputs: Sequence[Value]) -> None:
    """The outputs of one shape share a loop, each turn of which reads all that it needs before it writes."""
    for shape, group in itertools.groupby(zip(targets, outputs, strict=False), lambda pair: g.shape(pair[1])):
        pairs = [(target, g.node(value)) for target, value in group if isinstance(target, View)]
        loops = nodes.merge_loops(shape, range(len(shape)), nodes.views(*itertools.chain(*pairs)))
        nest = nests.Nest(g.writer)
        with nest.loops(loops, is_outermost=True, pragma="PX_SIMD"):
            for target, element in [(target, nests.local(node.dtype, nest.value(node))) for target, node in pairs]:
                nest.assign(target, element)
        nest.call(loops, dims.product(shape))
