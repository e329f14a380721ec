"""Where an outer value comes from, and the guards that say whether it is still what a trace took it for."""

from __future__ import annotations

import functools
import gc
import keyword
import math
import operator
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from pirx.ir.types import ALL_DTYPES, Array
from pirx.tracing.core.containers import MISSING, built_in_base, contents_of, is_same, stored

CONSTANTS = frozenset(
    [type(None), bool, int, float, complex, str, bytes, range, *(dtype.type for dtype in ALL_DTYPES.values())]
)


def is_literal(item: Any) -> bool:
    """Whether `is_same` tells all about it."""
    parts = (item.start, item.stop, item.step) if type(item) is slice else item
    return type(item) in CONSTANTS or (type(parts) is tuple and all(map(is_literal, parts)))


def joined(path: str | None, key: Any) -> str:
    return f"{path}.{key}" if path else str(key)


def is_name(text: Any) -> bool:
    """Whether generated code can spell `text` after a dot."""
    return type(text) is str and text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


class Pinned:
    """An object as a key that goes by identity."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pinned) and other.item is self.item


class Source(NamedTuple):
    """A Python expression, in which `{0}` stands for the value of `base` and `{1}` for `key`."""

    form: str
    base: Source | None = None
    key: Hashable = None

    @classmethod
    def pinned(cls, item: Any) -> Source:
        return cls("{1}", None, Pinned(item))

    @classmethod
    def argument(cls, position: int) -> Source:
        return cls(f"arguments[{position}]")

    def then(self, form: str, key: Hashable = None) -> Source:
        return Source(form, self, key)

    def attribute(self, name: str) -> Source:
        return self.then("{0}." + name) if is_name(name) else self.then("getattr({0}, {1})", name)

    def item(self, key: Hashable) -> Source:
        return self.then("{0}[{1}]", key)

    def stored_in(self, container: Any, key: Hashable) -> Source:
        """`item`, without the `__missing__` of a dict's subclass, which may add the key."""
        is_plain = type(container) is dict or not isinstance(container, dict)
        return self.item(key) if is_plain else self.then("dict.get({0}, {1}, MISSING)", key)

    def chain(self) -> list[Source]:
        return [self, *(self.base.chain() if self.base else ())]

    @property
    def constant(self) -> Any:
        return self.key.item if isinstance(self.key, Pinned) else self.key

    def value(self, arguments: Sequence[Any]) -> Any:
        return _function(self.form)(self.base and self.base.value(arguments), self.constant, arguments)


class Sources(tuple[Source, ...]):
    def value(self, arguments: Sequence[Any]) -> list[Any]:
        return [source.value(arguments) for source in self]


# When a guard fails, with `{0}` for the value of its source and `{1}` for what it expects.
IS = "{0} is not {1}"
IS_NOT = "{0} is {1}"
TYPE = "type({0}) is not {1}"
LACKS = "{1} in {0}"
EQUALS = "{0} is not {1} and not is_same({0}, {1})"
LENGTH = "len({0}) != {1}"
ENTRIES = "not same_items({0}, {1})"
LAYOUT = "({0}.dtype, {0}.shape) != {1}"
BYTES = "{0}.tobytes() != {1}"
TRAPS = "{0}() is not {1} and traps_errors()"
DISTINCT = "len(set(map(id, {1}))) < len({1})"


class Guard(NamedTuple):
    source: Source
    fails: str
    expected: Any
    """A `Source`, or `Sources`, stands for its value."""
    name: str
    """What the user's code calls the value."""

    def holds(self, arguments: Sequence[Any]) -> bool:
        try:
            expected = self.expected.value(arguments) if isinstance(self.expected, Source | Sources) else self.expected
            return not _function(self.fails)(self.source.value(arguments), expected, arguments)
        except Exception:
            return False


Row = tuple[Any, str, Any]
"""A dict, a function or a class; the name of an item, or `__code__`, or `__mro__`; and the value that it must have."""
Watcher = Callable[[Sequence[Row], Any], Callable[[], bool]]
"""From rows, and what stands for no item, to a test that they all hold."""


def plain_watcher(rows: Sequence[Row], absent: Any) -> Callable[[], bool]:
    return lambda: all(
        (owner.get(name, absent) if type(owner) is dict else getattr(owner, name)) is value
        for owner, name, value in rows
    )


def _row_of(guard: Guard) -> Row | None:
    """A guard on a namespace or on a function's code. No argument affects it, and it runs no user's code."""
    source, expected = guard.source, guard.expected
    owner = source if guard.fails == LACKS else source.base
    if guard.fails not in (IS, LACKS) or not owner or owner.form != "{1}" or isinstance(expected, Source):
        return None
    if guard.fails == LACKS:
        return (owner.constant, expected, MISSING) if type(owner.constant) is dict and type(expected) is str else None
    if type(owner.constant) is dict:
        return (owner.constant, source.key, expected) if source.form == "{0}[{1}]" and type(source.key) is str else None
    is_inert = source.form == {FunctionType: "{0}.__code__", type: "{0}.__mro__"}.get(type(owner.constant))
    return (owner.constant, source.form[4:], expected) if is_inert else None


def entries(container: Any) -> list[Any]:
    """All that a container or an object holds: its values, then the rest. No code of its class runs."""
    cls = built_in_base(container)
    if isinstance(container, dict):
        rest = [container.default_factory] if isinstance(container, defaultdict) else []
        return [*cls.values(container), *cls.keys(container), *rest]
    if isinstance(container, tuple | list | deque | set | frozenset):
        return [*cls.__iter__(container), *([container.maxlen] if isinstance(container, deque) else [])]
    keys, items = contents_of(container) or ((), [])
    return [*items, *keys]


def same_items(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(is_same, a, b)))


def is_packed(array: Array) -> bool:
    """NumPy's own flag lets an axis of size 1 have any stride."""
    return array.strides == tuple(math.prod(array.shape[at + 1 :]) * array.itemsize for at in range(array.ndim))


def as_column(items: list[Any], cls: type) -> Array | None:
    """`items` as an array, if there are some, and each is of exactly `cls` and fits."""
    try:
        return np.array(items, cls) if set(map(type, items)) == {cls} else None
    except OverflowError:
        return None


def rows_of(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, dict) else container)


def as_columns(rows: list[Any], classes: Any) -> list[Array] | None:
    """An array for each number in a row, if each row has these `classes`: that of a number, or a tuple of such."""
    if type(classes) is not tuple:
        return None if (column := as_column(rows, classes)) is None else [column]
    if set(map(type, rows)) != {tuple} or set(map(len, rows)) != {len(classes)}:
        return None
    parts = [as_columns(list(part), cls) for part, cls in zip(zip(*rows, strict=True), classes, strict=True)]
    return [column for part in parts for column in part or ()] if all(parts) else None


def traps_errors() -> bool:
    """Whether NumPy is set to do more about a floating-point error than warn."""
    return not set(np.geterr().values()) <= {"ignore", "warn"}


def viewed(view: Any) -> Any:
    """The dict behind a view or a proxy, which only the garbage collector can see."""
    return gc.get_referents(view)[0]


NAMESPACE = {"MISSING": MISSING} | {
    helper.__name__: helper
    for helper in (
        is_same,
        same_items,
        entries,
        stored,
        viewed,
        is_packed,
        as_column,
        as_columns,
        rows_of,
        traps_errors,
    )
}
"""What the expressions above may name."""


@functools.lru_cache(maxsize=4096)
def _function(form: str) -> Any:
    return eval(f"lambda first, second, arguments: {form.format('first', 'second')}", dict(NAMESPACE))


class Script:
    """Python code in the making. A user's objects and text are its constants, and never part of its source."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = dict(NAMESPACE)
        self.variables: dict[Source, str] = {}

    def constant(self, item: Any) -> str:
        name = f"{self._prefix}k{len(self.namespace)}"
        self.namespace[name] = item
        return name

    def variable(self, source: Source) -> str:
        """The name that holds the value of `source`, which is read when it is first asked for."""
        if source not in self.variables:
            key = self.constant(source.constant) if "{1}" in source.form else ""
            code = source.form.format(source.base and self.variable(source.base), key)
            self.variables[source] = name = code if code.isidentifier() else f"{self._prefix}v{len(self.variables)}"
            self.lines += [f"{name} = {code}"] * (name != code)
        return self.variables[source]

    def check(self, guard: Guard) -> None:
        if isinstance(guard.expected, Sources):
            expected = f"({', '.join(map(self.variable, guard.expected))})"
        else:
            expected = (self.variable if isinstance(guard.expected, Source) else self.constant)(guard.expected)
        test = guard.fails.format(self.variable(guard.source), expected)
        self.lines.append(f"if {test}: break")

    def check_all(self, guards: Iterable[Guard]) -> list[Row]:
        """Most guards are on globals and classes. Those are left for `watch`, which tests them all in one call."""
        rows = []
        for guard in guards:
            if row := _row_of(guard):
                rows.append(row)
            else:
                self.check(guard)
        return rows

    def watch(self, rows: Sequence[Row], watcher: Watcher) -> None:
        self.lines.insert(0, f"if not {self.constant(watcher(rows, MISSING))}(): break")
