"""Python lists whose length is known only when the program runs.

Such a list keeps its identity, so that aliases see it change. Its one real item is a `ListState`.
"""

from __future__ import annotations

import dataclasses
import enum
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from pirx.ir import ListType, Value
from pirx.ir.types import DType
from pirx.ops import basic
from pirx.ops.composites.arguments import xp
from pirx.ops.control import TensorList, branch, counted_loop
from pirx.ops.tensor import Size, Tensor, apply, as_tensor, from_dim
from pirx.tracing.core.containers import reachable, remade
from pirx.tracing.core.markers import ListContent, Maybe, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current, new
from pirx.tracing.values.items import (
    Choice,
    Column,
    Group,
    ItemType,
    Leaf,
    Rows,
    adapted,
    columns_of,
    is_mutable,
    is_stored_alike,
    memory_of,
    merged,
    merged_all,
    shared_out,
    split_item,
    thinned,
    without_choices,
)
from pirx.tracing.values.storage import INTACT, OVERLAP, Storage
from pirx.tracing.values.traced import IfEmpty, Traced

MIXED_ITEMS = "The items of such a list have one structure, and one dtype and rank at each place in it."


class _Vector(TensorList):
    """An inner list of numbers. It stays the array that it is stored as, so that one item is cheap to read."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.type = tensor, ListType(tensor.dtype, 0)

    @property
    def value(self) -> Value:  # type: ignore[override]
        return _unstacked(self.tensor).value

    @property
    def length(self) -> Any:
        return self.tensor.shape[0]

    def get(self, index: Any) -> Tensor:
        return self.tensor[index]

    def appended(self, item: Any) -> TensorList:
        return _Vector(basic.pad(self.tensor, {0: (0, 1)}, item))

    def replaced(self, index: Any, item: Any) -> TensorList:
        return _Vector(apply("scatter", self.tensor, item, index, axis=0, mode="set"))

    def truncated(self, length: Any) -> TensorList:
        return _Vector(basic.take_window(self.tensor, {0: (0, length, 1)}))

    def stack(self, item_shape: Sequence[Size] | None = None) -> Tensor:
        return self.tensor


def _built(count: Size, columns: Sequence[Column], item_at: Callable[[Tensor], list[Tensor]]) -> list[TensorList]:
    def append(index: Tensor, *done: TensorList) -> list[TensorList]:
        return [items.appended(tensor) for items, tensor in zip(done, item_at(index), strict=True)]

    return counted_loop(count, [TensorList.of(dtype, len(dims)) for dtype, dims in columns], append)


def _unstacked(tensor: Tensor) -> TensorList:
    return _built(tensor.shape[0], [Column(tensor.dtype, tensor.dims[1:])], lambda index: [tensor[index]])[0]


def _sizes(column: Column, item: Tensor) -> list[Size]:
    return [own if dim is None else from_dim(dim) for dim, own in zip(column.dims, item.shape, strict=True)]


class Apart(enum.IntEnum):
    """What is sure not to be in a list twice."""

    NOTHING = 0
    CONTAINERS = 1
    ALL = 2
    """Nor do any of its arrays overlap."""


def _apart(
    parts: Sequence[Storage], item: Any, held: Collection[Storage] = (), known: Collection[Storage] = ()
) -> Apart:
    """What stays apart when a list that overlaps `held` gains `item`, whose memory is `parts`. `known` is apart."""
    counts, level = Counter(parts), Apart.ALL
    for part, count in counts.items():
        related = (other for other in part.links() if other in counts and other.is_array == part.is_array)
        if count > 1 or (part not in known and (part in held or any(other not in known for other in related))):
            level = min(level, Apart.CONTAINERS if part.is_array else Apart.NOTHING)
    return min([level, *(inner.apart for inner in reachable(item) if isinstance(inner, ListState))])


@dataclasses.dataclass(frozen=True, eq=False)
class ListState(ListContent):
    item_type: ItemType
    columns: tuple[TensorList, ...]
    node: Storage
    """It overlaps the arrays and containers that are in the list, since the list holds their values and not them."""
    apart: Apart = Apart.ALL

    def __repr__(self) -> str:
        return "<the items of a traced list>"

    @classmethod
    def empty(cls, item_type: ItemType) -> ListState:
        columns = tuple(TensorList.of(dtype, len(dims)) for dtype, dims in columns_of(item_type))
        return cls(thinned(item_type), columns, Storage(INTACT))

    @classmethod
    def of_vectors(cls, vectors: Sequence[Tensor], example: Any) -> ListState:
        """Items like `example`, a number or a tuple of them, with a vector for each of its numbers."""
        split = split_item(example)
        assert split is not None
        return cls(split[0], tuple(map(_Vector, vectors)), Storage(INTACT))

    @property
    def length(self) -> Size:
        return self.columns[0].length

    def _tensors(self, index: Size) -> list[Tensor]:
        found = zip(columns_of(self.item_type), (items.get(index) for items in self.columns), strict=True)
        return [basic.ensure_shape(tensor, _sizes(column, tensor)) for column, tensor in found]

    def retyped(self, item_type: ItemType) -> ListState:
        if is_stored_alike(self.item_type, item_type):
            return dataclasses.replace(self, item_type=item_type)
        columns = _built(
            self.length, columns_of(item_type), lambda index: adapted(self.item_type, item_type, self._tensors(index))
        )
        return dataclasses.replace(self, item_type=item_type, columns=tuple(columns))

    def _related(self) -> list[Storage]:
        return [self.node, *self.node.links()] if is_mutable(self.item_type) else []

    def copied(self, without: Collection[Storage] = ()) -> ListState:
        """Another list of the same objects."""
        node = Storage(INTACT)
        for storage in self._related():
            if storage not in without:
                node.link(storage, OVERLAP)
        return dataclasses.replace(self, node=node)

    def holding(self, item: Any, index: Size | None = None, replaced: Collection[Storage] = ()) -> ListState:
        """This list with `item` at `index`, or else at its end. `replaced` is the memory of what was at `index`."""
        split = split_item(item)
        item_type = split and merged(self.item_type if index is None else thinned(self.item_type), split[0])
        if split is None or item_type is None:
            raise refusal("this item is unlike the others in a list whose length depends on the inputs", MIXED_ITEMS)
        parts = memory_of(item)
        apart = min(self.apart, _apart(parts, item, self.node.links(), replaced))
        node = self.copied().node
        for storage in parts:
            node.overlap(storage)
        pairs = zip(self.retyped(item_type).columns, adapted(split[0], item_type, split[1]), strict=True)
        columns = (items.appended(new) if index is None else items.replaced(index, new) for items, new in pairs)
        return ListState(item_type, tuple(columns), node, apart)

    def truncated(self, length: Size) -> ListState:
        columns = tuple(items.truncated(length) for items in self.columns)
        return dataclasses.replace(self, item_type=thinned(self.item_type), columns=columns)

    def item(self, index: Size) -> Any:
        """A copy, which overlaps the list."""
        related, item = self._related(), self._build(self.item_type, self._tensors(index))
        for part in memory_of(item):
            for other in related:
                part.link(other, OVERLAP)
            related += [part] * (self.apart < (Apart.ALL if part.is_array else Apart.CONTAINERS))
        return item

    def _build(self, item_type: ItemType, tensors: Sequence[Tensor]) -> Any:
        if isinstance(item_type, Leaf):
            leaf = Traced.of(Tensor(tensors[0].content, item_type.is_weak))
            leaf.python_kinds = dict(zip(item_type.python_kinds, tensors[1:], strict=True))
            return leaf
        if isinstance(item_type, Group):
            parts = [self._build(*part) for part in shared_out(item_type, tensors)]
            return current().record_copy(remade(item_type.like, item_type.keys, parts), item_type.like)
        if isinstance(item_type, Choice):
            others = list(enumerate(item_type.constants, 1))
            item = others.pop()[1] if item_type.child is None else self._build(item_type.child, tensors[1:])
            for place, constant in reversed(others):
                item = Maybe(tensors[0] != place, item, constant, "this item")
            return item
        if item_type.child is None:
            return new([])
        columns = tuple(_Vector(tensor) if tensor.ndim == 1 else _unstacked(tensor) for tensor in tensors)
        return new([ListState(item_type.child, columns, Storage(INTACT), self.apart)])

    def stacked(self) -> list[Tensor]:
        """Each column as one array."""
        pairs = zip(columns_of(self.item_type), self.columns, strict=True)
        return [items.stack(self._item_shape(column, items)) for column, items in pairs]

    def _item_shape(self, column: Column, items: TensorList) -> list[Size]:
        if None not in column.dims:
            return [from_dim(dim) for dim in column.dims if dim is not None]
        first = branch(as_tensor(self.length) > 0, lambda: items.get(0).shape, lambda: [0] * len(column.dims))
        return [
            basic.as_size(own) if dim is None else from_dim(dim) for dim, own in zip(column.dims, first, strict=True)
        ]

    def require_items(self, message: str) -> None:
        basic.require(as_tensor(self.length) > 0, message)

    def as_array(self, dtype: Any = None, even_if_empty: bool = False) -> Traced:
        """`np.array(self, dtype)`. With `even_if_empty`, a list of no items has the dtype of one with some."""
        leaves = _leaves_of(self.item_type)
        if not leaves:
            raise refusal("a list of these items cannot become an array when its length is traced")
        natural = np.result_type(*(leaf.stacked_dtype for leaf in leaves))
        if dtype is None and not even_if_empty and np.result_type(*(leaf.surest_dtype for leaf in leaves)) != natural:
            raise refusal("the dtype of this array depends on which numbers its list holds", "Pass `dtype=`.")
        has_own_dtype = dtype is None and not even_if_empty and natural != np.float64
        array = Traced.array(
            _as_array(self.item_type, self.stacked(), natural if dtype is None else dtype, 1, has_own_dtype)
        )
        if differs := frozenset(["dtype"] * has_own_dtype + ["rank"] * (array.ndim > 1)):
            array.if_empty = IfEmpty(as_tensor(self.length) > 0, differs)
        return array

    def for_numpy(self) -> Tensor:
        self.node.read()
        return self.as_array().read()

    @property
    def rank(self) -> int:
        """The rank of an item, if it is an array or a number."""
        return self.columns[-1].type.rank

    def concatenated(self, axis: int) -> Tensor:
        leaf = self.item_type.child if isinstance(self.item_type, Choice) else self.item_type
        if not isinstance(leaf, Leaf) or not -self.rank <= axis < self.rank:
            raise refusal(f"the items of this list cannot be concatenated along axis {axis}")
        self.require_items("need at least one array to concatenate")
        if leaf is not self.item_type:
            without_choices(self.item_type, [self.columns[0].stack()])
        axis, items = axis % self.rank, self.columns[-1]
        others = Column(leaf.dtype, tuple(0 if at == axis else dim for at, dim in enumerate(leaf.dims)))
        return items.concatenate(axis, self._item_shape(others, items))


def _leaves_of(item_type: ItemType | None) -> list[Leaf]:
    """The numbers and arrays in an item. Empty unless NumPy takes each part as a number or a sequence."""
    if isinstance(item_type, Group):
        parts = [_leaves_of(child) for child in item_type.children]
        return (
            [leaf for part in parts for leaf in part] if issubclass(item_type.cls, tuple | list) and all(parts) else []
        )
    return [] if item_type is None else [item_type] if isinstance(item_type, Leaf) else _leaves_of(item_type.child)


def _as_array(item_type: ItemType, tensors: Sequence[Tensor], dtype: DType, depth: int, has_own_dtype: bool) -> Tensor:
    item_type, tensors = without_choices(item_type, tensors) or (item_type, tensors)
    if isinstance(item_type, Group):
        return xp.stack(
            [_as_array(*part, dtype, depth, has_own_dtype) for part in shared_out(item_type, tensors)], depth
        )
    if not isinstance(item_type, Rows) or item_type.child is None:
        return basic.cast(tensors[0], dtype)
    array = _as_array(item_type.child, tensors, dtype, depth + 1, has_own_dtype)
    if has_own_dtype or depth < array.ndim - 1:
        has_items = (as_tensor(array.shape[depth]) > 0) | (as_tensor(array.shape[0]) == 0)
        basic.require(has_items, "an inner list is empty, which changes NumPy's array")
    return array


def type_of_items(items: list[Any]) -> ItemType | None:
    """None if there are none, or if they cannot be in one traced list."""
    if is_growing(items):
        item_type: ItemType = items[0].item_type
        return item_type
    current().outer.expose(items, depth=1)
    return merged_all([(split := split_item(item)) and split[0] for item in items])


def apart_in(items: list[Any]) -> Apart:
    return _apart([] if is_growing(items) else [part for item in items for part in memory_of(item)], items)


def state_of(items: list[Any], item_type: ItemType | None = None) -> ListState:
    """Any list as a traced one."""
    if is_growing(items):
        state: ListState = items[0]
        state.node.read()
        return state.retyped(item_type) if item_type else state
    item_type = item_type or type_of_items(items)
    if item_type is None:
        raise refusal("this list is indexed by a traced value, or grows under a traced condition", MIXED_ITEMS)
    state = ListState.empty(item_type)
    current().outer.expose(items, depth=1)
    for item in items:
        state = state.holding(item)
    return state
