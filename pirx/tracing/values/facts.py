"""What the prelude asks about a value while it is traced. Each answer is known at once."""

from __future__ import annotations

import functools
import sys
from typing import Any, NoReturn

import numpy as np

from pirx.errors import ArgumentTypeError
from pirx.ir.types import F64, I64, DType
from pirx.ops import basic
from pirx.ops.tensor import apply
from pirx.tracing.core.markers import Maybe, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.values import numbers
from pirx.tracing.values.alternatives import on_each
from pirx.tracing.values.lifting import is_numeric, to_traced
from pirx.tracing.values.traced import Traced, number


def may_be_nan(item: Any) -> bool:
    if isinstance(item, Traced):
        return item.form == "scalar" and item.dtype.kind in "fc"
    return isinstance(item, float | complex | np.inexact) and bool(np.isnan(item))


def is_compensated(total: Any, item: Any) -> bool:
    """Whether `sum` keeps the rounding error of this step. It does for ints among floats from Python 3.14."""
    if sys.version_info < (3, 12) or not (is_numeric(total) and is_numeric(item)):
        return False
    a, b = (side.python_types[0] if isinstance(side, Traced) else type(side) for side in (total, item))
    return a is float and (b is float or (b in (int, bool) and sys.version_info >= (3, 14)))


def as_key(item: Any) -> Any:
    """Keys must hash alike as well as be equal, so a float32 is not the Python float that it rounds."""
    if isinstance(item, tuple):
        return tuple(map(as_key, item))
    is_scalar = isinstance(item, np.generic) or (isinstance(item, Traced) and item.form == "scalar")
    return numbers.as_python_number(item) if is_scalar and item.dtype.kind != "u" else item


def is_one_object(a: Any, b: Any) -> bool:
    return a is b


def has_fixed_length(items: list[Any]) -> bool:
    return not is_growing(items)


def sure_dtype(item: Any) -> DType:
    traced = to_traced(item)
    if traced.python_kinds:
        raise refusal(
            "`np.vectorize` takes its dtype from its first result, whose type differs by path", "Pass `otypes=`."
        )
    return traced.dtype


def refuse_order() -> NoReturn:
    raise refusal(
        "this depends on the order of a set whose items depend on the inputs, and Python leaves that order open",
        "Write `sorted(items)` for `items`.",
    )


_PRIME = 2**31 - 1


def hash_of(key: Any) -> Any:
    """A Python int from 0 up, which is the same for keys that are equal."""
    if isinstance(key, tuple):
        return functools.reduce(lambda total, part: (total * 1_000_003 + hash_of(part)) % _PRIME, key, 0)
    if isinstance(key, Maybe):
        return on_each(hash_of, key)
    if not is_numeric(key):
        hash(key)  # a list is refused, as Python would
        return 0
    if to_traced(key).form == "array":
        raise ArgumentTypeError("unhashable type: 'numpy.ndarray'")
    given = to_traced(key).read()
    x = basic.cast(given, F64)
    for bits in (512, 256, 128, 64, 32) if given.dtype.kind == "f" else (32,):  # exactly, into the range that is hashed
        x = basic.select(abs(x) >= 2.0 ** (bits + 22), x * 2.0**-bits, x)
        x = basic.select(abs(x) < 2.0 ** (22 - bits), x * 2.0**bits, x) if given.dtype.kind == "f" else x
    x = basic.select(abs(x) < 2.0**62, x, 0.0)
    whole = apply("floor", x)
    return number(basic.as_size((basic.cast(whole, I64) + basic.cast((x - whole) * 2**30, I64)) % _PRIME))


def position_among_ints(keys: list[Any], key: Any) -> Any:
    """Where a traced `key` is among `keys`, or -1. None unless they are all small ints."""
    if keys and is_numeric(key) and all(type(own) is int and abs(own) < 2**53 for own in keys):
        hash_of(key)
        matches = basic.pad(np.array(keys) == basic.strong(to_traced(key).read()), {0: (0, 1)}, True)
        found = apply("argmax", matches, axis=0)
        return number(basic.as_size(basic.select(found < len(keys), found, -1)))
    return None
