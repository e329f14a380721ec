"""Which operations go to `prelude.times`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirx.tracing.core.containers import reachable
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call
from pirx.tracing.values.prelude import times


def is_real_time(item: Any) -> bool:
    """Whether it is NumPy's own array or scalar of dates or durations."""
    return type(item) in (np.ndarray, np.datetime64, np.timedelta64) and item.dtype.kind in "mM" and item.dtype.isnative


def holds_time(*items: Any) -> bool:
    return any(isinstance(item, times.Times) or is_real_time(item) for item in reachable(*items, into_objects=False))


def is_time_dtype(item: Any) -> bool:
    is_spelt = isinstance(item, str) and item.lstrip("<=").startswith(("datetime64", "timedelta64", "M8", "m8"))
    return is_spelt or (isinstance(item, np.dtype) and item.kind in "mM")


def as_times(item: Any) -> Any:
    return call(times.timed, item.astype(np.int64), item.dtype) if is_real_time(item) else item


def call_on_times(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """One of NumPy's functions, or Python's operators."""
    function = times.UFUNCS.get(function, function)
    name = getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) and len(args) == function.nin and function.nout == 1 and not kwargs:
        return call(times.apply, function, *args)
    if name not in times.FUNCTIONS or function is not getattr(np, name) or "out" in kwargs:
        raise refusal(f"`{name}` is not supported on dates and durations", "Work on `.view(np.int64)`.")
    return call(times.FUNCTIONS[name], name, *args, **kwargs)
