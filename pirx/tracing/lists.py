"""Python lists whose length is known only when the program runs.

Such a list keeps its identity, so that aliases see it change. Its one real item is a `ListState`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pirx import tracing
from pirx.ir import Dim, Structure, dims
from pirx.ir.structure import LEAF, flatten
from pirx.ir.types import DTYPES, DType
from pirx.ops import basic
from pirx.ops.arithmetic import convert
from pirx.ops.control import TensorList, counted_loop
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.tensor import Size, Tensor, as_tensor, from_dim
from pirx.tracing.containers import reachable
from pirx.tracing.lifting import is_numeric, lift, present
from pirx.tracing.markers import Marker, Maybe
from pirx.tracing.refusals import refusal
from pirx.tracing.slots import about_to_change, node_of
from pirx.tracing.state import current
from pirx.tracing.storage import INNER_CONTAINER, INTACT, Storage
from pirx.tracing.traced import IfEmpty, Traced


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
    nesting: int = 0
    """How many of the leading axes were traced lists. Lists never nest in the IR, so an inner one is stacked."""

    has_widest: bool = True
    """Whether some item is sure to be of `stacked_dtype` itself."""

    @property
    def stacks_surely(self) -> bool:
        """Whether `np.array` gives `stacked_dtype` whichever items the list holds."""
        return self.has_widest or self.narrowest == self.stacked_dtype

    def merged(self, other: Column, is_join: bool) -> Column | None:
        """For a list with the items of both, or with `is_join`, of either."""
        strong = {column.dtype for column in (self, other) if not column.is_weak}
        widest = np.promote_types(self.stacked_dtype, other.stacked_dtype)
        dtype = next(iter(strong), widest)
        if (
            (len(self.dims), self.nesting) != (len(other.dims), other.nesting)
            or len(strong) > 1
            or (dtype.kind != "f" and dtype.kind != widest.kind)
        ):
            return None
        shared = (
            a if a is not None and b is not None and dims.equal(a, b) else None
            for a, b in zip(self.dims, other.dims, strict=True)
        )
        narrowest = dtype if strong else min(self.narrowest, other.narrowest, key=lambda kind: "bif".index(kind.kind))
        has_widest = (all if is_join else any)(c.has_widest and c.stacked_dtype == widest for c in (self, other))
        return Column(dtype, tuple(shared), not strong, widest, narrowest, self.nesting, has_widest)


@dataclasses.dataclass(frozen=True)
class ItemType:
    structure: Structure
    columns: tuple[Column, ...]

    def thinned(self) -> ItemType:
        """For a list that may have lost any of its items."""
        return ItemType(self.structure, tuple(dataclasses.replace(column, has_widest=False) for column in self.columns))

    def merged(self, other: ItemType | None, is_join: bool = False) -> ItemType | None:
        """None if the two cannot be in one list."""
        if other is None or other.structure != self.structure:
            return None
        columns = [column for a, b in zip(self.columns, other.columns, strict=True) if (column := a.merged(b, is_join))]
        return ItemType(self.structure, tuple(columns)) if len(columns) == len(self.columns) else None


def _is_row(part: Any) -> bool:
    """A list of like numbers, which is kept as an array so that it may differ in length from the next."""
    if is_growing(part) or type(part) is not list or not part:
        return is_growing(part)
    scalars = [lift(item) for item in part if is_numeric(item) and not isinstance(item, np.ndarray)]
    return (
        len(scalars) == len(part)
        and len({(s.dtype, s.is_weak, s.form) for s in scalars}) == 1
        and not scalars[0].storage
    )


def split_item(item: Any) -> tuple[ItemType | None, list[Tensor]]:
    structure, leaves = flatten(present(item), lambda part: isinstance(part, Marker) or _is_row(part))
    parts = [part for leaf in leaves if (part := _split_leaf(present(leaf)))]
    if not leaves or len(parts) < len(leaves):
        return None, []
    return ItemType(structure, tuple(column for column, _ in parts)), [tensor for _, tensor in parts]


def _split_leaf(leaf: Any) -> tuple[Column, Tensor] | None:
    if _is_row(leaf) and (state := state_of(leaf)).item_type.structure == LEAF:
        (inner,), stacked = state.item_type.columns, state.stacked(0)
        stacked = stacked if is_growing(leaf) else basic.ensure_shape(stacked, [len(leaf)])
        return dataclasses.replace(inner, dims=stacked.dims, nesting=inner.nesting + 1), stacked
    if not is_numeric(leaf):
        return None
    traced = lift(leaf)
    dtype, tensor = traced.dtype, traced.read()
    return Column(dtype, tensor.dims, traced.is_weak, dtype, traced.narrowest, 0, traced.narrowest == dtype), tensor


def _memory_of(item: Any) -> Iterator[Storage]:
    """Whatever could later change `item`."""
    for part in reachable(item):
        part = part.value if isinstance(part, Maybe) else part
        if isinstance(part, Traced | np.ndarray | ListState):
            yield from filter(None, [part.node if isinstance(part, ListState) else lift(part).storage])
        elif not isinstance(part, tuple | np.generic):
            yield node_of(part)


_SCALAR_TYPES = {dtype.name for dtype in DTYPES.values()}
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
        return cls(item_type.thinned(), columns, Storage(INTACT))

    @property
    def length(self) -> Size:
        return self.columns[0].length

    def retyped(self, item_type: ItemType) -> ListState:
        columns = []
        for items, column in zip(self.columns, item_type.columns, strict=True):
            is_kept = items.type.dtype == column.dtype
            columns.append(items if is_kept else _built(items.length, column.dtype, items.type.rank, items.get))
        return dataclasses.replace(self, item_type=item_type, columns=tuple(columns))

    def holding(self, item: Any, index: Size | None = None) -> ListState:
        """This list with `item` at `index`, or else at its end."""
        own, leaves = split_item(item)
        item_type = (self.item_type if index is None else self.item_type.thinned()).merged(own)
        if item_type is None:
            raise refusal("this item is unlike the others in a list whose length depends on the inputs", MIXED_ITEMS)
        node = Storage(INTACT)
        for storage in (*self.node.links(), *_memory_of(item)):
            node.overlap(storage)
        columns = []
        for items, leaf in zip(self.retyped(item_type).columns, leaves, strict=True):
            tensor = convert(leaf, items.type.dtype)
            columns.append(items.appended(tensor) if index is None else items.replaced(index, tensor))
        return ListState(item_type, tuple(columns), node)

    def truncated(self, length: Size) -> ListState:
        return ListState(self.item_type.thinned(), tuple(items.truncated(length) for items in self.columns), self.node)

    def item(self, index: Size) -> Any:
        leaves = []
        for items, column in zip(self.columns, self.item_type.columns, strict=True):
            tensor = items.get(index)
            leaves.append(self._leaf(basic.ensure_shape(tensor, _sizes(column, tensor)), column))
        return _read_only(self.item_type.structure.build(iter(leaves)))

    def _leaf(self, tensor: Tensor, column: Column) -> Any:
        if column.nesting:
            inner = dataclasses.replace(column, dims=column.dims[1:], nesting=column.nesting - 1)
            rows = _built(tensor.shape[0], tensor.dtype, tensor.ndim - 1, tensor.__getitem__)
            return [ListState(ItemType(LEAF, (inner,)), (rows,), self.node)]
        leaf = Traced.array(tensor) if tensor.ndim else Traced(Tensor(tensor.content, column.is_weak))
        leaf.narrowest = column.narrowest
        if leaf.storage:
            leaf.storage.overlap(self.node)
        return leaf

    def stacked(self, column: int) -> Tensor:
        return self.columns[column].stack(self._item_shape(column))

    def _item_shape(self, column: int, skipped: int | None = None) -> list[Size]:
        known = [0 if axis == skipped else dim for axis, dim in enumerate(self.item_type.columns[column].dims)]
        if None not in known:
            return [from_dim(dim) for dim in known if dim is not None]
        return _sizes(self.item_type.columns[column], self.columns[column].get(0))

    def require_items(self, message: str) -> None:
        basic.require(as_tensor(self.length) > 0, message)

    def as_array(self, dtype: Any = None) -> Traced:
        """`np.array(self, dtype)`."""
        structure, columns = self.item_type.structure, self.item_type.columns
        is_row = structure.kind in ("tuple", "list", "namedtuple") and set(structure.children) == {LEAF}
        if structure != LEAF and not is_row:
            raise refusal("a list of nested or keyed items cannot become an array when its length is traced")
        natural = np.result_type(*(column.stacked_dtype for column in columns))
        certain = [column.stacked_dtype if column.stacks_surely else column.narrowest for column in columns]
        if dtype is None and np.result_type(*certain) != natural:
            raise refusal("the dtype of this array depends on which numbers its list holds", "Pass `dtype=`.")
        has_own_dtype = dtype is None and natural != np.float64
        parts = [basic.cast(self.stacked(at), natural if dtype is None else dtype) for at in range(len(columns))]
        for part, column in zip(parts, columns, strict=True):
            for axis in range(1, column.nesting + 1):
                if has_own_dtype or axis < part.ndim - 1:
                    basic.require(
                        as_tensor(part.shape[axis]) > 0, "an inner list is empty, which changes NumPy's array"
                    )
        array = Traced.array(FUNCTIONS[np.stack].function(parts, axis=1) if is_row else parts[0])
        if differs := frozenset(["dtype"] * has_own_dtype + ["rank"] * (array.ndim > 1)):
            array.if_empty = IfEmpty(as_tensor(self.length) > 0, differs)
        return array

    def concatenated(self, axis: int) -> Tensor:
        rank = self.columns[0].type.rank
        if self.item_type.structure != LEAF or self.item_type.columns[0].nesting or not -rank <= axis < rank:
            raise refusal(f"the items of this list cannot be concatenated along axis {axis}")
        self.require_items("need at least one array to concatenate")
        return self.columns[0].concatenate(axis % rank, self._item_shape(0, axis % rank))


def _sizes(column: Column, item: Tensor) -> list[Size]:
    return [own if dim is None else from_dim(dim) for dim, own in zip(column.dims, item.shape, strict=True)]


def _built(count: Size, dtype: DType, rank: int, item_at: Callable[[Tensor], Tensor]) -> TensorList:
    def append(index: Tensor, done: TensorList) -> list[TensorList]:
        return [done.appended(basic.cast(item_at(index), dtype))]

    result: TensorList = counted_loop(count, [TensorList.of(dtype, rank)], append)[0]
    return result


def _read_only(item: Any) -> Any:
    """A container that was read from a traced list is a copy, so a change to it would be lost."""
    for part in reachable(item):
        if not isinstance(part, tuple | Traced | ListState):
            current().nodes[id(part)] = part, Storage(INTACT, outer_name=INNER_CONTAINER)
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


def call_method(items: list[Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    state = state_of(items)
    if name == "append":
        return change(items, state.holding(*args))
    if name == "clear":
        return change(items, state.truncated(0))
    if name == "copy":
        return tracing.runtime.new([state])
    if name == "sort":
        return change(items, state_of(tracing.runtime.call(sorted, items, **kwargs)))
    if name == "pop" and (not args or (isinstance(args[0], int) and args[0] == -1)):
        last = state.item(-1)
        change(items, state.truncated(state.length - 1))
        return last
    if name not in tracing.prelude.LIST_METHODS:
        raise refusal(f"`list.{name}` is not supported on a list whose length depends on the inputs", "Use an array.")
    return tracing.runtime.call(tracing.prelude.LIST_METHODS[name], items, *args)


def as_indices(item: Any) -> Any:
    """Where NumPy takes a list as positions, an empty one does not count as floats."""
    if isinstance(item, tracing.iteration.TracedRange):
        return Traced.array(item.as_array())
    if not is_growing(item):
        return item
    state = state_of(item)
    return state.as_array(np.result_type(*(column.stacked_dtype for column in state.item_type.columns)))


def call_joining(name: str, items: list[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Traced | None:
    """The NumPy function `name` on a traced list. None if it treats the list as any array."""
    state = state_of(items)
    rank = state.columns[0].type.rank
    if name in ("array", "asarray") and len(args) + len(kwargs) == 1 and set(kwargs) <= {"dtype"}:
        return state.as_array(*args, **kwargs)
    if name in ("array", "asarray", *_SCALAR_TYPES) and not args and not kwargs:
        return state.as_array(name if name in _SCALAR_TYPES else None)
    if name not in ("stack", "concatenate", "vstack", "hstack", "column_stack", "dstack", "block"):
        return None
    if len(args) + len(kwargs) > 1 or not set(kwargs) <= {"axis"} or name in ("dstack", "block"):
        raise refusal(f"this form of `np.{name}` is not supported on a list whose length depends on the inputs")
    axis = [*args, *kwargs.values(), 0][0]
    if name == "concatenate" or (rank > 1 and name != "stack") or (rank == 1 and name == "hstack"):
        return Traced.array(state.concatenated({"hstack": min(rank - 1, 1), "column_stack": 1}.get(name, axis)))
    state.require_items("need at least one array to stack")
    stacked = state.as_array().held()
    if not rank and name in ("vstack", "column_stack") and stacked.ndim == 1:
        stacked = basic.expand_dims(stacked, [1])
    return Traced.array(FUNCTIONS[np.moveaxis].function(stacked, 0, 1 if name == "column_stack" else axis))
