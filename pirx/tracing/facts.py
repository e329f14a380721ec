"""What the prelude asks about a value while it is traced. Each answer is known at once."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from pirx import tracing
from pirx.ir.types import DType
from pirx.tracing.lifting import lift
from pirx.tracing.refusals import refusal
from pirx.tracing.traced import Traced


def may_be_nan(item: Any) -> bool:
    if isinstance(item, Traced):
        return item.form == "scalar" and item.dtype.kind == "f"
    return isinstance(item, float | np.floating) and bool(np.isnan(item))


def as_key(item: Any) -> Any:
    """Keys must hash alike as well as be equal, so a float32 is not the Python float that it rounds."""
    if isinstance(item, tuple):
        return tuple(map(as_key, item))
    is_scalar = isinstance(item, np.generic) or (isinstance(item, Traced) and item.form == "scalar")
    return tracing.numbers.as_python_number(item) if is_scalar and item.dtype.kind != "u" else item


def is_one_object(a: Any, b: Any) -> bool:
    return a is b


def has_fixed_length(items: list[Any]) -> bool:
    return not tracing.lists.is_growing(items)


def sure_dtype(item: Any) -> DType:
    traced = lift(item)
    if traced.narrowest != traced.dtype or traced.was_weak:
        raise refusal(
            "`np.vectorize` takes its dtype from its first result, whose type differs by path", "Pass `otypes=`."
        )
    return traced.dtype


def refuse_order() -> NoReturn:
    raise refusal(
        "this depends on the order of a set whose items depend on the inputs, and Python leaves that order open",
        "Write `sorted(items)` for `items`.",
    )
