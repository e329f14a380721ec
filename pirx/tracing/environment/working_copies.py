"""An outer container that the function changes freely: it works on a copy, whose content `jit` stores after the run.

That costs the container's size on each call, so it is the second choice, after the single writes of `writes.py`.
It also serves a list that is only read, as a whole, and whose numbers change between calls.
Numbers, and tuples of them, are inputs of any length. Other items keep their identity; their count selects a trace.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from types import CellType
from typing import Any, NamedTuple, Protocol

from pirx.tracing.core.markers import StandIn, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment.inputs import Inputs, can_be_input
from pirx.tracing.environment.sources import TYPE, Source, as_columns, entries, is_literal, joined, rows_of, same_items
from pirx.tracing.environment.state import Change
from pirx.tracing.values import prelude, tables
from pirx.tracing.values.items import ItemType, Leaf, parts_of
from pirx.tracing.values.lifting import spoilt_by
from pirx.tracing.values.list_state import ListState, state_of
from pirx.tracing.values.slots import Variable

CLASSES = (list, deque, set, dict, defaultdict, Counter, OrderedDict)
_MOST_NUMBERS, _MOST_OTHERS, _FEW = 4096, 256, 16
_POSITIONS = "range(len({0}))"


class Reader(Protocol):
    inputs: Inputs

    def read(self, source: Source, value: Any, path: str, as_input: bool = True) -> Any: ...
    def guard(self, source: Source, fails: str, expected: Any, name: str) -> None: ...
    def has_varied(self, source: Source) -> bool: ...


class WorkingCopy(NamedTuple):
    copy: Any
    source: Source
    path: str
    first_parts: list[Any]

    def is_changed(self) -> bool:
        return spoilt_by(self.copy) is not None or not same_items(_parts(self.copy), self.first_parts)

    def change(self) -> Change:
        """Call this once the function has returned."""
        rows = tables.rows_in(self.copy)
        if is_growing(rows) and _is_mixed(state_of(rows).item_type):
            raise refusal(f"`{self.path}` would hold numbers of several classes", "Give them one, as `float(x)` does.")
        return Change(self.source, None, _refill, Variable(self.path, CellType(rows)))


def _parts(copy: Any) -> list[Any]:
    """What any change to `copy` replaces or moves. A stand-in's content is in lists of its own."""
    parts = entries(copy)
    inner = (part for part in parts if type(part) is list) if isinstance(copy, StandIn) else ()
    return [*parts, *(item for part in inner for item in (*part, spoilt_by(part)))]


def _is_mixed(item_type: ItemType) -> bool:
    return bool(item_type.python_kinds) if isinstance(item_type, Leaf) else any(map(_is_mixed, parts_of(item_type)))


def _refill(owner: Any, _: None, rows: list[Any]) -> None:
    if isinstance(owner, set):  # what stays keeps its place
        owner -= owner.difference(rows)
        owner.update(rows)
    else:
        owner.clear()
        owner.update(dict(rows)) if isinstance(owner, dict) else owner.extend(rows)


def _classes_of(row: Any) -> Any:
    """The class of a number, or a tuple of such. None for anything else."""
    if type(row) is tuple:
        return classes if None not in (classes := tuple(map(_classes_of, row))) and classes else None
    return type(row) if can_be_input(row) and not hasattr(row, "__len__") else None


def holds_numbers(container: Any) -> bool:
    """Whether it has numbers alone, in a way that a copy takes."""
    classes = set(map(_classes_of, container))
    return None not in classes and len(container) <= (_MOST_NUMBERS if len(classes) == 1 else _MOST_OTHERS)


def _of_any_length(outer: Reader, container: Any, source: Source, path: str) -> list[Any] | None:
    """Its rows as a traced list, if they are all numbers, or tuples of them, of the same classes."""
    first = next(iter(rows_of(container)), None)
    if not (classes := _classes_of(first)) or not (columns := as_columns(rows_of(container), classes)):
        return None
    if outer.inputs.is_given_up(key := outer.inputs.key_for(path)):
        return None
    outer.inputs.optional.add(key)
    whole = source.then("as_columns(rows_of({0}), {1})", classes)
    inputs = (outer.inputs.add(column, whole.item(at), path, key, True, True) for at, column in enumerate(columns))
    vectors = [outer.inputs.traced_for(value, column).held() for value, column in zip(inputs, columns, strict=True)]
    return [ListState.of_vectors(vectors, first)]


def _of_this_length(outer: Reader, container: Any, source: Source, path: str) -> list[Any]:
    is_mapping = isinstance(container, dict)
    keys = tuple(container) if is_mapping else range(len(container))
    outer.read(source.then("tuple({0})" if is_mapping else _POSITIONS), keys, path, as_input=False)
    if len(keys) > _MOST_OTHERS or not is_literal(keys) or (isinstance(container, set) and container):
        raise refusal(
            f"`{path}` is changed in a way that takes a copy of it, and its items do not allow that",
            f"Up to {_MOST_NUMBERS:,} numbers of one class do, or tuples of them, or {_MOST_OTHERS} other items.",
        )
    items = [outer.read(source.stored_in(container, key), container[key], joined(path, key)) for key in keys]
    return list(zip(keys, items, strict=True)) if is_mapping else items


def make(outer: Reader, container: Any, source: Source, path: str) -> WorkingCopy:
    trace, cls = current(), type(container)
    outer.guard(source, TYPE, cls, path)
    is_small = outer.read(source.then("len({0}) <= {1}", _MOST_NUMBERS), len(container) <= _MOST_NUMBERS, path, False)
    if cls is defaultdict:
        copy: Any = cls(outer.read(source.attribute("default_factory"), container.default_factory, path))
    else:
        copy = cls((), outer.read(source.attribute("maxlen"), container.maxlen, path, False)) if cls is deque else cls()
    with trace.at_root():  # it is older than any branch or loop that first reads it
        is_steady = cls in (list, deque) and len(container) <= _FEW and not outer.has_varied(source.then(_POSITIONS))
        numbers = _of_any_length(outer, container, source, path) if is_small and not is_steady else None
        rows = numbers or _of_this_length(outer, container, source, path)
        if cls is list:
            return WorkingCopy(rows, source, path, _parts(rows))
        trace.sites[id(copy)] = copy, source
        if numbers or (trace.plan and source in trace.plan.dynamic):
            copy = call(prelude.tables.stand_in_for, copy)
        if isinstance(copy, StandIn):
            call(prelude.tables.set_all if isinstance(container, dict) else prelude.tables.FILLERS[cls], copy, rows)
        else:
            _refill(copy, None, rows)
    return WorkingCopy(copy, source, path, _parts(copy))
