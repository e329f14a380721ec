"""The arguments of a call under `jit`. Arrays, numbers and small trees of them are inputs. The rest is outer."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from pirx.ir import Structure
from pirx.ir.structure import LEAF, split
from pirx.ir.types import Array
from pirx.tracing.core.containers import COLLECTIONS, can_remake, contents_of
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment.inputs import can_be_input
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import EQUALS, LENGTH, TYPE, Pinned, Source, as_column
from pirx.tracing.values.lifting import require_plain_array
from pirx.tracing.values.list_state import ListState
from pirx.tracing.values.prelude.records import Records
from pirx.tracing.values.prelude.times import timed
from pirx.tracing.values.time_values import is_real_time

MAX_TREE_ITEMS = 256


def _level(item: Any) -> tuple[Structure, list[Any]] | None:
    """One level of a tree, if a copy made from its `Structure` would be just like it."""
    cls = type(item)
    is_record = dataclasses.is_dataclass(cls) or (isinstance(item, tuple) and hasattr(cls, "_fields"))
    if not (is_record or cls in (tuple, list, dict)) or (isinstance(item, COLLECTIONS) and len(item) > MAX_TREE_ITEMS):
        return None
    if isinstance(item, COLLECTIONS):
        is_whole = can_remake(item) and (cls is not dict or all(type(key) in (str, int) for key in item))
    else:
        is_whole = set((contents_of(item) or [()])[0]) == {field.name for field in dataclasses.fields(item)}
    return split(item) if is_whole else None


def _leaves(item: Any) -> list[Any] | None:
    """None unless `item` is a small tree of inputs, strings and None."""
    pending, leaves = [item], []
    for item in pending:
        if level := _level(item):
            pending += level[1]
        elif can_be_input(item) or is_real_time(item):
            leaves.append(item)
        elif item is not None and type(item) is not str:
            return None
        if len(pending) > MAX_TREE_ITEMS + 1:
            return None
    return leaves


def _copied(item: Any, source: Source, path: str, key: Hashable) -> tuple[Structure, Any]:
    outer = environment()
    if item is None or type(item) is str:
        return Structure("constant", label=item), outer.read(source, item, path)
    if is_real_time(item):
        _, ticks = _copied(item.view(np.int64), outer.ticks_at(source, item, path), path, key)
        return LEAF, outer.stands_for(call(timed, ticks, item.dtype), item, source)
    level = _level(item)
    if level is None:
        traced = outer.inputs.traced_for(
            outer.inputs.add(item, source, path, key, any_sizes=True, is_hidden=False), item
        )
        if isinstance(item, np.ndarray):
            outer.passed.setdefault(id(item), (traced, source))
        return LEAF, outer.stands_for(traced, item, source)
    structure, items = level
    outer.guard(source, TYPE, type(item), path)
    if structure.kind == "dict":
        outer.guard(source.then("tuple({0})"), EQUALS, structure.keys, path)
    elif structure.kind != "dataclass" or hasattr(item, "__dict__"):
        held = source.attribute("__dict__") if structure.kind == "dataclass" else source
        outer.guard(held, LENGTH, len(vars(item) if structure.kind == "dataclass" else item), path)
    parts = []
    for at, inner in enumerate(items):
        name = structure.keys[at] if structure.keys else at
        inner_source = (
            source.attribute(str(name))
            if structure.kind == "dataclass"
            else source.item(name if structure.kind == "dict" else at)
        )
        parts.append(_copied(inner, inner_source, f"{path}.{name}", key))
    copy = structure.assemble([value for _, value in parts])
    if parts or structure.kind != "tuple":
        outer.protect(outer.stands_for(copy, item, source), path)
    return dataclasses.replace(structure, children=tuple(child for child, _ in parts)), copy


def _of_any_length(items: list[Any], source: Source, path: str) -> list[Any] | None:
    """A list of numbers of one class, as one input. It is tried once a list is long, or its length has changed."""
    outer, cls = environment(), type(items[0])
    is_number = can_be_input(items[0]) and not isinstance(items[0], np.ndarray)
    if not is_number or not (outer.has_varied(source) or len(items) > MAX_TREE_ITEMS):
        return None
    if (column := as_column(items, cls)) is None:
        return None
    outer.guard(source, TYPE, list, path)
    value = outer.inputs.add(
        column, source.then("as_column({0}, {1})", Pinned(cls)), path, source, True, is_hidden=False
    )
    copy = [ListState.of_vectors([outer.inputs.traced_for(value, column).held()], items[0])]
    outer.protect(outer.stands_for(copy, items, source), path)
    return copy


def _by_field(array: Array, source: Source, path: str) -> tuple[Structure, Any]:
    outer, names = environment(), array.dtype.names or ()
    outer.guard(source, TYPE, np.ndarray, path)
    outer.guard(source.attribute("dtype"), EQUALS, array.dtype, path)
    fields = {name: _copied(array[name], source.item(name), f"{path}.{name}", None)[1] for name in names}
    return Structure("dict", (LEAF,) * len(names), names), outer.stands_for(Records(fields, array.dtype), array, source)


def _has_plain_fields(item: Any) -> bool:
    names = item.dtype.names if type(item) is np.ndarray and item.ndim else None
    return bool(names) and all(_leaves(item[name]) and item[name].ndim == item.ndim for name in names or ())


def take_argument(position: int, name: str, item: Any, is_fixed: bool) -> tuple[Structure | None, Any]:
    """Its structure, unless the program does not take it, and what the function gets for it."""
    outer, source, plan = environment(), Source.argument(position), current().plan
    is_free = not is_fixed and not (plan and source in plan.constants)
    if is_free and type(item) is list and item and (copy := _of_any_length(item, source, name)) is not None:
        return LEAF, copy
    if _has_plain_fields(item) and not is_fixed:
        return _by_field(item, source, name)
    leaves = None if is_fixed or item is None or type(item) is str else _leaves(item)
    is_option = leaves is not None and all(type(leaf) in (bool, int) for leaf in leaves)
    if leaves is not None and not (plan and source in plan.constants):
        return _copied(item, source, name, source if is_option else None)
    if isinstance(item, np.ndarray | np.generic) and not is_fixed:
        outer.guard(source, TYPE, type(item), name)
        outer.guard(source.then("getattr({0}, 'dtype', None)"), EQUALS, getattr(item, "dtype", None), name)
        require_plain_array(np.asanyarray(item))
        raise refusal(f"`{name}` is of type {np.asarray(item).dtype}, and a program has only bools and numbers")
    return None, outer.read(source, item, name, as_input=outer.is_copied(source))
