"""Gives a result of `jit` the memory that it has in Python: that of an outer array, or of another result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.tracing.core.markers import is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current
from pirx.tracing.environment.reads import environment
from pirx.tracing.values.lifting import to_traced
from pirx.tracing.values.storage import OVERLAP, Storage
from pirx.tracing.values.traced import Traced, ViewCall


class Ties:
    """A program's outputs are copies. For a view, `jit` repeats on the real array the call of NumPy that made it."""

    def __init__(self, lines: list[str], code_of: Callable[[Any], str], is_strict: bool) -> None:
        """`code_of` gives the expression for a source, a constant, or the copy of a traced value."""
        self._lines, self._code_of = lines, code_of
        self._is_strict = is_strict
        """Whether a tie that cannot be kept is refused, as it must be for what later calls read and write."""
        self._names: dict[int, tuple[Any, str]] = {}
        """By identity, the calls that have been repeated, and the arrays that have been built whole."""
        self._escaped: dict[Storage, str] = {}
        """The memory of the results so far, with the name of the array that is all of it, if there is one."""
        self._lone_views: dict[Storage, tuple[Traced, str, int]] = {}
        """A view stays a copy until another result shares its memory. With it, its name and its line."""

    def assign(self, name: str, result: Any, copy: str) -> None:
        """Add the line that builds `result`, of which the expression `copy` has the values."""
        array = to_traced(result) if isinstance(result, np.ndarray | Traced) else None
        if array is None or array.storage is None:
            nodes = [current().node_at(result), result[0].node if is_growing(result) else None]
            for node in filter(None, nodes if array is None else ()):
                self._among_links(node, copy, is_whole=False)
                self._escaped[node] = name
            self._lines.append(f"{name} = {copy}")
            return
        self._build_if_shared(_root(array), array.storage)
        is_whole = array.parent is None
        if self._can_remake(array):
            code = self._remade(array)
        else:
            code = self._among_links(array.storage, copy, is_whole)
            if is_whole:
                self._names[id(array)] = array, name
            elif _is_repeatable(array):
                self._lone_views.setdefault(array.storage, (array, name, len(self._lines)))
        self._escaped[array.storage] = name if is_whole else self._escaped.get(array.storage, "")
        self._lines.append(f"{name} = {code}")

    def _build_if_shared(self, root: Traced, storage: Storage) -> None:
        """Build all of an array that the function made, if a result is not alone in it, or it may be another array."""
        if self._can_remake(root):
            return
        if any(link is not OVERLAP and self._whole(other) for other, link in storage.links().items()):
            self._name(root, self._among_links(storage, self._code_of(root), is_whole=True))
        elif storage in self._lone_views:
            (view, name, line), end = self._lone_views.pop(storage), len(self._lines)
            self._name(root, self._code_of(root))
            self._lines.append(f"{name} = {self._remade(view)}")
            self._lines[line], self._lines[end:] = "\n".join(self._lines[end:]), []

    def _name(self, item: Any, code: str) -> str:
        self._names[id(item)] = item, (name := f"t{len(self._names)}")
        self._lines.append(f"{name} = {code}")
        return name

    def _can_remake(self, array: Traced) -> bool:
        """Whether calls of NumPy lead to `array` from memory that the caller has, or gets."""
        if id(array) in self._names or environment().source_of(array):
            return True
        call = array.view_call
        return call is not None and any(map(self._can_remake, call.bases))

    def _remade(self, array: Traced) -> str:
        if id(array) in self._names:
            return self._names[id(array)][1]
        if (source := environment().source_of(array)) or array.view_call is None:
            return self._code_of(source or array)
        whole = self._repeated(array.view_call)
        return whole if array.part is None else f"{whole}[{array.part}]"

    def _repeated(self, call: ViewCall) -> str:
        if id(call) in self._names:
            return self._names[id(call)][1]
        given = [
            *map(self._argument, call.args),
            *(f"{key}={self._argument(item)}" for key, item in call.kwargs.items()),
        ]
        return self._name(call, f"{self._code_of(call.function)}({', '.join(given)})")

    def _argument(self, item: Any) -> str:
        if isinstance(item, slice):
            return f"slice({', '.join(map(self._argument, (item.start, item.stop, item.step)))})"
        if isinstance(item, tuple | list):
            listed = "".join(f"{self._argument(part)}, " for part in item)
            return f"({listed})" if isinstance(item, tuple) else f"[{listed}]"
        return self._remade(item) if isinstance(item, Traced) and self._can_remake(item) else self._code_of(item)

    def _whole(self, storage: Storage) -> str | None:
        """The array that is all of `storage`, if the caller has or gets that memory. It is "" if none has a name."""
        outer = environment()
        for given in outer.inputs.traced.values():
            if given.storage is storage:
                return self._remade(given) if self._can_remake(given) else ""
        is_outer = storage.is_outer or any(current().node_at(made.copy) is storage for made in outer.copies.values())
        return self._escaped.get(storage, "" if is_outer else None)

    def _among_links(self, storage: Storage, copy: str, is_whole: bool) -> str:
        """`copy`, unless the run finds that `storage` is an array that the caller has."""
        for other, link in ({storage: OVERLAP} | storage.links()).items():
            held = self._whole(other)
            if held and is_whole and link is not OVERLAP:
                copy = f"{held} if {self._code_of(link)} else {copy}"
            elif held is not None and self._is_strict:
                raise refusal("the function keeps a value that may share memory with another", "Keep a `.copy()`.")
        return copy


def _root(array: Traced) -> Traced:
    return array if array.parent is None else _root(array.parent)


def _is_repeatable(array: Traced) -> bool:
    return array.parent is None or (array.view_call is not None and _is_repeatable(array.parent))
