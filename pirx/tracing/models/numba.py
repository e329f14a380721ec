"""A function that has numba's decorator is traced from its source, where that means what numba makes of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.tracing.core.containers import name_of, reachable
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import Family, model
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment.reads import environment
from pirx.tracing.values.lifting import is_numeric, to_traced
from pirx.tracing.values.numbers import as_python_number


def _boxed(result: Any) -> Any:
    """numba returns Python's own numbers."""
    if type(result) is tuple:
        return tuple(map(_boxed, result))
    return as_python_number(result) if is_numeric(result) and to_traced(result).form == "scalar" else result


def _wrapping(item: Any) -> Any:
    """numba's ints are NumPy's, which wrap around."""
    return call(np.int64, item) if is_numeric(item) and to_traced(item).python_types == [int] else item


@model(Family("call", "numba.core.registry.CPUDispatcher"))
def _call_compiled(compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
    trace, function = current(), environment().attribute(compiled, "py_func")
    dtypes = {to_traced(item).dtype.name for item in reachable(args, kwargs, into_objects=False) if is_numeric(item)}
    if not compiled._can_compile or not dtypes <= {"float64", "int64", "bool"}:
        raise refusal(
            f"numba may compute `{name_of(function)}` in other types than NumPy, given a signature or narrow dtypes",
            "Call its `.py_func`, or remove its decorator.",
        )
    outer, trace.is_in_numba = trace.is_in_numba, True
    try:
        return _boxed(call(function, *map(_wrapping, args), **{name: _wrapping(kwargs[name]) for name in kwargs}))
    finally:
        trace.is_in_numba = outer


model("numba.misc.special.prange")(lambda *bounds: call(range, *bounds))
