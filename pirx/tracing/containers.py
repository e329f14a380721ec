"""One view of tuples, lists, dicts, sets and plain objects: keys and items."""

from __future__ import annotations

import copy
import copyreg
import enum
from collections import deque
from collections.abc import Iterator, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pirx.tracing.markers import StandIn

Contents = tuple[tuple[Any, ...], list[Any]]
_NOT_CONTAINERS = (
    type,
    ModuleType,
    FunctionType,
    MethodType,
    np.ndarray,
    np.generic,
    np.ufunc,
    BaseException,
    enum.Enum,
)


def _attributes(item: Any) -> dict[str, Any] | None:
    slots = copyreg._slotnames(type(item))  # type: ignore[attr-defined]
    if not slots and not hasattr(item, "__dict__"):
        return None
    return getattr(item, "__dict__", {}) | {name: getattr(item, name) for name in slots if hasattr(item, name)}


def contents_of(item: Any) -> Contents | None:
    """None for anything that is not a container."""
    if isinstance(item, tuple | list | deque):
        return tuple(range(len(item))), list(item)
    if isinstance(item, set):
        return tuple(item), list(item)
    is_tracers = type(item).__module__.startswith(("pirx.tracing.", "pirx.ir.", "pirx.ops."))
    if isinstance(item, _NOT_CONTAINERS) or (is_tracers and not isinstance(item, StandIn)):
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
