"""Plans memory as the code is written: which slot each tensor lives in, and when an op may write in place.

A slot is memory of the context that grows on demand and is kept between runs. It is free again as soon as no live
value reads it. So a warm run allocates nothing, and a fault has nothing to clean up.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from pirx.ir import Dim, ListType, Value, dims
from pirx.ir.types import DType, shape_of
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.nodes import Buffer, Node, Order, Shape, View
from pirx.native.codegen.scalars import stored_type
from pirx.native.codegen.writer import Writer
from pirx.native.optimize.estimates import estimate

_LEAST_TRANSPOSED = 1 << 10


def slot_code(slot: int | None) -> str:
    assert slot is not None
    return f"(slots + {slot})"


def slot_of(view: View) -> int:
    assert view.buffer is not None and view.buffer.slot is not None
    return view.buffer.slot


class Memory:
    """A list is held as a `View`, with no strides, of a buffer whose `pointer` is its slot's address."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.nodes: dict[Value, Node] = {}
        self.holders: dict[int, dict[Value, None]] = {}
        """For each slot in use, the live values that read it."""
        self.movable: Mapping[Value, object] = {}
        """The values that end in the current block. Others must be where they were when it ends."""
        self.spent: Sequence[Value] = ()
        """The operands that the current op uses once, and that nothing uses after it."""
        self.capacities: list[int] = []
        self._free: list[int] = []
        self._maybe_unused: list[int] = []

    # Liveness

    def hold(self, value: Value, node: Node) -> None:
        self.release(value)
        self.nodes[value] = node
        for slot in nodes.slots(node):
            self.holders.setdefault(slot, {})[value] = None

    def release(self, value: Value) -> None:
        if value in self.nodes:
            for slot in sorted(nodes.slots(self.nodes.pop(value))):
                del self.holders[slot][value]
                self._maybe_unused.append(slot)

    def sweep(self) -> None:
        """Between ops: free the slots that nothing reads any more."""
        for slot in self._maybe_unused:
            if slot in self.holders and not self.holders[slot]:
                del self.holders[slot]
                self._free.append(slot)
        self._maybe_unused.clear()

    def recount(self) -> None:
        """After values have been moved between slots, or restored for another branch."""
        self.sweep()
        self._free = [slot for slot in range(len(self.capacities)) if slot not in self.holders]

    # Slots

    def take_slot(self, size: int) -> int:
        """The latest freed slot, which is likely in cache, among those that need not grow much or be half empty."""

        def misfit(slot: int) -> int:
            capacity = self.capacities[slot]
            return 2 * (size - capacity) if size > capacity else max(capacity // 4 - size, 0)

        slot = min(self._free[:-33:-1], key=misfit, default=len(self.capacities))
        if slot < len(self.capacities):
            self._free.remove(slot)
        else:
            self.capacities.append(0)
        self.capacities[slot] = max(self.capacities[slot], size)
        self.holders[slot] = {}
        self._maybe_unused.append(slot)
        return slot

    def reserve(self, slot: int, dtype: DType, shape: Shape, kept: Dim = 0) -> Buffer:
        """Make `slot` large enough for `shape`, keeping its first `kept` elements."""
        writer, name = self.writer, self.writer.name("p")
        writer.require_memory_for(shape)
        sizes = writer.sizes([dims.product(shape) * dtype.itemsize, kept * dtype.itemsize])
        function = "px_reserve" if writer.is_hot else "px_provide"
        writer.line(f"{stored_type(dtype)} *const {name} = {function}({slot_code(slot)}, {sizes});")
        writer.require_success(name)
        return Buffer(name, dtype, slot)

    def allocate(self, dtype: DType, shape: Shape, order: Order | None = None) -> View:
        slot = self.take_slot(estimate(dims.product(shape)) * dtype.itemsize)
        return View(self.reserve(slot, dtype, shape), nodes.dense_strides(shape, order))

    def list_in(self, slot: int, dtype: DType) -> View:
        return View(Buffer(slot_code(slot), dtype, slot), ())

    def permute(self, moves: Iterable[tuple[int, int]]) -> None:
        """Swap slots until the content of each pair's first is in its second."""
        pending = {source: target for source, target in moves if source != target}
        while pending:
            source, target = pending.popitem()
            self.writer.line(f"px_swap({slot_code(source)}, {slot_code(target)});")
            if (displaced := pending.pop(target, source)) != source:
                pending[source] = displaced

    # Copies

    def materialize(self, node: Node, shape: Shape, order: Order | None = None) -> View:
        """A copy in a slot of its own, by default laid out like what it is computed from."""
        natural = nodes.natural_order(node, shape)
        order = natural if order is None else order
        inner = [[axis for axis in axes if shape[axis] != 1][-1:] for axes in (natural, order)]
        if inner[0] != inner[1] and len(nodes.views(node)) > 1:  # compute in vectors, and only then transpose
            node = self.materialize(node, shape)
        elif inner[1] and len(nodes.views(node)) > 1:
            node = nodes.map_views(node, lambda view: self._in_step(view, shape, order, inner[1][0]))
        view = self.allocate(node.dtype, shape, order)
        nests.store(self.writer, view, node, shape, order)
        return view

    def _in_step(self, view: View, shape: Shape, order: Order, inner: int) -> View:
        """A large view that is broadcast, and lies across the innermost loop, is transposed once, beforehand."""
        own = [1 if stride == 0 else size for size, stride in zip(shape, view.strides, strict=True)]
        size, whole = (math.prod(map(estimate, sizes)) for sizes in (own, shape))
        if (
            view.buffer is None
            or abs(estimate(view.strides[inner])) <= 1
            or not _LEAST_TRANSPOSED <= size <= whole // 2
        ):
            return view
        copy = self.materialize(view, own, order)
        return nodes.rearranged(copy, [None if size == 1 else axis for axis, size in enumerate(own)])

    def in_memory(self, node: Node, shape: Shape) -> View:
        return node if isinstance(node, View) and node.buffer else self.materialize(node, shape)

    def dense(self, node: Node, shape: Shape, order: Order | None = None) -> View:
        """`node` in memory with no gaps, by default row-major."""
        if isinstance(node, View) and nodes.is_dense(node, shape, order):
            return View(node.buffer, nodes.dense_strides(shape, order), node.offset)
        return self.materialize(node, shape, range(len(shape)) if order is None else order)

    def _copy(self, value: Value, node: Node, order: Order | None) -> View:
        if not isinstance(value.type, ListType):
            return self.materialize(node, value.tensor_type.shape, order)
        assert isinstance(node, View)
        slot, dtype = self.take_slot(0), value.type.dtype
        slots = f"{slot_code(slot)}, {slot_code(slot_of(node))}"
        self.writer.require_success(f"px_list_copy({slots}, {value.type.rank}, {dtype.itemsize})")
        return self.list_in(slot, dtype)

    def make_sole_holder(self, value: Value, order: Order | None = None, readers: Sequence[Value] = ()) -> bool:
        """If `value` fills a slot, in `order` if one is given, move all but `readers` of that slot elsewhere."""
        node, shape = self.nodes.get(value), shape_of(value.type)
        if not isinstance(node, View) or node.buffer is None or node.buffer.slot is None:
            return False
        order = nodes.natural_order(node, shape) if order is None else order
        if node.offset != 0 or not node.buffer.fills_slot or not nodes.is_dense(node, shape, order):
            return False
        return self._evict(node.buffer.slot, [value, *readers])

    def share_only(self, items: Value, item: Value) -> bool:
        """If `item` still lies in the list `items`, move every other reader of that list elsewhere."""
        (slot,) = nodes.slots(self.nodes[items])
        return item in self.holders[slot] and self._evict(slot, [items, item])

    def _evict(self, slot: int, staying: Sequence[Value]) -> bool:
        others = [other for other in self.holders[slot] if other not in staying]
        if any(other not in self.movable for other in others):
            return False
        for other in others:
            self.hold(other, self._copy(other, self.nodes[other], None))
        return True

    def take_over(self, value: Value, order: Order | None = None, readers: Sequence[Value] = ()) -> bool:
        """Whether the current op may now write over its operand `value`."""
        return value in self.spent and self.make_sole_holder(value, order, readers)

    def own(self, value: Value, node: Node, order: Order | None = None, readers: Sequence[Value] = ()) -> View:
        """The operand `value`, which is `node`, as a whole slot that only `readers` read too: a copy, if need be."""
        if self.take_over(value, order, readers):
            assert isinstance(node, View)
            shape = shape_of(value.type)
            return View(node.buffer, nodes.dense_strides(shape, order or nodes.natural_order(node, shape)))
        copy = self._copy(value, node, order)
        if value in self.spent:
            self.hold(value, copy)
        return copy
