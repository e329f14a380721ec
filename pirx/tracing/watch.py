"""What a trace has read from outside, so that `jit` can tell when its program is out of date."""

from __future__ import annotations

import dis
import functools
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pirx.ir.types import Array
from pirx.tracing.alternatives import is_same
from pirx.tracing.containers import contents_of
from pirx.tracing.convert.source import nested_code
from pirx.tracing.locations import is_user_file

_MISSING = object()
_MAX_COMPARED = 16_384  # elements of one array
_SAMPLED = 257


def _in_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _reader_of(owner: Any, name: str) -> Callable[[], Any]:
    """It does not keep `owner` alive, and nor does what it gives for a method."""
    get_owner = weakref.ref(owner) if hasattr(owner, "__weakref__") else lambda: owner

    def read() -> Any:
        value = getattr(get_owner(), name, _MISSING)
        if isinstance(value, BuiltinMethodType):
            return value.__name__
        return value.__func__ if isinstance(value, MethodType) and value.__self__ is get_owner() else value

    return read


def _fingerprint(array: Array) -> tuple[Any, ...]:
    """Comparing large weights whole would cost as much as using them."""
    step = array.size // _SAMPLED | 1
    return array.shape, (array if array.size <= _MAX_COMPARED else array.flat[::step]).tobytes()


def _entries(container: Any) -> tuple[Any, ...]:
    keys, items = contents_of(container) or ((), [])
    return (*keys, *items) if not isinstance(container, list | deque) else tuple(items)


class Watch:
    def __init__(self) -> None:
        self._reads: dict[Hashable, tuple[str, Callable[[], Any], Any, Callable[[Any, Any], bool]]] = {}
        self._functions: set[FunctionType] = set()

    def clear(self) -> None:
        self._reads.clear()
        self._functions.clear()

    def changed(self) -> str | None:
        """The name of something that is no longer as it was read."""
        for name, read, old, is_equal in self._reads.values():
            if (new := read()) is not old and not is_equal(new, old):
                return name
        return None

    def _note(self, key: Hashable, name: str, read: Callable[[], Any]) -> None:
        if key not in self._reads:
            self._reads[key] = name, read, read(), is_same
            self.value(name, read())

    def value(self, name: str, item: Any, is_read_whole: bool = False) -> None:
        """An object's attributes are noted one by one, as they are read, unless it `is_read_whole`."""
        if id(item) in self._reads:
            return
        if isinstance(item, np.ndarray):
            self._reads[id(item)] = name, functools.partial(_fingerprint, item), _fingerprint(item), tuple.__eq__
        elif isinstance(item, functools.partial):
            self.value(name, (item.func, *item.args, *item.keywords.values()))
        elif isinstance(item, tuple | list | dict | set | deque) or is_read_whole:
            if not isinstance(item, tuple):
                self._reads[id(item)] = name, functools.partial(_entries, item), _entries(item), is_same
            for inner in _entries(item):
                self.value(name, inner)

    def attribute(self, owner: Any, name: str) -> None:
        if not isinstance(owner, ModuleType) or is_user_file(getattr(owner, "__file__", None) or "<frozen >"):
            self._note((id(owner), name), f".{name}", _reader_of(owner, name))

    def function(self, function: FunctionType) -> None:
        """Its globals, closure and defaults."""
        code, scope = function.__code__, function.__globals__
        if function in self._functions or not is_user_file(code.co_filename):
            return
        self._functions.add(function)
        steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
        for name in {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} & scope.keys():
            self._note((id(scope), name), name, functools.partial(scope.get, name, _MISSING))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._note(id(cell), name, functools.partial(_in_cell, cell))
        self.value("a default", (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()))
