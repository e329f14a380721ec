"""Numbers whose type differs by path: `best = 0`, and then perhaps a `uint8`, or a float.

Such a number is held in one dtype, with flags for when it is really Python's. An op on it is checked against what it
would give for that Python number. Where the two differ, the run faults.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import PirxError
from pirx.ir.types import F64, I64, DType
from pirx.ops import basic
from pirx.ops.arithmetic import OPERATOR_UFUNCS
from pirx.ops.dispatch import FUNCTIONS, Composite
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.core.containers import reachable
from pirx.tracing.core.markers import is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current
from pirx.tracing.values import numbers
from pirx.tracing.values.traced import Kinds, Traced

PROBLEM = "a number is still Python's own on this path, and {} cannot give its result; start it as a NumPy number"
_MAX_COMBINATIONS = 16
_TOLERANCE = 1e-6
_NEVER_DIFFER = (operator.add, operator.sub, operator.pos, operator.abs)
Evaluate = Callable[[Sequence[Any], Mapping[str, Any]], Any]


def is_ambiguous(item: Any) -> bool:
    """Whether it is a Python number on every path, and of a narrower type on some."""
    return isinstance(item, Traced) and item.is_weak and bool(item.python_kinds)


def is_python(item: Traced, dtype: DType | None) -> Any:
    """Whether `item` is now a Python number of `dtype`, or with None, what it is held as."""
    if dtype is not None and not (item.is_weak and dtype == item.dtype):
        return item.python_kinds.get(dtype, False)
    return ~functools.reduce(operator.or_, item.python_kinds.values(), as_tensor(np.False_))


def _replaced(item: Any, change: Callable[[Traced], Any]) -> Any:
    if isinstance(item, dict):
        return {key: _replaced(inner, change) for key, inner in item.items()}
    if type(item) in (tuple, list) and not is_growing(item):
        return type(item)(_replaced(inner, change) for inner in item)
    return change(item) if isinstance(item, Traced) else item


def _dtypes(result: Any) -> list[Any]:
    parts = result if isinstance(result, tuple | list) else [result]
    return [part if isinstance(part, np.dtype) else getattr(part, "dtype", None) for part in parts]


def _evaluated_as(kinds: Mapping[int, DType], run: Callable[[Callable[[Traced], Any]], Any], when: Any = None) -> Any:
    """Run the op with each number in `kinds` as Python's own. Unless `when` holds, each is 1, lest it fault."""

    def change(item: Traced) -> Any:
        if item.storage or not (id(item) in kinds or when is not None):
            return item
        tensor = item.held() if when is None else basic.select(when, basic.strong(item.held()), item.dtype.type(1))
        dtype = kinds.get(id(item), item.dtype)
        tensor = basic.cast(tensor if dtype.kind == "c" else tensor.real, dtype)
        return Traced(Tensor(tensor.content, id(item) in kinds or item.is_weak))

    return run(change)


def reconciled(
    composite: Composite, evaluate: Evaluate, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
) -> tuple[Any, Kinds]:
    """`result`, made right on the paths where an argument is a Python number, and its own `python_kinds`."""
    items = [
        item
        for item in reachable(args, kwargs, into_objects=False)
        if isinstance(item, Traced) and item.python_kinds and not item.storage
    ]
    if not items:
        return result, {}

    def run(change: Callable[[Traced], Any]) -> Any:
        return evaluate(_replaced(tuple(args), change), _replaced(dict(kwargs), change))

    options = [[None, *item.python_kinds] for item in items]
    is_few = math.prod(map(len, options)) <= _MAX_COMBINATIONS
    choices = list(itertools.product(*options))[1:] if is_few else [tuple(own[-1] for own in options)]
    found: dict[DType, Tensor] = {}
    for choice in choices:
        kinds = {id(item): dtype for item, dtype in zip(items, choice, strict=True) if dtype is not None}
        other = _tried(functools.partial(_evaluated_as, kinds, run))
        is_number = isinstance(other, Tensor) and other.weak
        if other is not None and _dtypes(other) == _dtypes(result) and (not is_number or result.weak):
            continue
        with current().keeping_books():
            flags = [is_python(item, dtype) for item, dtype in zip(items, choice, strict=True)]
            when = functools.reduce(operator.and_, flags)
            if is_number:
                found[other.dtype] = when | found.get(other.dtype, False)
        if other is not None and not is_number and all(item.is_weak for item in items if id(item) in kinds):
            narrow, wide = next(
                pair for pair in zip(_dtypes(other), _dtypes(result), strict=True) if pair[0] != pair[1]
            )
            raise refusal(
                f"this gives {narrow} on some paths and {wide} on others, as a Python number changes its type",
                "Give the number one type on every path, as in `0.0` for `0`.",
            )
        if isinstance(other, Tensor) and not other.ndim:
            result = _checked(composite, result, other.dtype, when, functools.partial(_evaluated_as, kinds, run))
        else:  # NumPy fails, or its array has another dtype
            basic.require(~when, PROBLEM.format("this op"), error="TypeError")
    return result, found


def _tried(code: Callable[[], Any]) -> Any:
    """What `code` gives, for its type alone. None if it fails."""
    builder = current().builder
    scratch = builder.open_scope()
    try:
        with builder.inside(scratch):
            return code()
    except PirxError:
        return None
    finally:
        scratch.block.discard()


def _checked(composite: Composite, result: Tensor, dtype: DType, when: Tensor, exactly: Callable[..., Any]) -> Tensor:
    """A scalar `result`, checked against what Python gives `when` an operand is its own number: one of `dtype`."""
    function = next((key for key in OPERATOR_UFUNCS if FUNCTIONS[key] is composite), None)
    if result.dtype.kind == "c":
        exact = basic.cast(exactly(when), result.dtype)
        is_close = (exact == result) | (abs(exact - result) <= _TOLERANCE * abs(exact))
        basic.require(~when | is_close, PROBLEM.format(result.dtype), error="TypeError")
        return result
    is_float, is_wide = result.dtype.kind == "f", result.dtype in (F64, I64)
    if function in numbers.COMPARISONS or (is_float and is_wide and function in _NEVER_DIFFER):
        return result
    if is_float and dtype.kind != "f":  # an int's zero has no sign
        result = Tensor(basic.select(when, basic.strong(result) + 0.0, basic.strong(result)).content, result.weak)
    if is_float and is_wide and function in (operator.mul, operator.neg):
        return result
    exact, held = (basic.cast(basic.strong(side), F64 if is_float else I64) for side in (exactly(when), result))
    if not is_wide or dtype != result.dtype:
        agrees = (
            (exact == held) | (abs(exact - held) <= _TOLERANCE * abs(exact)) | (exact != exact)
            if is_float
            else exact == held
        )
        basic.require(~when | agrees, PROBLEM.format(result.dtype), error="TypeError")
    return result
