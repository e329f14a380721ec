"""Reading and writing variables, attributes and items."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextlib import nullcontext
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from pirx.ir import Value
from pirx.ir.location import source_location
from pirx.ops import basic
from pirx.ops.dispatch import FUNCTIONS, PROPERTIES
from pirx.ops.tensor import Size, Tensor
from pirx.tracing import arrays, lists, loans, operators, prelude, tables
from pirx.tracing.alternatives import is_among_labels, on_each, on_each_label
from pirx.tracing.calls import call, change, run_natively, user_method
from pirx.tracing.convert.syntax import RESULT
from pirx.tracing.exceptions import raising
from pirx.tracing.flat import FlatIterator
from pirx.tracing.items import Leaf
from pirx.tracing.iteration import Comprehension, StepIterator, TracedRange, iterate
from pirx.tracing.lifting import holds_traced, is_numeric, is_traced, lift, present, to_tensors
from pirx.tracing.locations import is_user_file
from pirx.tracing.loops import collect
from pirx.tracing.markers import UNBOUND, UNUSED, Marker, Maybe, StandIn
from pirx.tracing.outer import root_of
from pirx.tracing.refusals import refusal
from pirx.tracing.slots import about_to_change, variables_of
from pirx.tracing.state import current
from pirx.tracing.storage import refuse_outer_write
from pirx.tracing.traced import Traced, number

_INDEX_TRICKS = {id(getattr(np, name)): name for name in ("r_", "c_", "mgrid", "ogrid")}
_MAX_TRIED_KEYS = 32
_METADATA = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes")


def load(value: Any) -> Any:
    """`value`, unless it cannot be read on this path."""
    if isinstance(value, Marker):
        if isinstance(value, Maybe) and value.otherwise is UNBOUND:
            basic.require(value.is_set, f"{value.name} is read before it is set", error="UnboundLocalError")
            return load(value.value)
        if value is UNUSED:
            value.refuse()
    return value if isinstance(value, Maybe) else present(value)


def new(made: Any) -> Any:
    """Note that `made` was made just now."""
    current().record_birth(made)
    return made


def defined(function: Any) -> Any:
    trace = current()
    if trace.region.depth:
        trace.defined[id(function)] = function, trace.region
    return function


def named(name: str, value: Any) -> Any:
    """`value`, as it is assigned to the variable `name`."""
    frame = sys._getframe(1)
    current().assigned_at[name, id(value)] = source_location(frame.f_code.co_filename, frame.f_lineno)
    if isinstance(value, Traced) and name[0] != "." and is_user_file(frame.f_code.co_filename):
        value.take_name(name)
    elif isinstance(value, Comprehension | StepIterator) and name != RESULT:
        value.is_named = True
    return value


def own(cells: Callable[[], Any]) -> None:
    """These variables of the running function may be written from a nested one."""
    trace = current()
    for variable in variables_of(cells).values():
        trace.births[id(variable.cell)] = variable.cell, trace.region


def will_write(cells: Callable[[], Any]) -> None:
    trace = current()
    for name, variable in variables_of(cells).items():
        if id(variable.cell) not in trace.births:
            raise refuse_outer_write(name)
        trace.writes += 1
        trace.touch(variable)


def assign(cells: Callable[[], Any], value: Any) -> Any:
    """`name := value`."""
    will_write(cells)
    (variable,) = variables_of(cells).values()
    variable.set(value)
    return value


def _fills_cache(old: Any, value: Any) -> bool:
    """Whether a write to an outer object only fills an empty cache. The function is then traced once more."""
    trace = current()
    if old is not None or trace.region.depth or not trace.plan or not trace.plan.may_fill_caches:
        return False
    if holds_traced(value, into_objects=True):
        return False
    trace.filled_cache = True
    return True


def set_global(value: Any, scope: FunctionType, name: str) -> None:
    if not _fills_cache(scope.__globals__.get(name), value):
        raise refuse_outer_write(name)
    scope.__globals__[name] = value


def _property(owner: Any, name: str, accessor: str) -> Any:
    found = inspect.getattr_static(type(owner), name, None)
    return getattr(found, accessor) if isinstance(found, property) else None


def _hooked_attribute(owner: Any, name: str) -> Callable[[], Any] | None:
    """How to read it, if that runs the user's code."""
    if hook := user_method(owner, "__getattribute__"):
        return lambda: call(hook, owner, name)
    found = inspect.getattr_static(owner, name, UNBOUND)
    if found is UNBOUND and (hook := user_method(owner, "__getattr__")):
        return lambda: call(hook, owner, name)
    if (hook := user_method(found, "__get__")) and found is not getattr(owner, "__dict__", {}).get(name):
        return lambda: call(hook, found, owner, type(owner))
    return None


def get_attribute(owner: Any, name: str) -> Any:
    if is_among_labels(owner):
        return on_each_label(lambda label: get_attribute(label, name), owner)
    if name == "__class__" and isinstance(owner, Traced | Marker):
        return call(type, owner)
    owner = present(owner)
    if isinstance(owner, FlatIterator) and name != "copy":
        owner.refuse()
    if isinstance(owner, StandIn) and name.startswith("__"):
        return functools.partial(user_method(owner, name) or owner.refuse(), owner)
    if isinstance(owner, ModuleType | type):
        value = getattr(owner, name)
        if watch := current().watch:
            watch.attribute(owner, name)
        current().outer.add(value, f"{owner.__name__}.{name}")
        return value
    if isinstance(owner, np.ndarray):
        if name in _METADATA or not (is_traced(owner) and (name in PROPERTIES or name == "flat")):
            return getattr(lift(owner) if name == "flat" else owner, name)
        owner = lift(owner)
    elif not isinstance(owner, Traced):
        getter = _property(owner, name, "fget")
        if isinstance(getter, FunctionType):
            return call(getter, owner)
        if hooked := _hooked_attribute(owner, name):
            return hooked()
        cached = inspect.getattr_static(owner, name, None)
        if isinstance(cached, functools.cached_property):
            value = call(cached.func, owner)
            if owner not in current().outer:
                about_to_change(owner)
                vars(owner)[name] = value
            return value
        if name not in getattr(owner, "__dict__", (name,)) and name in dir(type(owner)):
            current().outer.add(inspect.getattr_static(type(owner), name), f"{type(owner).__name__}.{name}")
    if name == "__dict__" and owner in current().outer:
        current().outer.add(vars(owner), current().outer.path(owner) or "self")
    if (watch := current().watch) and owner in current().outer and not isinstance(owner, np.ndarray):
        watch.attribute(owner, name)
    return load(getattr(owner, name))


def set_attribute(value: Any, owner: Any, name: str, store: Callable[[Any, str, Any], None] = setattr) -> None:
    owner = present(owner)
    if store is setattr and (hook := user_method(owner, "__setattr__")):
        call(hook, owner, name, value)
        return
    if isinstance(owner, Traced | np.ndarray) and name != "stop_gradient":
        raise refusal(f"an array's `.{name}` is assigned", "Make a new array, with `reshape` or `astype`.")
    if setter := _property(owner, name, "fset"):
        call(setter, owner, value)
        return
    descriptor = inspect.getattr_static(type(owner), name, None)
    if hook := user_method(descriptor, "__set__"):
        call(hook, descriptor, owner, value)
        return
    is_outer = owner in current().outer or isinstance(owner, ModuleType | type)
    if is_outer and not _fills_cache(getattr(owner, name, None), value):
        raise refuse_outer_write(f"{current().outer.path(owner) or getattr(owner, '__name__', 'self')}.{name}")
    with nullcontext() if is_outer or isinstance(owner, Traced) else loans.changing(owner):
        store(owner, name, value)


def delete_attribute(owner: Any, name: str) -> None:
    about_to_change(present(owner))
    delattr(present(owner), name)


def _updater(kind: str, read: Callable[[], Any], store: Callable[[Any], None]) -> Callable[[Any], None]:
    """The rest of an augmented assignment. An array that is updated in place leaves its container as it is."""
    old = read()

    def finish(operand: Any) -> None:
        updated = operators.in_place(kind, old, operand)
        if not isinstance(updated, Traced | np.ndarray | list) or updated is not old or read() is not old:
            store(updated)

    return finish


def update_attribute(owner: Any, name: str, kind: str) -> Callable[[Any], None]:
    if _property(present(owner), name, "fget"):
        old = get_attribute(owner, name)
        return lambda operand: set_attribute(operators.in_place(kind, old, operand), owner, name)
    return _updater(kind, lambda: get_attribute(owner, name), lambda value: set_attribute(value, owner, name))


def _pick(items: Any, index: Any) -> Any:
    """An item of a real list or tuple, at a traced position."""
    if not items:
        raise raising(IndexError(f"{type(items).__name__} index out of range"))
    if all(is_numeric(item) and not isinstance(item, Traced | np.ndarray) for item in items):
        leaf = lists.type_of_items(list(items))
        if isinstance(leaf, Leaf):  # a table of numbers
            picked = arrays.get_item(np.array(items, leaf.dtype), number(_position(index))).held()
            result = Traced(Tensor(picked.content, leaf.is_weak))
            result.narrowest = leaf.narrowest
            return result
    if current().rolled:
        raise refusal("a list of arrays or objects is indexed by a traced value")  # better to unroll the loop
    return lists.item_at(items, _position(index))


def _position(index: Any) -> Size:
    return basic.as_size(to_tensors(index))


def _look_up(table: dict[Any, Any], key: Any) -> Any:
    """An item of a real dict, at a traced key."""
    if is_among_labels(key):
        return on_each_label(functools.partial(_look_up, table), key)
    if isinstance(table, defaultdict) or any(map(loans.memory_of, table.values())):  # it may be written to
        tables.make_dynamic(table)
    if hasattr(table, "__missing__") and type(table) is not Counter:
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


def get_item(container: Any, key: Any) -> Any:
    if is_among_labels(container):
        return on_each_label(lambda label: get_item(label, key), container)
    container = present(container)
    if _has_optional_bound(key):
        return _on_each_key(functools.partial(get_item, container), key)
    if container is np.s_:
        return key
    if is_among_labels(key) and not isinstance(container, dict | StandIn):
        return on_each_label(functools.partial(get_item, container), key)
    if isinstance(container, FlatIterator):
        container = container.elements(key)
    if isinstance(container, TracedRange) or (isinstance(container, range) and holds_traced(key)):
        container = collect(container)
    if isinstance(container, Traced | Value) or (isinstance(container, np.ndarray) and holds_traced(container, key)):
        return arrays.get_item(lift(container) if is_traced(container) else container, key)
    if method := user_method(container, "__getitem__"):
        return call(method, container, key)
    if isinstance(container, dict) and holds_traced(key):
        return _look_up(container, key)
    if isinstance(container, deque) and holds_traced(key):
        tables.make_dynamic(container)
    if isinstance(container, list | tuple) and (lists.is_growing(container) or holds_traced(key)):
        if isinstance(key, slice):
            if isinstance(container, tuple):
                raise refusal("a tuple is sliced at a traced position", "Make it a list or an array.")
            return call(prelude.lists.sliced, container, key)
        if lists.is_growing(container):
            return lists.item_at(container, _position(key))
        return _pick(container, key)
    if id(container) in _INDEX_TRICKS and holds_traced(key):
        name = _INDEX_TRICKS[id(container)]
        return arrays.call_composite(name, FUNCTIONS[f"numpy.{name}"], (key,), {})
    if not isinstance(container, dict | list | tuple | str | np.ndarray) and holds_traced(key):
        raise refusal(f"a {type(container).__name__} is indexed by a traced value")
    if isinstance(container, defaultdict) and key not in container:
        set_item(new(call(container.default_factory)), container, key)
    if isinstance(container, dict) and key not in container and (method := user_method(container, "__missing__")):
        return call(method, container, key)
    item = run_natively(operator.getitem, (container, key), {}) if id(container) in _INDEX_TRICKS else container[key]
    if isinstance(item, np.ndarray) and isinstance(container, np.ndarray):
        if root_of(item) is not root_of(container):
            new(root_of(item))
        return new(item)
    return new(item) if isinstance(key, slice) else load(item)


def _store_item(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, deque) and holds_traced(key):
        tables.make_dynamic(container)
    tables.require_static_key(container, key)
    is_cache = isinstance(container, dict) and container in current().outer and _fills_cache(container.get(key), value)
    value = list(iterate(value)) if isinstance(key, slice) else value
    with nullcontext() if is_cache else loans.changing(container):
        change(container, "__setitem__", key, value)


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
        if isinstance(container, Traced) or holds_traced(key, value) or not operators.is_real_target(container):
            arrays.set_item(container, key, value)
        else:
            current().writes += 1
            container[key] = value
    elif method := user_method(container, "__setitem__"):
        call(method, container, key, value)
    elif not isinstance(container, list) or not (
        lists.is_growing(container) or holds_traced(key) or _is_long(key, value)
    ):
        _store_item(container, key, value)
    elif isinstance(key, slice):
        call(prelude.lists.splice, container, key, value)
    elif not container:
        raise raising(IndexError("list assignment index out of range"))
    else:
        lists.change(container, lists.state_of(container).holding(value, _position(key)))


def _is_long(key: Any, value: Any) -> bool:
    """Whether a slice is given a number of items that depends on the inputs."""
    return isinstance(key, slice) and (lists.is_growing(value) or is_traced(value))


def delete_item(container: Any, key: Any) -> None:
    container = present(container)
    if method := user_method(container, "__delitem__"):
        call(method, container, key)
    elif isinstance(container, list) and (lists.is_growing(container) or holds_traced(key)):
        call(prelude.lists.cut, container, key) if isinstance(key, slice) else call(container.pop, key)
    else:
        tables.require_static_key(container, key)
        with loans.changing(container):
            change(container, "__delitem__", key)


def update_item(container: Any, key: Any, kind: str) -> Callable[[Any], None]:
    container = present(container)
    if _has_optional_bound(key):
        return lambda operand: _on_each_key(lambda chosen: update_item(container, chosen, kind)(operand), key)
    if type(container) in (list, dict) and not lists.is_growing(container) and not holds_traced(key):
        return _updater(kind, lambda: get_item(container, key), lambda value: set_item(value, container, key))
    is_small = type(container) is dict and 0 < len(container) <= _MAX_TRIED_KEYS
    if (
        is_small
        and holds_traced(key)
        and not is_among_labels(key)
        and not any(map(loans.memory_of, container.values()))
    ):
        count = get_item(container, key)  # so the key is there, and the dict stays Python's own
        return lambda operand: call(prelude.tables.replace_at, container, key, operators.binary(kind, count, operand))
    if not isinstance(container, Traced | np.ndarray):
        old = get_item(container, key)

        def finish(operand: Any) -> None:
            updated = operators.in_place(kind, old, operand)
            is_tracers = type(container) is list or isinstance(container, StandIn)
            if not (is_tracers and updated is old and loans.is_lent(old)):
                set_item(updated, container, key)

        return finish
    if isinstance(container, Traced) or holds_traced(key) or not operators.is_real_target(container):
        return arrays.update_item(lift(container), key, operators.array_function(kind))
    real = get_item(container, key)
    return lambda operand: set_item(operators.in_place(kind, real, operand), container, key)
