"""Reading, writing and deleting items."""

from __future__ import annotations

import enum
import functools
import itertools
import operator
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.ir import Value
from pirx.ir.types import INDEX
from pirx.ops import basic
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.tensor import Size, Tensor
from pirx.tracing.core.containers import COLLECTIONS, CONTAINERS, MISSING, VIEWS, built_in_base, root_of
from pirx.tracing.core.markers import Maybe, StandIn, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current, make_dynamic, new
from pirx.tracing.environment import writes
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.scopes import fills_cache
from pirx.tracing.environment.sources import is_literal
from pirx.tracing.flow import operators
from pirx.tracing.flow.attributes import get_attribute
from pirx.tracing.flow.exceptions import raising
from pirx.tracing.flow.folding import are_plain, fold, require_plain_key, run_builtin, run_natively
from pirx.tracing.flow.iteration import iterate
from pirx.tracing.flow.methods import user_method
from pirx.tracing.flow.protocols import read_first, read_whole, require_defined, write_whole
from pirx.tracing.values import arrays, lists, prelude, subscripts, tables, writeback
from pirx.tracing.values.alternatives import is_among_labels, on_each, on_each_label
from pirx.tracing.values.flat import FlatIterator
from pirx.tracing.values.items import Leaf, is_rounded_by_floats, memory_of
from pirx.tracing.values.iterators import TracedRange
from pirx.tracing.values.lifting import (
    holds_traced,
    is_numeric,
    is_real_target,
    is_traced,
    load,
    present,
    to_tensors,
    to_traced,
)
from pirx.tracing.values.list_state import state_of, type_of_items
from pirx.tracing.values.time_values import as_times, is_real_time
from pirx.tracing.values.traced import PYTHON_TYPES, Traced, number

_INDEX_TRICKS = {id(getattr(np, name)): name for name in ("r_", "c_", "mgrid", "ogrid")}
_MAX_TRIED_KEYS, _MAX_TAIL = 32, 6


def _pick(items: Any, index: Any) -> Any:
    """An item of a real list or tuple, at a traced position."""
    if not items:
        raise raising(IndexError(f"{type(items).__name__} index out of range"))
    if all(is_numeric(item) and not isinstance(item, Traced | np.ndarray) for item in items):
        leaf = type_of_items(list(items))
        if isinstance(leaf, Leaf) and (leaf.dtype.kind in "biu" or not any(map(is_rounded_by_floats, items))):
            return _pick_number(items, leaf, number(_position(index)))
    if current().rolled and _follows_counters(_position(index)):
        raise refusal("a list of arrays or objects is indexed by a traced value")  # better to unroll the loop
    return lists.item_at(items, _position(index))


def _pick_number(items: Any, leaf: Leaf, position: Any) -> Traced:
    """A table may mix classes, as `[1, 2.5]` does. A table of flags then says which one the item has."""

    def picked(table: list[Any], dtype: Any) -> Tensor:
        return to_traced(subscripts.get_item(np.array(table, dtype), position)).held()

    result = Traced(Tensor(picked(items, leaf.dtype).content, leaf.is_weak))
    with current().keeping_books():
        result.python_kinds = {
            kind: picked([type(item) is PYTHON_TYPES[kind.kind] for item in items], bool) for kind in leaf.python_kinds
        }
    return result


def _follows_counters(index: Size) -> bool:
    """Whether `index` comes from the counters of loops alone, so that unrolling them would make it known."""
    pending, seen = [index.content if isinstance(index, Tensor) else None], set()
    while pending:
        if isinstance(value := pending.pop(), Value) and value not in seen:
            if value.op is None and (value.type != INDEX or value.block is current().root.scope.block):
                return False
            seen.add(value)
            pending += value.op.operands if value.op else ()
    return True


def _position(index: Any) -> Size:
    require_defined(operator.index, index)
    return basic.as_size(to_tensors(index))


def _look_up(table: dict[Any, Any], key: Any) -> Any:
    """An item of a real dict, at a traced key."""
    if is_among_labels(key):
        return on_each_label(functools.partial(_look_up, table), key)
    if isinstance(table, defaultdict) or any(map(memory_of, table.values())):  # it may be written to
        make_dynamic(table)
    if hasattr(table, "__missing__") and type(table) is not Counter:
        current().outer.prefer_copy(table)
        raise refusal(f"this {type(table).__name__} is indexed by a traced value", "Use `.get(key, default)`.")
    if holds_traced(key):
        return call(prelude.tables.looked_up, table, key, *[0] * isinstance(table, Counter))
    if key not in table and type(table) is not Counter:
        raise raising(KeyError(key))
    return load(table[key])


def _on_each_key(function: Callable[[Any], Any], key: Any) -> Any:
    """A bound of a slice may be None on some paths, as in `x[:-pad or None]`."""
    parts = key if isinstance(key, tuple) else (key,)

    def with_bounds(*bounds: Any) -> Any:
        remaining = iter(bounds)
        rebuilt = [slice(*itertools.islice(remaining, 3)) if isinstance(part, slice) else part for part in parts]
        return function(tuple(rebuilt) if isinstance(key, tuple) else rebuilt[0])

    return on_each(with_bounds, *_bounds(key))


def _bounds(key: Any) -> list[Any]:
    parts = key if isinstance(key, tuple) else (key,)
    return [bound for part in parts if isinstance(part, slice) for bound in (part.start, part.stop, part.step)]


def _has_optional_bound(key: Any) -> bool:
    return any(isinstance(bound, Maybe) for bound in _bounds(key))


def _require_readable(container: Any, key: Any) -> None:
    if isinstance(container, Traced) and not container.held().ndim:
        require_defined(read_first if type(key) in (int, slice) else read_whole, container)


def get_item(container: Any, key: Any) -> Any:
    if type(key) is int and type(container) in (list, tuple) and not is_growing(container):
        return stored_item(present(container), key)
    if is_among_labels(container):
        return on_each_label(lambda label: get_item(label, key), container)
    container = present(container)
    if _has_optional_bound(key):
        return _on_each_key(functools.partial(get_item, container), key)
    if container is np.s_ or container is np.index_exp:
        return container[key]
    if is_among_labels(key) and not isinstance(container, dict | StandIn):
        return on_each_label(functools.partial(get_item, container), key)
    if isinstance(container, FlatIterator):
        container = container.elements(key)
    if isinstance(container, TracedRange) or (isinstance(container, range) and holds_traced(key)):
        container = call(list, container)
    current().outer.expose(key)
    if not isinstance(container, dict) and user_method(key, "__index__") and not user_method(container, "__getitem__"):
        key = call(operator.index, key)
    if is_real_time(container) and holds_traced(key):
        container = as_times(container)
    _require_readable(container, key)
    if isinstance(container, Traced | Value) or (isinstance(container, np.ndarray) and holds_traced(container, key)):
        return subscripts.get_item(to_traced(container) if is_traced(container) else container, key)
    if method := user_method(container, "__getitem__"):
        return call(method, container, key)
    return stored_item(container, key)


def is_precise(container: Any, key: Any) -> bool:
    """Whether one item of an outer container can be guarded alone."""
    if not environment().is_live(container):
        return False
    if isinstance(container, dict):
        return is_literal(key) or isinstance(key, enum.Enum | type)
    return type(container) in (list, tuple) and type(key) is int


def _is_short_tail(container: Any, key: Any) -> bool:
    is_tail = type(key) is slice and type(key.start) is int and key.stop is key.step is None
    return is_tail and -_MAX_TAIL <= key.start < 0 and type(container) is list and environment().is_live(container)


def stored_item(container: Any, key: Any) -> Any:
    """`container[key]`, by the built-in method of its class."""
    if is_precise(container, key):
        if (item := environment().item(container, key)) is not MISSING:
            return item
    elif type(key) is int and type(container) in (list, tuple) and not is_growing(container):
        return load(container[key])
    elif _is_short_tail(container, key) and (tail := environment().last_items(container, -key.start)) is not None:
        return new(tail)
    else:
        current().outer.expose(container, depth=1)
        require_plain_key(key)
    if isinstance(container, dict) and holds_traced(key):
        return _look_up(container, key)
    if isinstance(container, deque) and holds_traced(key):
        make_dynamic(container)
    if isinstance(container, list | tuple) and (is_growing(container) or holds_traced(key)):
        if isinstance(key, slice):
            if isinstance(container, tuple):
                raise refusal("a tuple is sliced at a traced position", "Make it a list or an array.")
            return call(prelude.lists.sliced, container, key)
        if is_growing(container):
            return lists.item_at(container, _position(key))
        return _pick(container, key)
    if id(container) in _INDEX_TRICKS and are_plain(key):
        return run_natively(operator.getitem, (container, key), {})
    if id(container) in _INDEX_TRICKS:
        name = _INDEX_TRICKS[id(container)]
        return arrays.call_composite(name, FUNCTIONS[f"numpy.{name}"], (key,), {})
    if isinstance(container, type):  # as in `list[int]`
        return container[key]  # type: ignore[index]
    if not isinstance(container, (*COLLECTIONS, *VIEWS, np.ndarray)):
        if holds_traced(key) and not isinstance(container, str):
            raise refusal(f"a {type(container).__name__} is indexed by a traced value")
        return fold(operator.getitem, (container, key), {})
    if isinstance(container, dict) and not dict.__contains__(container, key):
        if method := user_method(container, "__missing__"):
            return call(method, container, key)
        if isinstance(container, defaultdict) and (factory := get_attribute(container, "default_factory")):
            set_item(new(call(factory)), container, key)
    item = built_in_base(container).__getitem__(container, key)
    if isinstance(item, np.ndarray) and isinstance(container, np.ndarray):
        if root_of(item) is not root_of(container):
            new(root_of(item))
        return new(item)
    return new(item) if isinstance(key, slice) else load(item)


def store_item(container: Any, key: Any, value: Any = MISSING) -> None:
    """By the built-in method of its class. With no `value`, the item is deleted."""
    name, given = ("__delitem__", []) if value is MISSING else ("__setitem__", [value])
    if not isinstance(container, CONTAINERS):
        fold(getattr(operator, name), (container, key, *given), {})
        return
    if isinstance(container, deque) and holds_traced(key):
        make_dynamic(container)
    require_plain_key(key)
    current().outer.expose(key)
    tables.require_static_key(container, key)
    if given and isinstance(container, dict) and fills_cache(container, key, value):
        return
    is_constant_key = is_literal(key) if isinstance(container, dict) else type(key) is int
    if given and container in current().outer and type(container) in (list, dict) and is_constant_key:
        writes.write(container, key, value, is_attribute=False)
    else:
        given = [list(iterate(value))] if given and isinstance(key, slice) else given
        with writeback.changing(container):
            cls = Counter if isinstance(container, Counter) else built_in_base(container)  # it lets a key be missing
            getattr(cls, name)(container, key, *given)


def set_item(value: Any, container: Any, key: Any) -> None:
    container = present(container)
    if _has_optional_bound(key):
        _on_each_key(functools.partial(set_item, value, container), key)
        return
    if isinstance(container, dict) and is_among_labels(key):
        on_each_label(functools.partial(set_item, value, container), key)
    elif isinstance(container, FlatIterator):
        container.assign(key, value)
    elif isinstance(container, Traced | np.ndarray):
        current().outer.expose((key, value))
        if isinstance(container, Traced) and container.form != "array":
            require_defined(write_whole, container)
        if isinstance(container, Traced) or holds_traced(key, value) or not is_real_target(container):
            subscripts.set_item(container, key, value)
        else:
            current().writes += 1
            run_builtin(operator.setitem, container, key, value)
    elif method := user_method(container, "__setitem__"):
        call(method, container, key, value)
    elif not isinstance(container, list) or not (is_growing(container) or holds_traced(key) or _is_long(key, value)):
        store_item(container, key, value)
    elif isinstance(key, slice):
        call(prelude.lists.splice, container, key, value)
    else:
        current().outer.expose(container, depth=1)
        if not container:
            raise raising(IndexError("list assignment index out of range"))
        lists.change(container, state_of(container).holding(value, _position(key)))


def _is_long(key: Any, value: Any) -> bool:
    """Whether a slice is given a number of items that depends on the inputs."""
    return isinstance(key, slice) and (is_growing(value) or is_traced(value))


def delete_item(container: Any, key: Any) -> None:
    container = present(container)
    if method := user_method(container, "__delitem__"):
        call(method, container, key)
    elif isinstance(container, list) and (is_growing(container) or holds_traced(key)):
        call(prelude.lists.cut, container, key) if isinstance(key, slice) else call(container.pop, key)
    else:
        store_item(container, key)


def update_item(container: Any, key: Any, kind: str) -> Callable[[Any], None]:
    container = present(container)
    if _has_optional_bound(key):
        return lambda operand: _on_each_key(lambda chosen: update_item(container, chosen, kind)(operand), key)
    if type(container) in (list, dict) and not is_growing(container) and not holds_traced(key):
        return operators.updater(kind, lambda: get_item(container, key), lambda value: set_item(value, container, key))
    is_small = type(container) is dict and 0 < len(container) <= _MAX_TRIED_KEYS
    if is_small and holds_traced(key) and not is_among_labels(key) and not any(map(memory_of, container.values())):
        count = get_item(container, key)  # so the key is there, and the dict stays Python's own
        return lambda operand: call(prelude.tables.replace_at, container, key, operators.binary(kind, count, operand))
    if not isinstance(container, Traced | np.ndarray) or (isinstance(container, Traced) and container.form == "scalar"):
        old = get_item(container, key)

        def finish(operand: Any) -> None:
            updated = operators.in_place(kind, old, operand)
            is_tracers = type(container) is list or isinstance(container, StandIn)
            if not (is_tracers and updated is old and writeback.is_tracked(old)):
                set_item(updated, container, key)

        return finish
    if isinstance(container, Traced) or holds_traced(key) or not is_real_target(container):
        return subscripts.update_item(to_traced(container), key, operators.array_function(kind))
    real = get_item(container, key)
    return lambda operand: set_item(operators.in_place(kind, real, operand), container, key)
