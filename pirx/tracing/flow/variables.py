"""Writes to variables, and names that a function imports."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from pirx.ir.location import source_location
from pirx.tracing.convert.syntax import RESULT
from pirx.tracing.core.locations import is_user_file
from pirx.tracing.core.trace import current
from pirx.tracing.environment import writes
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.scopes import fills_cache
from pirx.tracing.values.iterators import Comprehension, StepIterator
from pirx.tracing.values.slots import variables_of
from pirx.tracing.values.traced import Traced


def defined(function: Any) -> Any:
    trace = current()
    if trace.region.depth:
        trace.defined[id(function)] = function, trace.region
    return function


def named(name: str, value: Any) -> Any:
    """`value`, as it is assigned to the variable `name`."""
    frame = sys._getframe(1)
    current().assigned_at[name, id(value)] = source_location(frame.f_code.co_filename, frame.f_lineno)
    if isinstance(value, Traced) and name[0] != "." and is_user_file(frame.f_code.co_filename):
        value.take_name(name)
    elif isinstance(value, Comprehension | StepIterator) and name != RESULT:
        value.is_named = True
    return value


def own(cells: Callable[[], Any]) -> None:
    """These variables of the running function may be written from a nested one."""
    trace = current()
    for variable in variables_of(cells).values():
        trace.births[id(variable.cell)] = variable.cell, trace.region


def will_write(cells: Callable[[], Any]) -> None:
    trace = current()
    for variable in variables_of(cells).values():
        if id(variable.cell) not in trace.births:
            writes.write_cell(variable)
        trace.writes += 1
        trace.touch(variable)


def assign(cells: Callable[[], Any], value: Any) -> Any:
    """`name := value`."""
    will_write(cells)
    (variable,) = variables_of(cells).values()
    variable.set(value)
    return value


def set_global(value: Any, scope: FunctionType, name: str) -> None:
    real = getattr(scope.__globals__, "real", scope.__globals__)
    environment().pin(real)
    if not fills_cache(real, name, value):
        writes.write(real, name, value, is_attribute=False)


def imported(scope: FunctionType, module: str, name: str) -> Any:
    """What `from module import name` has just bound, as a read."""
    return environment().attribute(importlib.import_module(module, scope.__globals__.get("__package__")), name)
