"""What the values of one variable have in common on several paths.

`widen` folds a path's value into a template. A template then splits each such value into the IR values that a region
yields, and builds the joined value from the op's results.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pirx.ir import Dim, ListType, Location, TensorType, Type, Value
from pirx.ir.types import BOOL, PREDICATE, DType, part_dtype
from pirx.ops import basic
from pirx.ops.arithmetic import convert
from pirx.ops.basic import parts_of
from pirx.ops.control import TensorList
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.core.containers import are_made_alike, can_remake, contents_of, is_same, owner_of, remade
from pirx.tracing.core.locations import quoted
from pirx.tracing.core.markers import UNBOUND, UNUSED, Conflict, Maybe, is_growing
from pirx.tracing.core.trace import current
from pirx.tracing.values import mixed
from pirx.tracing.values.alternatives import is_function, is_label, is_lasting_function, without
from pirx.tracing.values.items import ItemType, columns_of, exactly_as, is_rounded_by_floats, merged, thinned, within
from pirx.tracing.values.lifting import is_numeric, spoilt_by, to_traced
from pirx.tracing.values.list_state import MIXED_ITEMS, Apart, ListState, apart_in, state_of, type_of_items
from pirx.tracing.values.slots import node_of
from pirx.tracing.values.storage import INTACT, Storage
from pirx.tracing.values.traced import Form, Traced

Key = tuple[Any, ...]
"""A slot, and the way down from it to one part of its value."""
_Marks = tuple[frozenset[DType], Form | None, bool, bool]
_MAX_DEPTH = 32
_KINDS = "bifc"


class Place(NamedTuple):
    """Where a value is, for messages."""

    name: str
    construct: str
    verb: str
    location: Location
    depth: int = 0

    def inner(self, key: Any) -> Place:
        return self._replace(name=f"{self.name}[{key!r}]", depth=self.depth + 1)

    @property
    def subject(self) -> str:
        if self.name.startswith((".result", ".expression")):
            return self.name.replace(".result", "the result").replace(".expression", "this expression")
        return f"`{self.name}`" if self.name[:1].isidentifier() else "a value"

    def line(self, described: str) -> tuple[int, str]:
        return self.location.line, f"  {quoted(self.location)}    {self.verb} {described}"


@dataclasses.dataclass
class Parts:
    """A value taken apart, or put together."""

    values: dict[Key, Value] = dataclasses.field(default_factory=dict)
    memory: dict[Key, tuple[Storage, bool]] = dataclasses.field(default_factory=dict)
    """For each mutable part: its storage, and whether it is all of that."""


class Template:
    def types(self, key: Key) -> Iterator[tuple[Key, Type]]:
        yield from ()

    def split(self, value: Any, key: Key, parts: Parts) -> None:
        pass

    def build(self, key: Key, parts: Parts) -> Any:
        return UNUSED


NOTHING = Template()


@dataclasses.dataclass(frozen=True, eq=False)
class Same(Template):
    """One object on every path, or a `Conflict`."""

    value: Any

    def build(self, key: Key, parts: Parts) -> Any:
        return self.value


@dataclasses.dataclass(frozen=True)
class Number(Template):
    """An array or a scalar. With no `form`, it is the bare content of a storage."""

    dtype: DType
    rank: int
    is_weak: bool
    kinds: frozenset[DType]
    """As `Traced.python_kinds`. A weak number's own dtype is among them."""
    form: Form | None
    may_be_scalar: bool
    is_contiguous: bool
    dims: tuple[Dim, ...] = dataclasses.field(compare=False)
    origin: tuple[int, str] = dataclasses.field(compare=False)

    def describes(self, traced: Traced, tensor: Tensor) -> bool:
        """Whether `traced`, which holds `tensor`, is strong and adds nothing to this template."""
        is_alike = not (self.is_weak or tensor.weak) and (self.dtype, self.dims) == (tensor.dtype, tensor.dims)
        own = self.kinds, self.form, self.may_be_scalar, self.is_contiguous
        return is_alike and own == _marks(traced)

    def types(self, key: Key) -> Iterator[tuple[Key, Type]]:
        yield key, TensorType(self.dtype, self.dims)
        if self.may_be_scalar:
            yield (*key, "is scalar"), PREDICATE
        yield from (((*key, "is set", dtype.name), PREDICATE) for dtype in self._flagged())

    def _flagged(self) -> list[DType]:
        return sorted(self.kinds - {self.dtype} if self.is_weak else self.kinds, key=str)

    def split(self, value: Any, key: Key, parts: Parts) -> None:
        if self.form is None:
            parts.values[key] = value.value
            return
        traced = to_traced(value)
        traced.require_items()
        tensor = (exactly_as if self.is_weak else convert)(traced.held(), self.dtype)
        if self.may_be_scalar:
            is_scalar = tensor.ndim < self.rank if traced.is_number is None else traced.is_number
            parts.values[(*key, "is scalar")] = as_tensor(is_scalar).value
            tensor = tensor if tensor.ndim else basic.reshape(tensor, [1] * self.rank)
        parts.values[key] = tensor.value
        for dtype in self._flagged():
            parts.values[(*key, "is set", dtype.name)] = as_tensor(mixed.is_python(traced, dtype)).value
        if traced.storage:
            parts.memory[key] = traced.storage, traced.parent is None and self.form == "array"

    def build(self, key: Key, parts: Parts) -> Any:
        tensor = Tensor(parts.values[key], self.is_weak)
        if self.form is None:
            return tensor
        traced = Traced(tensor) if self.form == "scalar" else Traced.array(tensor)
        traced.form, traced.is_contiguous = self.form, self.is_contiguous
        traced.python_kinds = {k: Tensor(parts.values[(*key, "is set", k.name)]) for k in self._flagged()}
        traced.is_number = Tensor(parts.values[(*key, "is scalar")]) if self.may_be_scalar else None
        if traced.storage:
            parts.memory[key] = traced.storage, True
        return traced


def _marks(traced: Traced) -> _Marks:
    kinds = frozenset([*traced.python_kinds, *[traced.dtype] * traced.is_weak])
    return kinds, traced.form, traced.is_number is not None, traced.is_contiguous


@dataclasses.dataclass(frozen=True)
class Optional(Template):
    """A constant on some paths, which the template of the others cannot describe."""

    inner: Template
    label: str
    otherwise: Any = dataclasses.field(compare=False)
    name: str = dataclasses.field(compare=False)

    @classmethod
    def of(cls, inner: Template, otherwise: Any, place: Place) -> Optional:
        return cls(inner, repr(otherwise), otherwise, place.subject)

    def types(self, key: Key) -> Iterator[tuple[Key, Type]]:
        yield (*key, "is set", self.label), PREDICATE
        yield from self.inner.types(key)

    def split(self, value: Any, key: Key, parts: Parts) -> None:
        is_set, rest = without(value, self.otherwise)
        parts.values[(*key, "is set", self.label)] = is_set.value
        split(self.inner, rest, key, parts)

    def build(self, key: Key, parts: Parts) -> Any:
        is_set = Tensor(parts.values[(*key, "is set", self.label)])
        return Maybe(is_set, self.inner.build(key, parts), self.otherwise, self.name)


def _note_container(container: Any, key: Key, parts: Parts) -> None:
    if not isinstance(container, tuple):
        parts.memory[key] = node_of(container), False


@dataclasses.dataclass(frozen=True)
class Record(Template):
    cls: type
    keys: tuple[Any, ...]
    children: tuple[Template, ...]
    like: Any = dataclasses.field(compare=False)

    def types(self, key: Key) -> Iterator[tuple[Key, Type]]:
        for name, child in zip(self.keys, self.children, strict=True):
            yield from child.types((*key, name))

    def split(self, value: Any, key: Key, parts: Parts) -> None:
        items = dict(zip(*contents_of(value) or ((), ()), strict=True))
        for name, child in zip(self.keys, self.children, strict=True):
            split(child, items[name], (*key, name), parts)
        _note_container(value, key, parts)

    def build(self, key: Key, parts: Parts) -> Any:
        items = [child.build((*key, name), parts) for name, child in zip(self.keys, self.children, strict=True)]
        container = current().record_copy(remade(self.like, self.keys, items), self.like)
        _note_container(container, key, parts)
        return container


@dataclasses.dataclass(frozen=True)
class Growing(Template):
    item_type: ItemType | None
    """None until a path has an item."""
    apart: Apart = Apart.ALL

    def types(self, key: Key) -> Iterator[tuple[Key, Type]]:
        for position, column in enumerate(columns_of(self.item_type)):
            yield (*key, "column", position), ListType(column.dtype, len(column.dims))

    def split(self, value: Any, key: Key, parts: Parts) -> None:
        state = state_of(value, self.item_type)
        if not is_growing(value):
            state.node.birth = current().passing  # it is made anew for each pass over a loop
        parts.values |= {(*key, "column", position): items.value for position, items in enumerate(state.columns)}
        parts.memory[(*key, "items")] = state.node, False
        _note_container(value, key, parts)

    def build(self, key: Key, parts: Parts) -> Any:
        assert self.item_type is not None
        columns = tuple(TensorList(parts.values[column]) for column, _ in self.types(key))
        items = [ListState(self.item_type, columns, Storage(INTACT), self.apart)]
        current().record_birth(items)
        parts.memory[(*key, "items")] = items[0].node, False
        _note_container(items, key, parts)
        return items


def split(template: Template, value: Any, key: Key, parts: Parts) -> None:
    if value is not UNUSED:
        template.split(value, key, parts)


def _outlives_region(value: Any, depth: int) -> bool:
    """Whether `value` is still there outside the regions at `depth`."""
    if isinstance(value, Traced):
        return value.birth.depth < depth
    if isinstance(value, tuple):
        return all(_outlives_region(item, depth) for item in value)
    if is_function(value) and (owner := owner_of(value)) is not None:
        return _outlives_region(owner, depth)
    return not isinstance(value, Tensor | Maybe) and current().birth_of(value).depth < depth


def _unusable(value: Any) -> Conflict | None:
    node = None
    if isinstance(value, Traced | np.ndarray) and is_numeric(value):
        node = to_traced(value).storage
    elif is_growing(value):
        node = value[0].node
    return node.content if node and isinstance(node.content, Conflict) else spoilt_by(value)


def _conflict(place: Place, problem: str, way_out: str, *lines: tuple[int, str]) -> Template:
    shown = dict.fromkeys(text for _, text in sorted(lines))
    return Same(Conflict("\n".join([f"{place.subject} {problem} {place.construct}", *shown, way_out])))


def _unlike(value: Any, place: Place) -> Template:
    way_out = "Only numbers, arrays, None, lists of like items, and containers with the same keys may differ by path."
    current().doubt(value)
    if isinstance(value, dict):
        way_out = "A dict keeps its keys across paths: set each one beforehand."
    elif isinstance(value, tuple):
        way_out = "A tuple keeps its length across paths: make it a list."
    elif isinstance(value, list) and not value:
        way_out = "An empty list is not an array: write `np.zeros(0, dtype)`."
    described = (
        "an array or a number" if is_numeric(value) else f"a {getattr(value, 'stands_for', type(value)).__name__}"
    )
    return _conflict(place, "holds different kinds of object", way_out, place.line(described))


def widen(template: Template, value: Any, place: Place, depth: int, opens: bool = False) -> Template:
    """A template that also fits `value`. Call it on all paths until nothing changes: it may forget earlier ones.

    `depth` is that of the regions being joined. With `opens`, `value` is described even if it could be kept as it is.
    """
    if value is UNUSED or (isinstance(template, Same) and isinstance(template.value, Conflict)):
        return template
    if isinstance(value, Conflict):
        return Same(value)
    if type(value) is Traced and type(template) is Number and _unusable(value) is None:
        return _widen_number(template, value, place)
    if isinstance(template, Same) and is_same(template.value, value):
        return template
    if template is NOTHING and not opens and _outlives_region(value, depth):
        return Same(value)
    for constant in _constants(template, value, depth):
        return _widen_optional(template, value, constant, place, depth)
    if (conflict := _unusable(value)) is not None:
        return Same(conflict)
    template = NOTHING if isinstance(template, Same) else template
    if isinstance(value, Tensor) or is_numeric(value):
        return _widen_number(template, value, place)
    return _widen_container(template, value, place, depth)


def _is_nameable(value: Any, depth: int) -> bool:
    return is_label(value) or is_lasting_function(value, depth)


def _constants(template: Template, value: Any, depth: int) -> list[Any]:
    """The constants that need a flag each. `UNBOUND` comes first, so that a read of the variable checks it first."""
    found = [side.otherwise for side in (template, value) if isinstance(side, Optional | Maybe)]
    plain = [value, template.value] if isinstance(template, Same) else [value]
    found += [side for side in plain if side is None or side is UNBOUND]
    found += [value] * (
        isinstance(template, Same) and _is_nameable(value, depth) and _is_nameable(template.value, depth)
    )
    return sorted(found, key=lambda constant: constant is not UNBOUND)


def _widen_optional(template: Template, value: Any, constant: Any, place: Place, depth: int) -> Template:
    if isinstance(template, Optional) and is_same(template.otherwise, constant):
        template = template.inner
    elif isinstance(template, Same) and is_same(template.value, constant):
        template = NOTHING
    return Optional.of(widen(template, without(value, constant)[1], place, depth), constant, place)


def _fits(weak: Tensor, dtype: DType) -> bool:
    """Whether a Python number can take `dtype` and keep its value. A traced int is checked at run time."""
    if "c" in (weak.dtype.kind, dtype.kind):
        return dtype.kind == "c" and all(_fits(part, part_dtype(dtype)) for part in parts_of(weak))
    if weak.array is None:
        return dtype.kind == "f" or weak.dtype == BOOL or (weak.dtype.kind != "f" and dtype.kind != "b")
    with np.errstate(all="ignore"):
        given, kept = weak.array.item(), weak.array.astype(dtype).item()
    if dtype.kind == "f":  # it may be rounded, but not to zero or to an infinity
        return bool((given == 0) == (kept == 0) and np.isinf(given) == np.isinf(kept))
    return bool(given == kept)


def _widen_number(template: Template, value: Any, place: Place) -> Template:
    traced = None if isinstance(value, Tensor) else to_traced(value)
    tensor = traced.held() if traced is not None else value
    if traced is not None and isinstance(template, Number) and template.describes(traced, tensor):
        return template
    described = (
        f"a Python {('bool', 'int', 'float', 'complex')[_KINDS.find(tensor.dtype.kind)]}"
        if tensor.weak
        else str(tensor.type)
    )
    marks: _Marks = (frozenset(), None, False, False) if traced is None else _marks(traced)
    new = Number(tensor.dtype, tensor.ndim, tensor.weak, *marks, tensor.dims, place.line(described))
    if not isinstance(template, Number):
        return new if template is NOTHING else _unlike(value, place)
    old, lines = template, (template.origin, new.origin)
    low, high = sorted((old, new), key=lambda side: side.rank)
    if low.rank != high.rank and (low.rank or low.form != "scalar"):
        return _conflict(place, "changes rank", "A variable keeps one rank. Reshape it, or use another name.", *lines)
    if old.is_weak and new.is_weak:
        lead = max(old, new, key=lambda side: _KINDS.find(side.dtype.kind))
        if lead.dtype.kind in "fc" and is_rounded_by_floats(value):  # as in `best = sys.maxsize`
            return Optional.of(old, value, place)
    else:
        lead = new if old.is_weak else old
        if not (_fits(tensor, lead.dtype) if new.is_weak else new.dtype == lead.dtype):
            if isinstance(value, int | float) and not lead.rank:
                return Optional.of(old, value, place)
            way_out = "A variable keeps one dtype. Start it as the wider one, or convert the other with `.astype`."
            return _conflict(place, "changes dtype", way_out, *lines)
    return dataclasses.replace(
        lead,
        rank=high.rank,
        dims=high.dims,
        kinds=old.kinds | new.kinds,
        form=old.form if old.form == new.form else "either",
        may_be_scalar=old.may_be_scalar or new.may_be_scalar or low.rank != high.rank,
        is_contiguous=old.is_contiguous and new.is_contiguous,
    )


def _widen_container(template: Template, value: Any, place: Place, depth: int) -> Template:
    contents = contents_of(value)
    if contents is None or isinstance(value, set) or not can_remake(value) or place.depth > _MAX_DEPTH:
        return _unlike(value, place)
    keys, items = contents
    current().outer.expose(value, depth=1, attributes=True)
    if template is NOTHING and not is_growing(value):
        template = Record(type(value), keys, (NOTHING,) * len(keys), value)
    if isinstance(template, Record) and are_made_alike(template.like, value) and not is_growing(value):
        is_ordered = isinstance(value, dict)
        if template.keys == keys or (not is_ordered and set(template.keys) == set(keys)):
            held = dict(zip(keys, items, strict=True))
            pairs = zip(template.keys, template.children, strict=True)
            children = tuple(widen(child, held[key], place.inner(key), depth) for key, child in pairs)
            return dataclasses.replace(template, children=children)
    is_list = template is NOTHING or isinstance(template, Growing) or getattr(template, "cls", None) is list
    if type(value) is not list or not is_list:
        current().doubt(getattr(template, "like", None))
        return _unlike(value, place)
    return _widen_list(template if isinstance(template, Growing) else Growing(None), value, place, depth)


def _widen_list(known: Growing, items: list[Any], place: Place, depth: int) -> Template:
    if not items:
        return Growing(known.item_type and thinned(known.item_type), known.apart)
    for item in items:
        if (conflict := item if isinstance(item, Conflict) else _unusable(item)) is not None:
            return Same(conflict)
    own = type_of_items(items)
    wider = merged(known.item_type, own, is_join=True) if known.item_type and own else own
    if wider is None:
        return _conflict(place, "changes length, with items of different kinds,", MIXED_ITEMS, place.line("a list"))
    builder, apart = current().builder, min(known.apart, apart_in(items))
    with builder.inside(next(scope for scope in builder.scope.chain() if scope.depth < depth)):
        return Growing(within(wider, builder.sees_dim), apart)
