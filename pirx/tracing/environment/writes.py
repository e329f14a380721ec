"""Writes to outer objects. Each becomes a variable of the whole function, which `state` keeps."""

from __future__ import annotations

import operator
from typing import Any, cast

import numpy as np

from pirx.tracing.core.containers import CONTAINERS, MISSING, built_in_base, class_attribute, stored
from pirx.tracing.core.markers import UNBOUND, UNUSED
from pirx.tracing.core.refusals import Restart, refusal
from pirx.tracing.core.trace import call, current, new
from pirx.tracing.environment.reads import environment, has_hooks
from pirx.tracing.environment.sources import LENGTH, Source, joined
from pirx.tracing.values.slots import Variable
from pirx.tracing.values.storage import refuse_outer_write


def _require_writable(owner: Any, name: str) -> Source:
    """The source of `owner`. If that is the copy of an argument, the trace starts again with the caller's object."""
    outer = environment()
    source, plan = outer.source_of(owner), current().plan
    if not outer.takes_writes or source is None or plan is None:
        raise refuse_outer_write(name)
    if not outer.is_live(owner):
        plan.constants.add(source.chain()[-1])
        raise Restart
    is_aliased = not isinstance(owner, CONTAINERS) and stored(owner, "__dict__") in outer
    if is_aliased or (isinstance(owner, dict) and source.form.endswith(".__dict__")) or id(owner) in outer.viewed:
        outer.prefer_copy(owner)
        raise refusal(f"`{name}` is written to, and its object is also read as a whole", "Work on a copy.")
    return source


def _expect_change(source: Source) -> None:
    """An int or a flag that the function writes would not be the same next time."""
    outer = environment()
    held = outer.value_read(source) if outer.is_guarded else None
    if type(held) in (bool, int) or isinstance(held, np.integer | np.bool_):
        outer.expect_to_vary(source)


def write(owner: Any, key: Any, value: Any, is_attribute: bool) -> None:
    """Set an attribute, or an item at a constant key."""
    outer = environment()
    name = joined(outer.path(owner), key)
    source, trace = _require_writable(owner, name), current()
    if isinstance(owner, list):
        if outer.state.appended(owner) is not None:
            outer.require_unchanged(owner)
        outer.guard(source, LENGTH, len(owner), name)
        key = range(len(owner))[key]
    variable = outer.state.variable_at(owner, key)
    if variable is None:
        old = UNUSED if not trace.region.depth else _own(owner, key) if is_attribute else outer.item(owner, key)
        for form in (
            (source.attribute(key), source.then("stored({0}, {1})", key)) if is_attribute else (source.item(key),)
        ):
            _expect_change(form)
        if old is MISSING and isinstance(owner, dict) and id(owner) in outer.state.owners:
            outer.prefer_copy(owner)
            raise refusal(
                f"the order of the keys of `{outer.path(owner)}` depends on the inputs", "Set each beforehand."
            )
        store = getattr(built_in_base(owner), "__setattr__" if is_attribute else "__setitem__")
        if is_attribute and outer.lookup(type(owner).__mro__, "__setattr__") in (object.__setattr__, type.__setattr__):
            store = setattr  # the same, and quicker
        variable = outer.state.add(owner, source, key, store, Variable(name))
        variable.set(UNBOUND if old is MISSING else old)
    trace.writes += 1
    trace.touch(variable)
    variable.set(value)
    for mirror, has_values, birth in outer.state.mirrors.get(id(owner), ()):
        if birth.is_open and (has_values or key not in mirror):
            call(operator.setitem, mirror, key, value if has_values else None)


def mirror_of(table: dict[Any, Any], has_values: bool) -> dict[Any, Any]:
    """A dict of the trace's own with the keys of the outer `table`, and perhaps its values. It follows later writes."""
    outer = environment()
    outer.read(outer.pin(table).then("tuple({0})"), tuple(table), outer.path(table) or "", as_input=False)
    added = [key for owner, key in outer.state.changes if owner == id(table) and key not in table]
    held = {key: outer.item(table, key) for key in (*table, *added) if has_values or key in added}
    mirror = new(
        {key: held.get(key) if has_values else None for key in (*table, *added) if held.get(key) is not MISSING}
    )
    outer.state.mirrors.setdefault(id(table), []).append((mirror, has_values, current().region))
    return cast(dict[Any, Any], mirror)


def _own(owner: Any, name: str) -> Any:
    """An attribute of the object itself. One of its class is not stored back, so it cannot be joined."""
    outer = environment()
    found = class_attribute(type(owner).__mro__, name)
    if found is MISSING or hasattr(type(found), "__set__") or outer.is_carrying:
        return outer.attribute(owner, name, is_hooked=has_hooks(owner))
    if outer.read(outer.pin(owner).then("{1} in {0}.__dict__", name), name in vars(owner), name, as_input=False):
        return outer.attribute(owner, name, is_hooked=has_hooks(owner))
    raise refusal(f"`.{name}` is its class's on some paths, and the object's own on others", "Set it in `__init__`.")


def write_cell(variable: Variable) -> None:
    """The running function may set this variable of an outer closure."""
    outer = environment()
    if not outer.takes_writes or id(variable.cell) not in outer.state.cells:
        raise refuse_outer_write(variable.name)
    _, source, cell = outer.state.cells[id(variable.cell)]
    _expect_change(source.attribute("cell_contents"))
    outer.state.add(cell, source, "cell_contents", setattr, variable)


def appended_to(container: Any) -> list[Any]:
    """The list that takes what is added to an outer list, deque or set."""
    outer = environment()
    name = outer.path(container) or "a list"
    source = _require_writable(container, name)
    if not outer.is_guarded:
        raise refusal(
            f"the function adds to `{name}`, and a program's state is arrays and numbers",
            "Keep the items in an array, or return them. `pirx.jit` can add to it.",
        )
    if outer.state.appended(container) is None:
        outer.require_unchanged(container)
    outer.expect_to_vary(source.then("grows"))
    return outer.state.append_to(container, source, name)
