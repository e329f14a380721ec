"""Runs a function that cannot be converted, such as one with no source, as far as NumPy's hooks reach.

Its own bytecode gets traced values, so it may use only instructions that those values see. Whatever it names is handed
to it wrapped, so that each call and each attribute still goes through the tracer.
"""

from __future__ import annotations

import dis
import itertools
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from pirx.errors import TraceError
from pirx.tracing.convert.source import nested_code
from pirx.tracing.core.containers import ATOMS, contents_of, reachable, remade
from pirx.tracing.core.markers import UNBOUND, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current, new
from pirx.tracing.environment.scopes import entered
from pirx.tracing.environment.sources import entries
from pirx.tracing.values.lifting import is_numeric, is_real_target, is_traced, present, to_traced
from pirx.tracing.values.traced import Traced

#: A traced value has no say in these, or they write to something outer.
_BLIND = ("MATCH_", "IMPORT_", "STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "LOAD_BUILD_CLASS")
#: These may stay real, since all that they learn of a value comes through its hooks.
_TRANSPARENT = (bool, int, float, tuple, list, range, slice, enumerate, zip, np.ndarray)


class _Wrapped:
    def __init__(self, item: Any) -> None:
        self.__item = item

    def __getattr__(self, name: str) -> Any:
        return _admitted(call(getattr, self.__item, name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _admitted(call(self.__item, *_unwrapped(args), **_unwrapped(kwargs)))

    def _refuse(self, *_: Any) -> Any:
        raise refusal(f"a {type(self.__item).__name__} is used for more than its attributes and calls")

    __bool__ = __eq__ = __hash__ = __repr__ = __array__ = _refuse


def _mapped(function: Any, item: Any) -> Any:
    current().outer.expose(item, depth=1)
    keys, items = contents_of(item) or ((), [])
    return new(remade(item, keys, list(map(function, items))))


def _unwrapped(item: Any) -> Any:
    if isinstance(item, _Wrapped):
        return vars(item)["_Wrapped__item"]
    return _mapped(_unwrapped, item) if type(item) in (tuple, list, dict) else item


def _admitted(item: Any) -> Any:
    item = item if item is UNBOUND else present(item)
    if isinstance(item, np.ndarray) and is_numeric(item):
        return to_traced(item) if is_traced(item) or not is_real_target(item) else item
    if type(item) in (tuple, list, dict) and not is_growing(item):
        return _mapped(_admitted, item)  # a copy, so that a change to it can be refused
    is_dtype = isinstance(item, type) and (item in _TRANSPARENT or issubclass(item, np.generic))
    return item if is_dtype or isinstance(item, (*ATOMS, Traced, slice, _Wrapped)) else _Wrapped(item)


def _require_hooks_suffice(function: FunctionType) -> None:
    for code in nested_code(function.__code__):
        steps = list(dis.get_instructions(code))
        for before, step in itertools.pairwise(steps):
            asks_identity = step.opname == "IS_OP" and (before.opname, before.argval) != ("LOAD_CONST", None)
            is_shared = step.opname in ("STORE_DEREF", "DELETE_DEREF") and step.argval in function.__code__.co_freevars
            is_special = step.opname.startswith("LOAD_") and step.opcode in dis.hasname and step.argval.startswith("__")
            if step.opname.startswith(_BLIND) or asks_identity or is_shared or is_special or _shows_repr(step):
                raise refusal(f"its instruction {step.opname} cannot be followed")
            if step.opname == "PUSH_EXC_INFO":
                raise refusal("its `try` or `with` cannot be followed")


def _shows_repr(step: dis.Instruction) -> bool:
    return step.opname in ("FORMAT_VALUE", "CONVERT_VALUE") and step.argrepr.startswith(("repr", "ascii"))


def run_unconverted(function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any], reason: str) -> Any:
    held: list[Any] = []

    def admit(item: Any) -> Any:
        admitted = _admitted(item)
        held.extend(
            (part, list(map(id, entries(part))))
            for part in reachable(admitted, into_objects=False)
            if type(part) in (list, dict)
        )
        return admitted

    try:
        _require_hooks_suffice(function)
        twin = entered(function, function.__code__, len(args), admit=admit)
        result = twin(*map(admit, args), **{key: admit(item) for key, item in kwargs.items()})
        if any(list(map(id, entries(part))) != before for part, before in held):
            raise refusal("it changes a list or a dict that it has not made")
        return _unwrapped(result)
    except TraceError as error:
        error.args = (f"{error}\npirx could not convert `{function.__qualname__}`: {reason}.",)
        raise
