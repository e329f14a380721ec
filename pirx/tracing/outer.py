"""The objects that existed before the trace. Their arrays become parameters, and they may not be written to."""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pirx.ir.types import Array
from pirx.tracing.containers import contents_of
from pirx.tracing.convert.source import nested_code
from pirx.tracing.locations import is_user_file

ATOMS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, range, type(...))
_OPAQUE = (*ATOMS, ModuleType, type, BuiltinFunctionType, np.ufunc)


def root_of(array: Array) -> Array:
    """The array that owns the memory of `array`."""
    root, base = array, array.base
    while base is not None:
        root = base if isinstance(base, np.ndarray) else root
        base = getattr(base, "base", None)  # `as_strided` puts a plain object in between
    return root


def _variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """What a function can reach without being passed it."""
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            yield name, cell.cell_contents
    defaults = function.__defaults__ or ()
    yield from zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults, strict=False)
    yield from (function.__kwdefaults__ or {}).items()
    used = (name for inner in nested_code(code) for name in inner.co_names)
    yield from ((name, function.__globals__[name]) for name in used if name in function.__globals__)


class Outer:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._has_layer = False
        self._paths: dict[int, tuple[Any, str]] = {}  # the object is kept so that its id stays its own
        self._parameter_names: dict[int, str] = {}

    def __contains__(self, item: Any) -> bool:
        return id(item) in self._paths or (isinstance(item, np.ndarray) and id(root_of(item)) in self._paths)

    def path(self, item: Any) -> str | None:
        """How the traced function reaches `item`."""
        found = self._paths.get(id(item))
        return found and found[1]

    def reserve(self, name: str) -> None:
        """Keep `name`, an input's, from any parameter, so that `wrt` is never ambiguous."""
        self._taken.add(name)

    def parameter_name(self, array: Array) -> str:
        """The path of `array`, made unique."""
        if id(array) not in self._parameter_names:
            stem = self.path(array) or "array"
            names = (f"{stem}_{number}" if number else stem for number in itertools.count())
            self._parameter_names[id(array)] = next(name for name in names if name not in self._taken)
            self._taken.add(self._parameter_names[id(array)])
        return self._parameter_names[id(array)]

    def add(self, item: Any, path: str) -> None:
        """Record `item` and all that it reaches, each under its shortest path."""
        pending = deque([(path, item)])
        while pending:
            path, item = pending.popleft()
            if not isinstance(item, _OPAQUE) and id(item) not in self._paths:
                self._paths[id(item)] = item, path
                pending += self._reached(item, path)

    def _reached(self, item: Any, path: str) -> Iterable[tuple[str, Any]]:
        if isinstance(item, np.ndarray):
            return [(f"{path}.base", root_of(item))]
        if isinstance(item, FunctionType):
            return _variables(item) if is_user_file(item.__code__.co_filename) else ()
        if isinstance(item, MethodType):
            return [(path, item.__self__), ("", item.__func__)]
        if isinstance(item, functools.partial):
            numbered = ((f"{path or 'args'}.{number}", argument) for number, argument in enumerate(item.args))
            return [(path, item.func), *numbered, *item.keywords.items()]
        if callable(getattr(type(item), "named_parameters", None)) and not self._has_layer:
            path, self._has_layer = (
                "",
                True,
            )  # the first layer's arrays keep its own names, so that state dicts fit both
        keys, items = contents_of(item) or ((), ())
        return ((f"{path}.{key}" if path else str(key), inner) for key, inner in zip(keys, items, strict=True))
