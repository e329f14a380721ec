"""Lists. Each lives in one slot, and changes in place at its last use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pirx.ir import Dim, ListType, Operation, Value
from pirx.ir.types import I64
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.indexing import checked_position
from pirx.native.codegen.memory import slot_code, slot_of
from pirx.native.codegen.nodes import Buffer, Node, Scalar, Shape, View
from pirx.native.codegen.scalars import stored_type
from pirx.ops.primitives.lists import TOO_FEW_ITEMS, UNEQUAL_ITEMS


class Items:
    """The C for one list."""

    def __init__(self, g: Generator, value: Value, node: Node | None = None) -> None:
        node = node or g.node(value)
        assert isinstance(node, View) and isinstance(value.type, ListType)
        self.writer, self.node, self.type = g.writer, node, value.type
        self.slot = slot_code(slot_of(node))

    def length(self) -> Scalar:
        return self.writer.variable(I64, f"{self.slot}->length")

    def entry(self, index: str, word: int) -> str:
        return f"px_list_entry({self.slot}, {self.type.rank}, {index})[{word}]"

    def sizes(self, index: str) -> list[Scalar]:
        return [self.writer.variable(I64, self.entry(index, 1 + axis)) for axis in range(self.type.rank)]

    def _view(self, address: str, shape: Shape) -> View:
        name, c_type = self.writer.name("p"), stored_type(self.type.dtype)
        self.writer.line(f"{c_type} *const {name} = ({c_type} *)({address});")
        return View(Buffer(name, self.type.dtype, slot_of(self.node), fills_slot=False), nodes.dense_strides(shape))

    def item(self, index: str, shape: Shape) -> View:
        return self._view(f"{self.slot}->data + {self.entry(index, 0)}", shape)

    def put(self, index: str, node: Node, shape: Shape) -> None:
        kind, sizes = f"{self.type.rank}, {self.type.dtype.itemsize}", self.writer.sizes(shape)
        target = self._view(f"px_list_put({self.slot}, {kind}, {index}, (i64[]){{{sizes}}})", shape)
        self.writer.require_success(nests.address(self.writer, target))
        nests.store(self.writer, target, node, shape)

    @contextmanager
    def each(self) -> Iterator[str]:
        index = self.writer.name("item")
        with self.writer.block(f"for (i64 {index} = 0; {index} < {self.slot}->length; {index}++)"):
            yield index


@lowers("list_new")
def list_new(g: Generator, op: Operation) -> Node:
    type_, slot = op.result().type, g.memory.take_slot(0)
    assert isinstance(type_, ListType)
    g.writer.line(f"px_list_truncate({slot_code(slot)}, 0);")
    return g.memory.list_in(slot, type_.dtype)


@lowers("list_length")
def list_length(g: Generator, op: Operation) -> Node:
    return Items(g, op.operands[0]).length()


def _position(g: Generator, items: Items, index: Value) -> str:
    return checked_position(g, g.scalar(index), items.length(), "a list of length").code


@lowers("list_get")
def list_get(g: Generator, op: Operation) -> Node:
    items = Items(g, op.operands[0])
    index = _position(g, items, op.operands[1])
    for dim, size in zip(g.shape(op.result()), items.sizes(index), strict=True):
        g.bind_size(dim, size.code)
    return items.item(index, g.shape(op.result()))


@lowers("list_append", "list_set")
def list_put(g: Generator, op: Operation) -> Node:
    if g.done_early is op:
        g.done_early = None
        return g.node(op.operands[0])
    items, item = Items(g, op.operands[0], g.own(op.operands[0])), op.operands[-1]
    index = items.length().code if op.name == "list_append" else _position(g, items, op.operands[1])
    items.put(index, g.node(item), g.shape(item))
    return items.node


@lowers("list_truncate")
def list_truncate(g: Generator, op: Operation) -> Node:
    items, kept = Items(g, op.operands[0], g.own(op.operands[0])), g.scalar(op.operands[1])
    length = items.length()
    g.writer.fault_if(f"(u64){kept.code} > (u64){length.code}", "IndexError", TOO_FEW_ITEMS, kept, length)
    g.writer.line(f"px_list_truncate({items.slot}, {kept.code});")
    return items.node


def _require_sizes(g: Generator, sizes: Sequence[Scalar], wanted: Sequence[Dim]) -> None:
    for size, expected in zip(sizes, map(g.writer.scalar, wanted), strict=True):
        g.writer.fault_if(f"{size.code} != {expected.code}", "ValueError", UNEQUAL_ITEMS, size, expected)


@lowers("list_stack")
def list_stack(g: Generator, op: Operation) -> Node:
    items, (count, *shape) = Items(g, op.operands[0]), g.shape(op.result())
    g.bind_size(count, items.length().code)
    with items.each() as index:
        _require_sizes(g, items.sizes(index), shape)
    target = g.memory.allocate(items.type.dtype, (count, *shape))
    with items.each() as index:
        row = nodes.advanced(target, 0, g.writer.as_dim(Scalar(I64, index)))
        nests.store(g.writer, nodes.rearranged(row, range(1, 1 + len(shape))), items.item(index, shape), shape)
    return target


@lowers("list_concat")
def list_concat(g: Generator, op: Operation) -> Node:
    items, axis, shape, writer = Items(g, op.operands[0]), op.attrs["axis"], g.shape(op.result()), g.writer
    total = writer.variable(I64, "0", is_constant=False)
    with items.each() as index:
        sizes = items.sizes(index)
        _require_sizes(g, [*sizes[:axis], *sizes[axis + 1 :]], [*shape[:axis], *shape[axis + 1 :]])
        overflows = f"__builtin_add_overflow({total.code}, {sizes[axis].code}, &{total.code})"
        writer.fault_if(overflows, "MemoryError", "a size is past 64 bits")
    g.bind_size(shape[axis], total.code)
    target, start = g.memory.allocate(items.type.dtype, shape), writer.variable(I64, "0", is_constant=False)
    with items.each() as index:
        length = items.sizes(index)[axis]
        part = [*shape[:axis], writer.as_dim(length), *shape[axis + 1 :]]
        nests.store(writer, nodes.advanced(target, axis, writer.as_dim(start)), items.item(index, part), part)
        writer.line(f"{start.code} += {length.code};")
    return target
