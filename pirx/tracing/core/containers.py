"""Looks into Python's objects without running their code: a container's keys and items, attributes and classes."""

from __future__ import annotations

import copy
import copyreg
import enum
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from types import (
    BuiltinMethodType,
    FunctionType,
    GenericAlias,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import Any

import numpy as np

from pirx.ir.types import Array
from pirx.tracing.core.markers import Marker, StandIn

Contents = tuple[tuple[Any, ...], list[Any]]
ATOMS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, range, type(...))
IMMUTABLES = (
    *(*ATOMS, UnionType, GenericAlias, enum.Enum, Fraction, re.Pattern, type(NotImplemented)),
    *(np.finfo, np.iinfo, np.ufunc, type(np.sum)),
)
CONTAINERS = (list, dict, set, deque)
COLLECTIONS = (tuple, frozenset, *CONTAINERS)
VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()), MappingProxyType)
_NOT_CONTAINERS = type | ModuleType | FunctionType | MethodType | np.ndarray | np.generic | BaseException | enum.Enum


class Method(Marker):
    """A method of a traced array or number. `run` is how code that is not converted calls it."""

    python_types = (BuiltinMethodType,)

    def __init__(self, owner: Any, name: str, run: Callable[..., Any]) -> None:
        self.__self__, self.__name__, self._run = owner, name, run
        self.__qualname__, self.__module__ = f"ndarray.{name}", "builtins"

    def attribute(self, name: str) -> Any:
        return getattr(self, name) if name in ("__self__", "__name__") else super().attribute(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._run(self, *args, **kwargs)


_BOUND = (MethodType, BuiltinMethodType, MethodWrapperType, Method)


def _attributes(item: Any) -> dict[str, Any] | None:
    slots = copyreg._slotnames(type(item))  # type: ignore[attr-defined]
    if not slots and not type(item).__dictoffset__:
        return None
    found = stored(item, "__dict__")
    entries = (found if type(found) is dict else {}) | {name: stored(item, name) for name in slots}
    return {name: value for name, value in entries.items() if value is not MISSING}


def contents_of(item: Any) -> Contents | None:
    """None for anything that is not a container."""
    if isinstance(item, tuple | list | deque):
        return tuple(range(len(item))), list(item)
    if isinstance(item, set):
        return tuple(item), list(item)
    if isinstance(item, _NOT_CONTAINERS | np.ufunc) or (is_tracers_class(type(item)) and not isinstance(item, StandIn)):
        return None
    entries = item if isinstance(item, dict) else _attributes(item)
    return None if entries is None else (tuple(entries), list(entries.values()))


def refill(container: Any, keys: Sequence[Any], items: Sequence[Any]) -> None:
    if isinstance(container, list | deque):
        container.clear()
        container.extend(items)
    elif isinstance(container, dict | set):
        container.clear()
        container.update(dict(zip(keys, items, strict=True)))
    else:
        for name in _attributes(container) or ():
            object.__delattr__(container, name)
        for name, item in zip(keys, items, strict=True):
            object.__setattr__(container, name, item)


def is_plain_class(cls: Any) -> bool:
    return cls.__new__ is object.__new__


def can_remake(container: Any) -> bool:
    """Whether its keys and items are all that there is to it."""
    cls = type(container)
    if isinstance(container, tuple | list | deque | dict | set):
        return not getattr(container, "__dict__", None)
    return cls.__name__ == "SimpleNamespace" or is_plain_class(cls)


def are_made_alike(a: Any, b: Any) -> bool:
    """Whether `remade` would make the same of either, as a join of the two needs: `{1: x}` is not `{True: x}`."""
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        has_same_factory = not isinstance(a, defaultdict) or is_same(a.default_factory, b.default_factory)
        return has_same_factory and all(map(is_same, a, b))
    return not isinstance(a, deque) or a.maxlen == b.maxlen


def remade(like: Any, keys: Sequence[Any], items: Sequence[Any]) -> Any:
    """A new container of the class of `like`."""
    if isinstance(like, tuple):
        return tuple.__new__(type(like), items)
    container = copy.copy(like) if isinstance(like, list | deque | dict | set) else like.__new__(type(like))
    refill(container, keys, items)
    return container


def reachable(*roots: Any, into_objects: bool = True) -> Iterator[Any]:
    """`roots` and everything inside them, once each."""
    pending, seen = list(roots), set()
    while pending:
        item = pending.pop()
        if type(item) in (int, float, str, bool) or item is None or id(item) in seen:
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, slice):
            pending += item.start, item.stop, item.step
        elif isinstance(item, tuple | list | deque):
            pending += item
        elif (into_objects or isinstance(item, dict)) and (contents := contents_of(item)):
            pending += contents[1]


def root_of(array: Array) -> Array:
    """The array that owns the memory of `array`."""
    root, base = array, array.base
    while base is not None:
        root = base if isinstance(base, np.ndarray) else root
        base = getattr(base, "base", None)  # `as_strided` puts a plain object in between
    return root


def owner_of(function: Any) -> Any:
    """The object that `function` is a method of, if any."""
    owner = function.__self__ if isinstance(function, _BOUND) else None
    return None if isinstance(owner, ModuleType) else owner


def name_of(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None)
    return name if module in (None, "builtins", "__main__") or "<" in name else f"{module}.{name}"


def is_same(a: Any, b: Any) -> bool:
    """Whether two values are one object, or equal constants of one type."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(is_same, a, b))
    if type(a) in (MethodType, int, str, bytes):
        return bool(a == b)
    if isinstance(a, np.generic):
        return bool(a.dtype == b.dtype) and a.tobytes() == b.tobytes()
    return isinstance(a, (*ATOMS, slice)) and is_built_in(type(a)) and repr(a) == repr(b)


MISSING: Any = object()
"""What is found where there is no attribute, item or variable."""
_IMMUTABLE_TYPE = 1 << 8


def is_built_in(cls: type) -> bool:
    """Whether it is written in C, so that nobody can change it."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def is_tracers_class(cls: type) -> bool:
    return str(cls.__module__).startswith(("pirx.tracing.", "pirx.ir.", "pirx.ops."))


def is_library_class(cls: type) -> bool:
    """Whether it is NumPy's or SciPy's, whose Python is never converted."""
    return str(cls.__module__).partition(".")[0] in ("numpy", "scipy")


def built_in_base(item: Any) -> Any:
    return next(filter(is_built_in, type(item).__mro__))


def stored(owner: Any, name: str) -> Any:
    """An attribute, found without the `__getattribute__` and `__getattr__` of its class."""
    try:
        return built_in_base(owner).__getattribute__(owner, name)
    except AttributeError:
        return MISSING


def class_attribute(classes: Sequence[type], name: str) -> Any:
    for cls in classes:
        if name in cls.__dict__:
            return cls.__dict__[name]
    return MISSING


#: An object of these holds what it is given, and does not look into it.
_HOLDERS = (tuple, SimpleNamespace, BaseException, *CONTAINERS)


def is_holder(cls: type) -> bool:
    base = next(filter(is_built_in, cls.__mro__))
    return base is object or issubclass(base, _HOLDERS)
