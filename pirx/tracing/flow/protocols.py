"""What a number or an array cannot do at all, such as `1.5[0]` or `float(vector)`.

Code tells scalars from arrays by catching those errors, so they must be Python's own. It is asked, on an example.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.process_wide import warnings_ignored
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current
from pirx.tracing.environment.reads import environment
from pirx.tracing.flow.exceptions import raising
from pirx.tracing.values.traced import Traced

_Kind = tuple[type, Any, int]
"""A class, with the dtype and the rank of an array."""


def _kinds_of(item: Any) -> list[_Kind]:
    if isinstance(item, Traced):
        return [(cls, item.dtype, item.held().ndim) for cls in item.python_types]
    if type(item) is np.ndarray and item.dtype.kind in "biufc":
        return [(np.ndarray, item.dtype, item.ndim)]
    is_number = type(item) in (bool, int, float, complex) or isinstance(item, np.number | np.bool_)
    return [(type(item), None, 0)] * is_number


@functools.cache
def _error_of(function: Callable[..., Any], kinds: tuple[_Kind, ...]) -> tuple[type, str] | None:
    examples = [np.ones((1,) * rank, dtype) if cls is np.ndarray else cls(1) for cls, dtype, rank in kinds]
    try:
        with warnings_ignored():
            function(*examples)
    except (TypeError, IndexError) as error:
        return type(error), str(error)
    except (ValueError, ArithmeticError):  # those depend on the values
        pass
    return None


def require_defined(function: Callable[..., Any], *operands: Any) -> None:
    """Raise what the pure `function` raises for all numbers and arrays of these classes and ranks.

    Outside a `try`, a snapshot need not: it takes a number in any class.
    """
    is_caught, is_guarded = bool(current().handlers), environment().is_guarded
    if not (is_caught or is_guarded):
        return
    errors = [_error_of(function, kinds) for kinds in itertools.product(*map(_kinds_of, operands))]
    if len({error and error[0] for error in errors}) > 1:
        if is_caught and is_guarded:
            raise refusal("whether this fails depends on a class that differs by path", "Give it one on every path.")
    elif errors and errors[0]:
        raise raising(errors[0][0](errors[0][1]))


read_first, read_whole = operator.itemgetter(0), operator.itemgetter(())


def write_whole(item: Any) -> None:
    item[()] = 1
