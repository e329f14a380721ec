"""Reads from an outer object: its attributes, items, length and class, each with a guard that costs what was read.

Code that looks into a container by itself must `expose` it first.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from pirx.tracing.core.containers import (
    COLLECTIONS,
    MISSING,
    VIEWS,
    class_attribute,
    contents_of,
    is_built_in,
    is_tracers_class,
    stored,
)
from pirx.tracing.core.markers import UNBOUND, Marker, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment import working_copies
from pirx.tracing.environment.objects import PINNED, OuterObjects
from pirx.tracing.environment.sources import (
    CONSTANTS,
    ENTRIES,
    IS,
    LACKS,
    LENGTH,
    Pinned,
    Source,
    entries,
    is_literal,
    joined,
    viewed,
)
from pirx.tracing.values.lifting import load
from pirx.tracing.values.slots import Variable
from pirx.tracing.values.traced import Traced

_LEAVES = CONSTANTS | {Traced, np.ndarray}
_OPAQUE = (Marker, np.ndarray, *PINNED)
_WHOLE = 1 << 30


class Environment(OuterObjects):
    """What traced code sees outside itself. Each read gives the function's own earlier write, or else is guarded."""

    def __init__(self, taken: Iterable[str], varying: set[Source] | None = None) -> None:
        super().__init__(taken, varying)
        self.viewed: set[int] = set()
        """The ids of the containers that a view or one of Python's iterators may still read."""
        self._last: dict[tuple[int, Hashable], tuple[Any, Any]] = {}
        """For a key of a dict or a module, what it held and what was made of that, so that a second read is quick."""
        self._exposed: set[int] = set()
        """Like every record here, it is made once its guards are: a loop's body may be refused, and traced again."""

    def attribute(self, owner: Any, name: str, path: str | None = None, is_hooked: bool = False) -> Any:
        """`MISSING` if there is none. With `is_hooked`, the class has hooks, which a guard must not run."""
        if variable := self.state.variable_at(owner, name):
            return _held_in(variable)
        if name == "__dict__":
            self.require_unchanged(owner)
        source = self.pin(owner)
        if path is None:
            path = joined(owner.__name__ if isinstance(owner, ModuleType | type) else self.path(owner), name)
        if is_hooked:
            return self.read(source.then("stored({0}, {1})", name), stored(owner, name), path)
        value = getattr(owner, name, MISSING)
        found = source.then("getattr({0}, {1}, MISSING)", name) if value is MISSING else source.attribute(name)
        return self.read(found, value, path)

    def item(self, container: Any, key: Any, path: str | None = None) -> Any:
        """Of a dict, a list or a tuple, at a constant `key`. `MISSING` if there is none."""
        if id(container) in self.state.owners and (found := self._changed_item(container, key)) is not None:
            return found[0]
        if (
            type(container) is dict
            and (last := self._last.get((id(container), key)))
            and last[0] is container.get(key, MISSING)
        ):
            return last[1]
        result = self._item(container, key, joined(self.path(container), key) if path is None else path)
        if type(container) is dict:
            self._last[id(container), key] = container.get(key, MISSING), result
        return result

    def _changed_item(self, container: Any, key: Any) -> tuple[Any] | None:
        if isinstance(container, list) and (appended := self.state.appended(container)):
            if not is_growing(appended) and -len(appended) <= key < 0:
                return (appended[key],)
            if not is_growing(appended) and key < 0:
                return (self._item(container, key + len(appended), joined(self.path(container), key + len(appended))),)
            if not 0 <= key < len(container):
                self.require_unchanged(container)
        elif isinstance(container, list) and key < 0 and appended is None:
            key += self.length(container)
        variable = self.state.variable_at(container, key)
        return None if variable is None else (_held_in(variable),)

    def last_items(self, history: list[Any], count: int) -> list[Any] | None:
        """`history[-count:]`, at the cost of those items. None if how many were appended depends on the inputs."""
        appended = self.state.appended(history) or []
        if is_growing(appended):
            return None
        wanted = max(count - len(appended), 0)
        source = self.pin(history).then("min(len({0}), {1})", wanted)
        own = self.read(source, min(len(history), wanted), self.path(history) or "a length", as_input=False)
        return [self.item(history, at) for at in range(-min(own + len(appended), count), 0)]

    def require_unchanged(self, owner: Any) -> None:
        if id(owner) in self.state.owners:
            self.prefer_copy(owner)
            raise refusal(
                f"`{self.path(owner) or 'self'}` is read as a whole, and the function also changes it",
                "Read it before the change, or outside the function.",
            )

    def _item(self, container: Any, key: Any, path: str) -> Any:
        source = self.pin(container)
        if not isinstance(container, dict):
            if not -len(container) <= key < len(container):
                self.guard(source, LENGTH, len(container), path)
                return MISSING
            return self.read(source.item(key), container[key], path)
        if not dict.__contains__(container, key):
            self.guard(source, LACKS, key, path)
            return MISSING
        return self.read(source.stored_in(container, key), dict.__getitem__(container, key), path)

    def length(self, container: Any) -> Any:
        if not self.is_live(container):
            if isinstance(container, VIEWS):
                self.require_unchanged(viewed(container))
            return len(container)
        source, path = self.pin(container), self.path(container) or "a length"
        if self.has_varied(source.then("grows")) and type(container) is list:  # a history: its length is an input
            self._varying.add(source.then("len({0})"))
            before = self.read(source.then("len({0})"), len(container), f"{path}.length")
            return call(operator.add, before, call(len, self.state.appended(container) or ()))
        if not isinstance(container, list):
            self.require_unchanged(viewed(container) if isinstance(container, VIEWS) else container)
        self.guard(source, LENGTH, len(container), path)
        return len(container)

    def lookup(self, classes: Sequence[type], name: str) -> Any:
        """The attribute of the first of `classes` that has it, with no descriptor applied. Else `MISSING`."""
        for cls in classes:
            if variable := self.state.variable_at(cls, name):
                return _held_in(variable)
            value, is_fixed = vars(cls).get(name, MISSING), is_built_in(cls) or id(cls) in current().defined
            if not is_fixed and not is_tracers_class(cls):
                source, path = self._namespace(cls), f"{cls.__name__}.{name}"
                if value is not MISSING:
                    return self.read(source.item(name), value, path)
                self.guard(source, LACKS, name, path)
            if value is not MISSING:
                return value
        return MISSING

    def _namespace(self, cls: type) -> Source:
        self.guard(Source.pinned(cls).attribute("__mro__"), IS, cls.__mro__, cls.__name__)
        return Source.pinned(viewed(vars(cls)))

    def called(self, function: Any, args: tuple[Any, ...], path: str) -> Any:
        """The result of a function that remembers its results, which the guard asks for again."""
        key = args, repr(args)  # 1 equals 1.0
        return self.read(self.pin(function).then("{0}(*{1}[0])", key), function(*args), path)

    def asked(self, question: Callable[[Any, Any], bool], item: Any, classes: Any) -> bool:
        """`isinstance` or `issubclass`. Its answer changes with a class's bases, or with what is registered."""
        is_settled = isinstance(classes, type) and is_built_in(classes) and not isinstance(item, type)
        if not is_settled and not (
            type(classes) is type and is_built_in(item if question is issubclass else type(item))
        ):
            source = self.pin(item).then(f"{question.__name__}({{0}}, {{1}})", Pinned(classes))
            self.guard(source, IS, question(item, classes), "which classes an object is of")
        return question(item, classes)

    def expose(self, item: Any, depth: int = _WHOLE, attributes: bool = False) -> None:
        """Guard what containers hold, down to `depth`. An object counts if its value decides `==`, or `attributes`."""
        if type(item) in _LEAVES:
            return
        pending, seen = [(item, depth)], set()
        while pending:
            item, depth = pending.pop()
            if type(item) in _LEAVES or isinstance(item, _OPAQUE) or id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, VIEWS):
                source, behind = self.source_of(item), viewed(item)
                inner = self._guarded(source.then("viewed({0})"), behind, self.path(item) or "") if source else behind
                pending.append((inner, depth))
            elif (
                isinstance(item, COLLECTIONS)
                or attributes
                or class_attribute(type(item).__mro__, "__eq__") is not object.__eq__
            ):
                self.require_unchanged(item)
                if self.is_live(item) and id(item) not in self._exposed:
                    self._guard_entries(item)
                    self._exposed.add(id(item))
                pending += [(inner, depth - 1) for inner in entries(item)] if depth > 1 else ()

    def _guard_entries(self, container: Any) -> None:
        source, items, path = self.pin(container), entries(container), self.path(container) or ""
        source = source if type(container) in (list, tuple) else source.then("entries({0})")
        if all(map(is_literal, items)):
            whole = source.then("({0})")  # its own source, so that a change shows apart from one of length or class
            if whole in self._varying and type(container) in (list, deque) and working_copies.holds_numbers(container):
                self.prefer_copy(container)
            self.guard(whole, ENTRIES, items, path)
            return
        self.guard(source, LENGTH, len(items), path)
        keys = () if isinstance(container, set | frozenset) else (contents_of(container) or [()])[0]
        for at, item in enumerate(items):
            self._guarded(source.item(at), item, joined(path, keys[at]) if at < len(keys) else path)

    def has_changes(self) -> bool:
        """Whether the function has made a change so far that the real objects do not show."""
        is_written = (traced.held().content is not value for value, traced in self.inputs.traced.items())
        return self.is_guarded and (
            bool(self.state.changes) or any(made.is_changed() for made in self.copies.values()) or any(is_written)
        )


def _held_in(variable: Variable) -> Any:
    return MISSING if (value := variable.get()) is UNBOUND else load(value)


def has_hooks(owner: Any) -> bool:
    return any(
        isinstance(class_attribute(type(owner).__mro__, hook), FunctionType)
        for hook in ("__getattr__", "__getattribute__")
    )


def environment() -> Environment:
    return cast(Environment, current().outer)
