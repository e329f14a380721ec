"""Python lists whose length is known only when the program runs.

Such a list keeps its identity, so that aliases see it change. Its one real item is a `ListState`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirx import tracing
from pirx.ir import Dim, Structure, dims
from pirx.ir.structure import LEAF, flatten
from pirx.ir.types import DType
from pirx.ops import basic
from pirx.ops.arithmetic import convert
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.tensor import Size, Tensor, as_tensor, from_dim
from pirx.tracing.containers import reachable
from pirx.tracing.lifting import is_numeric, lift, present
from pirx.tracing.markers import Marker
from pirx.tracing.refusals import refusal
from pirx.tracing.slots import about_to_change
from pirx.tracing.state import current
from pirx.tracing.storage import INTACT, Storage
from pirx.tracing.traced import Traced


@dataclasses.dataclass(frozen=True)
class Column:
    """What the items of a list have in common at one of their leaves."""

    dtype: DType
    dims: tuple[Dim | None, ...]
    """None where sizes differ."""
    is_weak: bool
    stacked_dtype: DType
    """What `np.array` makes of the items, to which a Python float counts as float64."""
    narrowest: DType

    @classmethod
    def of(cls, leaf: Traced) -> Column:
        return cls(leaf.dtype, leaf.read().dims, leaf.is_weak, leaf.dtype, leaf.narrowest)

    def merged(self, other: Column) -> Column | None:
        strong = {column.dtype for column in (self, other) if not column.is_weak}
        widest = np.promote_types(self.stacked_dtype, other.stacked_dtype)
        dtype = next(iter(strong), widest)
        if len(self.dims) != len(other.dims) or len(strong) > 1 or (dtype.kind != "f" and dtype.kind != widest.kind):
            return None
        shared = (
            a if a is not None and b is not None and dims.equal(a, b) else None
            for a, b in zip(self.dims, other.dims, strict=True)
        )
        narrowest = dtype if strong else min(self.narrowest, other.narrowest, key=lambda kind: "bif".index(kind.kind))
        return Column(dtype, tuple(shared), not strong, widest, narrowest)


@dataclasses.dataclass(frozen=True)
class ItemType:
    structure: Structure
    columns: tuple[Column, ...]

    def merged(self, other: ItemType | None) -> ItemType | None:
        """None if the two cannot be in one list."""
        if other is None or other.structure != self.structure:
            return None
        columns = [column for a, b in zip(self.columns, other.columns, strict=True) if (column := a.merged(b))]
        return ItemType(self.structure, tuple(columns)) if len(columns) == len(self.columns) else None


def split_item(item: Any) -> tuple[ItemType | None, list[Traced]]:
    structure, leaves = flatten(present(item))
    if not leaves or not all(is_numeric(present(leaf)) for leaf in leaves):
        return None, []
    traced = [lift(leaf) for leaf in leaves]
    return ItemType(structure, tuple(map(Column.of, traced))), traced


MIXED_ITEMS = "The items of such a list are arrays or numbers of one dtype and rank, or tuples or dicts of those."


@dataclasses.dataclass(frozen=True, eq=False)
class ListState(Marker):
    item_type: ItemType
    columns: tuple[TensorList, ...]
    node: Storage
    """It overlaps the arrays that are in the list, since the list holds their values and not the arrays."""

    def __repr__(self) -> str:
        return "<the items of a traced list>"

    @classmethod
    def empty(cls, item_type: ItemType) -> ListState:
        columns = tuple(TensorList.of(column.dtype, len(column.dims)) for column in item_type.columns)
        return cls(item_type, columns, Storage(INTACT))

    @property
    def length(self) -> Size:
        return self.columns[0].length

    def retyped(self, item_type: ItemType) -> ListState:
        columns = []
        for items, column in zip(self.columns, item_type.columns, strict=True):
            columns.append(items if items.type.dtype == column.dtype else _converted(items, column.dtype))
        return dataclasses.replace(self, item_type=item_type, columns=tuple(columns))

    def holding(self, item: Any, index: Size | None = None) -> ListState:
        """This list with `item` at `index`, or else at its end."""
        own, leaves = split_item(item)
        item_type = self.item_type.merged(own)
        if item_type is None:
            raise refusal("this item is unlike the others in a list whose length depends on the inputs", MIXED_ITEMS)
        node = Storage(INTACT)
        for storage in (*self.node.links(), *(leaf.storage for leaf in leaves if leaf.storage)):
            node.overlap(storage)
        columns = []
        for items, leaf in zip(self.retyped(item_type).columns, leaves, strict=True):
            tensor = convert(leaf.read(), items.type.dtype)
            columns.append(items.appended(tensor) if index is None else items.replaced(index, tensor))
        return ListState(item_type, tuple(columns), node)

    def truncated(self, length: Size) -> ListState:
        return ListState(self.item_type, tuple(items.truncated(length) for items in self.columns), self.node)

    def item(self, index: Size) -> Any:
        leaves = []
        for items, column in zip(self.columns, self.item_type.columns, strict=True):
            tensor = items.get(index)
            tensor = basic.ensure_shape(tensor, _sizes(column, tensor))
            leaf = Traced.array(tensor) if tensor.ndim else Traced(Tensor(tensor.content, column.is_weak))
            leaf.narrowest = column.narrowest
            if leaf.storage:
                leaf.storage.overlap(self.node)
            leaves.append(leaf)
        return _read_only(self.item_type.structure.build(iter(leaves)))

    def _item_shape(self, column: int, skipped: int | None = None) -> list[Size]:
        known = [0 if axis == skipped else dim for axis, dim in enumerate(self.item_type.columns[column].dims)]
        if None not in known:
            return [from_dim(dim) for dim in known if dim is not None]
        return _sizes(self.item_type.columns[column], self.columns[column].get(0))

    def require_items(self, message: str) -> None:
        basic.require(as_tensor(self.length) > 0, message)

    def as_array(self, dtype: Any = None) -> Tensor:
        """`np.array(self, dtype)`."""
        structure, columns = self.item_type.structure, self.item_type.columns
        is_row = structure.kind in ("tuple", "list", "namedtuple") and set(structure.children) == {LEAF}
        if structure != LEAF and not is_row:
            raise refusal("a list of nested or keyed items cannot become an array when its length is traced")
        natural = np.result_type(*(column.stacked_dtype for column in columns))
        if dtype is None and any(column.narrowest != column.dtype for column in columns) and natural.kind != "f":
            raise refusal("a list mixes bools and ints, so the dtype of its array is not known", "Pass `dtype=`.")
        if is_row or columns[0].dims or (dtype is None and natural != np.float64):
            message = "NumPy makes float64[0] of an empty list, which this program cannot: give dtype= or test the list"
            self.require_items(message)
        parts = []
        for position, items in enumerate(self.columns):
            stacked = items.stack(self._item_shape(position))
            parts.append(basic.cast(stacked, natural if dtype is None else dtype))
        result: Tensor = FUNCTIONS[np.stack].function(parts, axis=1) if is_row else parts[0]
        return result

    def concatenated(self, axis: int) -> Tensor:
        rank = self.columns[0].type.rank
        if self.item_type.structure != LEAF or not -rank <= axis < rank:
            raise refusal(f"the items of this list cannot be concatenated along axis {axis}")
        self.require_items("need at least one array to concatenate")
        return self.columns[0].concatenate(axis % rank, self._item_shape(0, axis % rank))


def _sizes(column: Column, item: Tensor) -> list[Size]:
    return [own if dim is None else from_dim(dim) for dim, own in zip(column.dims, item.shape, strict=True)]


def _converted(items: TensorList, dtype: DType) -> TensorList:
    def append(index: Tensor, done: TensorList) -> list[TensorList]:
        return [done.appended(basic.cast(items.get(index), dtype))]

    result: TensorList = counted_loop(items.length, [TensorList.of(dtype, items.type.rank)], append)[0]
    return result


def _read_only(item: Any) -> Any:
    """A container that was read from a traced list is a copy, so a change to it would be lost."""
    for part in reachable(item):
        if not isinstance(part, tuple | Traced):
            current().nodes[id(part)] = part, Storage(INTACT, outer_name="an item of a list whose length is traced")
    return item


def is_growing(item: Any) -> bool:
    return type(item) is list and len(item) == 1 and type(item[0]) is ListState


def type_of_items(items: list[Any]) -> ItemType | None:
    """None if there are none, or if they cannot be in one traced list."""
    if is_growing(items):
        item_type: ItemType = items[0].item_type
        return item_type
    merged = split_item(items[0])[0] if items else None
    for item in items[1:]:
        merged = merged and merged.merged(split_item(item)[0])
    return merged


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
    for item in items:
        state = state.holding(item)
    return state


def change(items: list[Any], state: ListState) -> None:
    about_to_change(items)
    items[:] = [state]


def call_method(items: list[Any], name: str, args: Sequence[Any]) -> Any:
    state = state_of(items)
    if name == "append":
        return change(items, state.holding(*args))
    if name == "clear":
        return change(items, state.truncated(0))
    if name == "copy":
        return tracing.runtime.new([state])
    if name == "pop" and (not args or (isinstance(args[0], int) and args[0] == -1)):
        last = state.item(-1)
        change(items, state.truncated(state.length - 1))
        return last
    if name not in tracing.prelude.LIST_METHODS:
        raise refusal(f"`list.{name}` is not supported on a list whose length depends on the inputs", "Use an array.")
    return tracing.runtime.call(tracing.prelude.LIST_METHODS[name], items, *args)


def call_joining(name: str, items: list[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor | None:
    """The NumPy function `name` on a traced list. None if it treats the list as any array."""
    state = state_of(items)
    rank = state.columns[0].type.rank
    if name in ("array", "asarray") and len(args) + len(kwargs) == 1 and set(kwargs) <= {"dtype"}:
        return state.as_array(*args, **kwargs)
    if name not in ("stack", "concatenate", "vstack", "hstack", "column_stack", "dstack", "block"):
        return None
    if len(args) + len(kwargs) > 1 or not set(kwargs) <= {"axis"} or name in ("dstack", "block"):
        raise refusal(f"this form of `np.{name}` is not supported on a list whose length depends on the inputs")
    axis = [*args, *kwargs.values(), 0][0]
    if name == "concatenate" or (rank > 1 and name != "stack") or (rank == 1 and name == "hstack"):
        return state.concatenated({"hstack": min(rank - 1, 1), "column_stack": 1}.get(name, axis))
    state.require_items("need at least one array to stack")
    stacked = state.as_array(np.result_type(*(column.stacked_dtype for column in state.item_type.columns)))
    if not rank and name in ("vstack", "column_stack") and stacked.ndim == 1:
        stacked = basic.expand_dims(stacked, [1])
    moved: Tensor = FUNCTIONS[np.moveaxis].function(stacked, 0, 1 if name == "column_stack" else axis)
    return moved
