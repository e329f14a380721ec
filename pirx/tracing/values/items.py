"""What the items of a traced list have in common, and how one is stored: as a tensor in each of some columns."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pirx.ir import Dim, dims
from pirx.ir.types import BOOL, I64, DType
from pirx.ops import basic
from pirx.ops.arithmetic import convert
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Size, Tensor, apply, as_tensor, from_dim
from pirx.tracing.core.containers import are_made_alike, can_remake, contents_of, is_same
from pirx.tracing.core.markers import Maybe, is_growing
from pirx.tracing.core.trace import current, make_dynamic
from pirx.tracing.values.alternatives import is_label, is_lasting_function
from pirx.tracing.values.lifting import is_numeric, present, to_traced
from pirx.tracing.values.slots import node_of
from pirx.tracing.values.storage import Storage
from pirx.tracing.values.traced import Traced

Dims: TypeAlias = "tuple[Dim | None, ...]"
"""None where sizes differ."""
_MAX_DEPTH = 16


@dataclasses.dataclass(frozen=True)
class Leaf:
    """An array or a number."""

    dtype: DType
    dims: Dims
    is_weak: bool
    stacked_dtype: DType
    """What `np.array` makes of the items, to which a Python float counts as float64."""
    narrowest: DType
    has_widest: bool = True
    """Whether some item is sure to be of `stacked_dtype` itself."""
    kinds: frozenset[DType] = frozenset()
    """The dtypes of the Python numbers among the items."""

    @property
    def python_kinds(self) -> list[DType]:
        """Those that an item is not held as. After the values, each has a column that says which items are of it."""
        return sorted(self.kinds - {self.dtype} if self.is_weak else self.kinds, key=str)

    def flag(self, kind: DType, tensors: Sequence[Tensor]) -> Tensor:
        """Where the items with these columns are Python numbers of `kind`."""
        flags = dict(zip(self.python_kinds, tensors[1:], strict=True))
        if kind in flags:
            return flags[kind]
        nowhere = basic.full(tensors[0].shape, False, BOOL)
        return ~functools.reduce(operator.or_, flags.values(), nowhere) if kind in self.kinds else nowhere

    @property
    def surest_dtype(self) -> DType:
        """The narrowest that `np.array` may give, whichever items the list holds."""
        return self.stacked_dtype if self.has_widest else self.narrowest


@dataclasses.dataclass(frozen=True)
class Group:
    """A tuple, a dict, an object, or a list that always has one length."""

    cls: type
    keys: tuple[Any, ...]
    children: tuple[ItemType, ...]
    like: Any = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True)
class Rows:
    """An inner list. Lists never nest in the IR, so its items are stacked. With no `child`, it is always empty."""

    child: ItemType | None
    length: Dim | None


@dataclasses.dataclass(frozen=True)
class Choice:
    """Its first column holds 0 for a `child`, and else the place of one of `constants`, counted from 1."""

    constants: tuple[Any, ...]
    child: ItemType | None


ItemType: TypeAlias = Leaf | Group | Rows | Choice


class Column(NamedTuple):
    dtype: DType
    dims: Dims


def columns_of(item_type: ItemType | None) -> list[Column]:
    if isinstance(item_type, Leaf):
        return [Column(item_type.dtype, item_type.dims), *[Column(BOOL, ())] * len(item_type.python_kinds)]
    if isinstance(item_type, Group):
        return [column for child in item_type.children for column in columns_of(child)]
    if isinstance(item_type, Rows):
        inner = columns_of(item_type.child) or [Column(BOOL, ())]
        return [Column(dtype, (item_type.length, *sizes)) for dtype, sizes in inner]
    return [] if item_type is None else [Column(I64, ()), *columns_of(item_type.child)]


def shared_out(group: Group, tensors: Sequence[Any]) -> Iterator[tuple[ItemType, list[Any]]]:
    """Each child with its own columns."""
    remaining = iter(tensors)
    return ((child, [next(remaining) for _ in columns_of(child)]) for child in group.children)


def is_mutable(item_type: ItemType | None) -> bool:
    if isinstance(item_type, Leaf):
        return bool(item_type.dims)
    if isinstance(item_type, Group):
        return not issubclass(item_type.cls, tuple) or any(map(is_mutable, item_type.children))
    return item_type is not None and (isinstance(item_type, Rows) or is_mutable(item_type.child))


def _mapped(item_type: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(item_type, Group):
        item_type = dataclasses.replace(item_type, children=tuple(_mapped(c, change) for c in item_type.children))
    elif isinstance(item_type, Rows | Choice):
        item_type = dataclasses.replace(item_type, child=_mapped(item_type.child, change))
    return change(item_type)


def thinned(item_type: ItemType) -> ItemType:
    """`item_type` for a list that may have lost items, and so may no longer hold one of its widest dtype."""
    result: ItemType = _mapped(
        item_type, lambda part: dataclasses.replace(part, has_widest=False) if isinstance(part, Leaf) else part
    )
    return result


def within(item_type: ItemType, is_seen: Callable[[Dim], bool]) -> ItemType:
    """`item_type` without the sizes that are out of scope."""

    def kept(dim: Dim | None) -> Dim | None:
        return dim if dim is None or is_seen(dim) else None

    def change(part: Any) -> Any:
        if isinstance(part, Leaf):
            return dataclasses.replace(part, dims=tuple(map(kept, part.dims)))
        return Rows(part.child, kept(part.length)) if isinstance(part, Rows) else part

    result: ItemType = _mapped(item_type, change)
    return result


def _shared(a: Dim | None, b: Dim | None) -> Dim | None:
    return a if a is not None and b is not None and dims.equal(a, b) else None


def _merged_leaves(a: Leaf, b: Leaf, is_join: bool) -> Leaf | None:
    strong = {leaf.dtype for leaf in (a, b) if not leaf.is_weak}
    widest = np.promote_types(a.stacked_dtype, b.stacked_dtype)
    dtype = next(iter(strong), widest)
    holds_both = dtype.kind in ("c", widest.kind) or (dtype.kind == "f" and widest.kind != "c")
    if len(a.dims) != len(b.dims) or len(strong) > 1 or not holds_both:
        return None
    narrowest = dtype if strong else min(a.narrowest, b.narrowest, key=lambda kind: "bifc".index(kind.kind))
    has_widest = (all if is_join else any)(leaf.has_widest and leaf.stacked_dtype == widest for leaf in (a, b))
    return Leaf(
        dtype, tuple(map(_shared, a.dims, b.dims)), not strong, widest, narrowest, has_widest, a.kinds | b.kinds
    )


def merged_all(item_types: Sequence[ItemType | None]) -> ItemType | None:
    """None if there are none, or if they cannot be in one list."""
    return functools.reduce(lambda a, b: a and b and merged(a, b), item_types) if item_types else None


def _as_rows(item_type: ItemType) -> Rows | None:
    if isinstance(item_type, Group) and item_type.cls is list:
        child = merged_all(item_type.children)
        return Rows(child, len(item_type.children)) if child else None
    return item_type if isinstance(item_type, Rows) else None


def _as_choice(item_type: ItemType) -> Choice:
    return item_type if isinstance(item_type, Choice) else Choice((), item_type)


def _place_of(constant: Any, constants: Sequence[Any]) -> int:
    return next((at for at, other in enumerate(constants, 1) if is_same(constant, other)), 0)


def merged(a: ItemType, b: ItemType, is_join: bool = False) -> ItemType | None:
    """For a list with the items of both, or with `is_join`, of either. None if the two cannot be in one list."""
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        return _merged_leaves(a, b, is_join)
    if isinstance(a, Group) and isinstance(b, Group) and a.keys == b.keys and are_made_alike(a.like, b.like):
        pairs = zip(a.children, b.children, strict=True)
        children = tuple(child for pair in pairs if (child := merged(*pair, is_join)))
        return dataclasses.replace(a, children=children) if len(children) == len(a.keys) else None
    is_choice = isinstance(a, Choice) or isinstance(b, Choice)
    left, right = (_as_choice(side) if is_choice else _as_rows(side) for side in (a, b))
    if left is None or right is None:
        return None
    child = left.child or right.child
    if left.child and right.child:
        child = merged(left.child, right.child, is_join or not is_choice)  # an inner list may be read on its own
        if child is None:
            return None
    if isinstance(left, Rows) and isinstance(right, Rows):
        return Rows(child, _shared(left.length, right.length))
    assert isinstance(left, Choice) and isinstance(right, Choice)
    return Choice((*left.constants, *(c for c in right.constants if not _place_of(c, left.constants))), child)


def is_stored_alike(old: ItemType | None, new: ItemType | None) -> bool:
    """Whether the columns of a list of `old` items serve as they are for the wider `new`."""
    if type(old) is not type(new):
        return False
    if isinstance(old, Leaf) and isinstance(new, Leaf):
        return (old.dtype, old.python_kinds) == (new.dtype, new.python_kinds)
    if isinstance(old, Group) and isinstance(new, Group):
        return all(map(is_stored_alike, old.children, new.children))
    if isinstance(old, Choice) and isinstance(new, Choice) and not all(map(is_same, old.constants, new.constants)):
        return False
    return not (isinstance(old, Rows | Choice) and isinstance(new, Rows | Choice)) or is_stored_alike(
        old.child, new.child
    )


def is_rounded_by_floats(item: Any) -> bool:
    return type(item) is int and abs(item) < 2**64 and float(item) != item


def exactly_as(tensor: Tensor, dtype: DType) -> Tensor:
    """`tensor` in the `dtype` that other paths or items give it. A Python int must not be rounded on the way."""
    converted = convert(tensor, dtype)
    if not (tensor.weak and tensor.dtype == I64 and dtype.char in "dD"):
        return converted
    if tensor.known is None if tensor.array is None else is_rounded_by_floats(tensor.array.item()):
        is_exact = (converted.real < 2.0**63) & (basic.cast(converted.real, I64) == tensor)
        message = "the int {} shares a variable or a list with floats, and a float cannot hold it"
        basic.require(is_exact, message, tensor, error="OverflowError")
    return converted


def _blanks(item_type: ItemType | None, leading: Sequence[Size]) -> list[Tensor]:
    return [
        basic.full([*leading, *(0 if dim is None else from_dim(dim) for dim in sizes)], 0, dtype)
        for dtype, sizes in columns_of(item_type)
    ]


def adapted(old: ItemType, new: ItemType, tensors: Sequence[Tensor], depth: int = 0) -> list[Tensor]:
    """The columns of an item of type `old`, as the wider `new` stores it. `depth` counts the inner lists around it."""
    if isinstance(old, Leaf) and isinstance(new, Leaf):
        values = exactly_as(Tensor(tensors[0].content, old.is_weak and not depth), new.dtype)
        return [values, *(old.flag(kind, tensors) for kind in new.python_kinds)]
    if isinstance(new, Choice):
        own = _as_choice(old)
        leading = tensors[0].shape[:depth]
        code, *rest = tensors if own is old else [basic.full(leading, 0, I64), *tensors]
        places = np.array([0, *(_place_of(constant, new.constants) for constant in own.constants)])
        if (places != np.arange(len(places))).any():
            code = apply("gather", places, code, axis=0)
        return [
            code,
            *(adapted(own.child, new.child, rest, depth) if own.child and new.child else _blanks(new.child, leading)),
        ]
    if isinstance(old, Group) and isinstance(new, Group):
        pairs = zip(shared_out(old, tensors), new.children, strict=True)
        return [tensor for (child, own_tensors), wider in pairs for tensor in adapted(child, wider, own_tensors, depth)]
    assert isinstance(old, Group | Rows) and isinstance(new, Rows)
    if new.child is None:
        return list(tensors)
    if isinstance(old, Group):
        rows = [adapted(child, new.child, own_tensors, depth) for child, own_tensors in shared_out(old, tensors)]
        return [xp.stack(list(column), depth) for column in zip(*rows, strict=True)]
    if old.child is None:
        return _blanks(new.child, tensors[0].shape)
    return adapted(old.child, new.child, tensors, depth + 1)


def is_constant(item: Any) -> bool:
    """Whether it is kept as itself. An outer object is, unless it is only data."""
    if item is None or is_label(item) or is_lasting_function(item, 1) or (type(item) is tuple and not item):
        return True
    is_data = is_numeric(item) or isinstance(item, tuple | list | dict) or dataclasses.is_dataclass(item)
    return not is_data and item in current().outer


Split = tuple[ItemType, list[Tensor]]


def _split_maybe(item: Maybe, depth: int) -> Split | None:
    inner = split_item(item.value, depth)
    wider = inner and merged(inner[0], Choice((item.otherwise,), None))
    if inner is None or not isinstance(wider, Choice):
        return None
    code, *rest = adapted(inner[0], wider, inner[1])
    return wider, [basic.select(item.is_set, code, _place_of(item.otherwise, wider.constants)), *rest]


def split_item(item: Any, depth: int = 0) -> Split | None:
    """None if a traced list cannot hold it."""
    if isinstance(item, Maybe) and is_constant(item.otherwise):
        return _split_maybe(item, depth)
    item = present(item)
    if is_constant(item) and not is_numeric(item):
        return Choice((item,), None), [as_tensor(np.int64(1))]
    if is_numeric(item):
        traced = to_traced(item)
        dtype, tensor = traced.dtype, traced.read()
        kinds = frozenset([] if tensor.ndim else [*traced.python_kinds, *[dtype] * traced.is_weak])
        leaf = Leaf(dtype, tensor.dims, traced.is_weak, dtype, traced.narrowest, traced.narrowest == dtype, kinds)
        return leaf, [tensor, *(basic.strong(traced.python_kinds[kind]) for kind in leaf.python_kinds)]
    if is_growing(item):
        item[0].node.read()
        stacked = item[0].stacked()
        return Rows(item[0].item_type, stacked[0].dims[0]), stacked
    if type(item) is list and not item:
        current().outer.expose(item)
        return Rows(None, 0), _blanks(Rows(None, 0), ())
    if isinstance(item, set | deque) or (isinstance(item, dict) and not item):
        make_dynamic(item)
        return None
    current().outer.expose(item, depth=1, attributes=True)
    keys, inner = contents_of(item) or ((), [])
    if not keys or not can_remake(item) or depth > _MAX_DEPTH:
        return None
    parts = [part for child in inner if (part := split_item(child, depth + 1))]
    if len(parts) < len(keys):
        return None
    group = Group(type(item), keys, tuple(child for child, _ in parts), item)
    tensors = [tensor for _, own in parts for tensor in own]
    first = group.children[0]
    if type(item) is list and isinstance(first, Leaf) and not first.dims and set(group.children) == {first}:
        columns = zip(*(own for _, own in parts), strict=True)
        return Rows(first, len(item)), [xp.stack(list(map(basic.strong, column))) for column in columns]
    return group, tensors


def parts_of(item_type: Group | Rows | Choice) -> Sequence[ItemType]:
    return item_type.children if isinstance(item_type, Group) else [item_type.child] if item_type.child else []


def without_choices(item_type: ItemType, tensors: Sequence[Tensor]) -> Split | None:
    """The numeric part of stacked items, with a check that none is `None` or a label, which NumPy could not read."""
    if not isinstance(item_type, Choice):
        return item_type, list(tensors)
    shown = " or ".join(map(repr, item_type.constants)).replace("{", "{{").replace("}", "}}")
    basic.require(tensors[0] == 0, f"the list holds {shown}, where an array or a number is needed", error="TypeError")
    return (item_type.child, list(tensors[1:])) if item_type.child else None


def memory_of(item: Any) -> list[Storage]:
    """Whatever could later change `item`, as often as it occurs there."""
    if isinstance(item, Maybe):
        return memory_of(item.value)
    if isinstance(item, Traced | np.ndarray):
        return list(filter(None, [to_traced(item).storage]))
    if is_growing(item):
        return [node_of(item), *[item[0].node] * is_mutable(item[0].item_type)]
    contents = None if is_constant(item) else contents_of(item)
    if contents is None:
        return []
    current().outer.expose(item, depth=1)
    own = [] if isinstance(item, tuple) else [node_of(item)]
    return own + [storage for inner in contents[1] for storage in memory_of(inner)]
