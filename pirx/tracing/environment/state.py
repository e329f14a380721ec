"""What a function changes outside itself. The trace keeps each change aside, for a call or a Session to make last.

An attribute, an item or a closure's variable that is written becomes a variable of the whole function, which branches
and loops join like any other. What is appended to an outer container is a list of the trace's own.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Hashable
from types import CellType
from typing import Any, NamedTuple, cast

from pirx.tracing.core.containers import built_in_base
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import Region, current
from pirx.tracing.environment.sources import Source
from pirx.tracing.values.slots import Variable

APPENDED = object()


class Change(NamedTuple):
    """After the run, `store(owner, key, value)`."""

    owner: Source
    key: Any
    store: Callable[[Any, Any, Any], None]
    variable: Variable


class Drawn(NamedTuple):
    """A generator of random numbers, whose state the trace has taken over."""

    generator: Any
    variable: Variable
    source: Source | None
    """The source of its state, if `jit` must store the new one."""


def _extend(owner: Any, _: None, items: list[Any]) -> None:
    (set.update if isinstance(owner, set) else built_in_base(owner).extend)(owner, items)


class State:
    def __init__(self) -> None:
        self.changes: dict[tuple[int, Hashable], Change] = {}
        self.cells: dict[int, tuple[CellType, Source, CellType]] = {}
        """By the id of a closure's cell, or of the twin that traced code has: the twin, the source and the cell."""
        self.owners: dict[int, Any] = {}
        """By id, the objects with a change that they do not show."""
        self.mirrors: dict[int, list[tuple[dict[Any, Any], bool, Region]]] = {}
        """By the id of an outer dict, the copies behind its views: whether each has values, and where it was made."""
        self.generators: dict[int, Drawn] = {}
        """By the id of the bit generator."""
        self.output: Change | None = None
        self._rows: dict[Hashable, list[Any]] = {}
        self._count = Variable(".printed", CellType(0))

    def printed(self, plan: Hashable, show: Callable[[Any, Any, Any], None]) -> tuple[list[Any], Variable]:
        """The rows of the prints, warnings or log calls that have this `plan`, and the count of all rows."""
        births, root = current().births, current().root
        rows = self._rows.setdefault(plan, [])
        births |= {id(item): (item, root) for item in (rows, self._count.cell)}
        self.output = Change(
            Source.pinned(None), tuple(self._rows), show, Variable("", CellType(tuple(self._rows.values())))
        )
        return rows, self._count

    def require_unredirected_output(self) -> None:
        """What is printed or logged is replayed after the run, so where it goes must stay the same throughout."""
        is_redirected = (owner is vars(sys) or isinstance(owner, logging.Filterer) for owner in self.owners.values())
        if self.output and any(is_redirected):
            raise refusal("the function prints or logs, and also changes `sys` or a logger", "Change that outside.")

    def variable_at(self, owner: Any, key: Hashable) -> Variable | None:
        change = self.changes.get((id(owner), key)) if id(owner) in self.owners else None
        return change and change.variable

    def add(self, owner: Any, source: Source, key: Hashable, store: Any, variable: Variable) -> Variable:
        trace = current()
        trace.births[id(variable.cell)] = variable.cell, trace.root
        self.owners[id(owner)], self.changes[id(owner), key] = owner, Change(source, key, store, variable)
        return variable

    def appended(self, container: Any) -> list[Any] | None:
        variable = self.variable_at(container, APPENDED)
        return None if variable is None else cast(list[Any], variable.get())

    def append_to(self, container: Any, source: Source, name: str) -> list[Any]:
        """The list that takes what is appended to `container`."""
        if self.appended(container) is None:
            items: list[Any] = []
            self.add(container, source, APPENDED, _extend, Variable(name, CellType(items)))
            current().births[id(items)] = items, current().root
        return cast(list[Any], self.appended(container))
