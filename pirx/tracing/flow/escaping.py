"""Lets a function outlive the trace, so that the program can call it as plain Python."""

from __future__ import annotations

import dis
import functools
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from pirx.tracing.convert.functions import is_converted
from pirx.tracing.convert.source import nested_code, original_code
from pirx.tracing.core.containers import ATOMS, name_of, owner_of
from pirx.tracing.core.refusals import refusal
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.scopes import Globals
from pirx.tracing.environment.sources import IS
from pirx.tracing.flow.folding import is_pure
from pirx.tracing.values.lifting import is_numeric, is_traced, present, to_traced
from pirx.tracing.values.slots import Variable

_WAY_OUT = "Pass it to `pirx.callback` as an argument, or make it outside the traced function."


def for_run_time(item: Any, name: str = "its function") -> Any:
    """`item`, or a twin of it, that is the same in every call which this trace serves."""
    item, outer = present(item), environment()
    if isinstance(item, (*ATOMS, ModuleType)):
        return item
    if outer.is_live(item) and (source := outer.source_of(item)):
        outer.guard(source, IS, item, name)
        return item
    if type(item) is tuple:
        return tuple(for_run_time(inner, name) for inner in item)
    if isinstance(item, FunctionType) and is_converted(item):
        return _unconverted(item)
    if isinstance(item, MethodType):
        return MethodType(for_run_time(item.__func__, name), for_run_time(item.__self__, name))
    if (owner := owner_of(item)) is not None and not is_traced(item):
        return getattr(for_run_time(owner, name), item.__name__)
    if type(item) is functools.partial:
        named = {key: for_run_time(inner, name) for key, inner in item.keywords.items()}
        return functools.partial(for_run_time(item.func, name), *for_run_time(item.args, name), **named)
    if isinstance(item, FunctionType | np.ufunc) or (callable(item) and not is_traced(item) and is_pure(item)):
        return item
    if is_numeric(item) and is_traced(item) and not to_traced(item).ndim:
        outer.make_constant([to_traced(item).read()])
    raise refusal(f"a callback uses {name}, which each call of the traced function has anew", _WAY_OUT)


def _unconverted(function: FunctionType) -> FunctionType:
    """A function that traced code has defined, as Python would have, with its variables as they are now."""
    scope = function.__globals__.real if isinstance(function.__globals__, Globals) else function.__globals__
    code, name = original_code(function.__code__, scope), name_of(function)
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    if any(step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in code.co_freevars for step in steps):
        raise refusal(f"the callback `{name}` sets a variable of the traced function", "Return the value.")
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(CellType() for _ in code.co_freevars)
    twin = FunctionType(code, scope, function.__name__, for_run_time(function.__defaults__, "a default"), closure)
    twin.__kwdefaults__ = {key: for_run_time(item, f"`{key}`") for key, item in (function.__kwdefaults__ or {}).items()}
    for variable, cell in zip(code.co_freevars, closure, strict=True):
        held = Variable(variable, cells[variable]).get()
        cell.cell_contents = twin if held is function else for_run_time(held, f"`{variable}`")
    return twin
