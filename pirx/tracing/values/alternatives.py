"""Values that are a constant on some paths and something else on others: `None`, a label, or a number such as `inf`."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from pirx.ops import basic
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.core.containers import is_same, owner_of
from pirx.tracing.core.markers import UNBOUND, UNUSED, Maybe
from pirx.tracing.core.trace import current
from pirx.tracing.values.traced import python_bool


def is_label(value: Any) -> bool:
    return isinstance(value, str | enum.Enum)


def is_function(value: Any) -> bool:
    if isinstance(value, type):
        return "<locals>" not in value.__qualname__
    return isinstance(value, FunctionType | BuiltinFunctionType | MethodType | np.ufunc | type(np.sum))


def is_lasting_function(value: Any, depth: int) -> bool:
    """Whether it is a function that holds nothing of the regions at `depth`, so that a flag can stand for it."""
    trace = current()
    made_at = trace.defined.get(id(value), (None, trace.root))[1]
    return is_function(value) and max(made_at.depth, trace.birth_of(owner_of(value)).depth) < depth


def is_blank(constant: Any) -> bool:
    """Whether it stands in a variable until a value does."""
    return constant is None or constant is UNBOUND or type(constant) in (bool, int, float)


def without(value: Any, constant: Any) -> tuple[Tensor, Any]:
    """When `value` is not `constant`, and what it then is."""
    if not isinstance(value, Maybe):
        return (as_tensor(False), UNUSED) if is_same(value, constant) else (as_tensor(True), value)
    if is_same(value.otherwise, constant):
        return value.is_set, value.value
    is_other, rest = without(value.value, constant)
    if rest is value.value:
        return is_other, value
    remaining = value.otherwise if rest is UNUSED else Maybe(value.is_set, rest, value.otherwise, value.name)
    return basic.elementwise("logical_or", ~value.is_set, is_other), remaining


def on_each(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, traced once for each alternative of each operand."""
    for at, operand in enumerate(operands):
        if isinstance(operand, Maybe):
            sides = ((*operands[:at], side, *operands[at + 1 :]) for side in (operand.value, operand.otherwise))
            then, otherwise = (functools.partial(on_each, function, *side) for side in sides)
            return current().flow.choose(python_bool(operand.is_set), then, otherwise)
    return function(*operands)


def require_set(maybe: Maybe) -> None:
    message = f"{maybe.name} is {maybe.otherwise} here, which a program cannot give where it needs an array or a number"
    basic.require(maybe.is_set, message.replace("{", "{{").replace("}", "}}"), error="TypeError")


def is_among_labels(value: Any) -> bool:
    """Whether it is a string, an enum member, a function or an outer object, and another on another path."""
    return isinstance(value, Maybe) and (not is_blank(value.otherwise) or is_among_labels(value.value))


def on_each_label(function: Callable[[Any], Any], value: Any) -> Any:
    """As `on_each`, but it is a fault for `value` to be None."""
    if not isinstance(value, Maybe):
        return function(value)
    if is_blank(value.otherwise):
        require_set(value)
        return on_each_label(function, value.value)
    is_set, choose = python_bool(value.is_set), current().flow.choose
    return choose(is_set, lambda: on_each_label(function, value.value), lambda: function(value.otherwise))


def may_be_sentinel(*operands: Any) -> bool:
    """Whether one is a number that the other paths' dtype cannot hold, as `best = inf` is among integers."""
    return any(
        isinstance(operand, Maybe) and (isinstance(operand.otherwise, int | float) or may_be_sentinel(operand.value))
        for operand in operands
    )
