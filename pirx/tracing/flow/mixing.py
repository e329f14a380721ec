"""Operators between unlike things: a number and a container, or a stand-in and another container.

Which side answers depends on their true classes. A traced number's own methods, or a stand-in's, would take anything.
"""

from __future__ import annotations

import array
import operator
from collections import deque
from collections.abc import Callable, ItemsView, KeysView, MappingView
from types import GeneratorType, NoneType
from typing import Any

import numpy as np

from pirx.tracing.core.markers import StandIn
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call
from pirx.tracing.flow.methods import user_method
from pirx.tracing.values.iterators import StepIterator
from pirx.tracing.values.lifting import holds_traced, is_numeric, python_types, to_traced

_SEQUENCES: tuple[type, ...] = (list, tuple, range, deque, bytearray, array.array)
_OPAQUE: tuple[type, ...] = (
    NoneType,
    str,
    dict,
    set,
    frozenset,
    MappingView,
    GeneratorType,
    *StepIterator.python_types,
)
"""NumPy takes each of these for one object."""
_COMPARABLE: tuple[Any, ...] = (
    *(list, tuple, range, deque, dict, str, NoneType),
    (int, float, complex),
    (set, frozenset, KeysView, ItemsView),
    (bytes, bytearray, array.array, memoryview),
)
"""Python's own `==` is false between one of these and another."""
_NO_ENTRIES: dict[Any, Any] = {}
_VIEWS = {type(view): view for view in (_NO_ENTRIES.keys(), _NO_ENTRIES.values(), _NO_ENTRIES.items())}


def _unsupported(a: Any, b: Any) -> Exception:
    first, second = (python_types(side)[0].__name__ for side in (a, b))
    return refusal(f"this operator is not supported between a {first} and a {second}", "Give both sides one type.")


def number_with_container(function: Callable[..., Any], a: Any, b: Any, names: tuple[str, str]) -> Any:
    """The result or a refusal, or NotImplemented to go on as usual. `names` are the methods of `a` and of `b`."""
    if is_numeric(a) == is_numeric(b):
        return NotImplemented
    number, other = (a, b) if is_numeric(a) else (b, a)
    if not isinstance(other, StandIn) and user_method(other, names[other is b]):
        return NotImplemented
    cls, own = python_types(other)[0], python_types(number)
    is_python, is_array = set(own) <= {bool, int, float}, np.ndarray in own
    is_equality = function in (operator.eq, operator.ne)
    is_compared_by_numpy = is_equality and not is_python and (is_array or hasattr(other, "__len__"))
    is_known = issubclass(cls, _SEQUENCES + _OPAQUE)
    if not (is_known or (is_compared_by_numpy and not user_method(other, "__eq__"))) or not holds_traced(a, b):
        return NotImplemented
    if is_equality and (is_python or issubclass(cls, _OPAQUE)):
        differs = function is operator.ne
        return (
            call(np.full, to_traced(number).shape, differs) if is_array else differs if is_python else np.bool_(differs)
        )
    is_repeat = function is operator.mul and not is_array and issubclass(cls, list | tuple | deque | str)
    is_elementwise = not is_python and issubclass(cls, list | tuple | range)
    if is_repeat or is_elementwise or (function is operator.mod and isinstance(a, str)):
        return NotImplemented
    raise _unsupported(a, b)


def _kinds(item: Any) -> set[Any]:
    """Which of `_COMPARABLE` it may be. A class that compares by identity, or in Python, is a kind of its own."""
    kinds = set()
    for cls in python_types(item):
        is_own = cls.__eq__ is object.__eq__ or user_method(item, "__eq__") is not None  # type: ignore[comparison-overlap]
        listed = (kind for kind in _COMPARABLE if issubclass(cls, kind))
        kinds.add(None if issubclass(cls, np.generic | np.ndarray) else next(listed, cls if is_own else None))
    return kinds


def are_never_equal(a: Any, b: Any) -> bool:
    """Whether their classes settle `==`, once any Python code of theirs has given NotImplemented."""
    first, second = _kinds(a), _kinds(b)
    return None not in first | second and first.isdisjoint(second)


def _blank(item: Any) -> Any:
    """An empty container of the class of `item`, if that is one of Python's own."""
    cls = python_types(item)[0]
    if cls in _VIEWS:
        return _VIEWS[cls]
    is_known = cls.__module__ in ("builtins", "collections") and issubclass(
        cls, (list, tuple, range, deque, dict, set, frozenset)
    )
    return range(0) if cls is range else cls() if is_known else None


def with_stand_in(function: Callable[..., Any], a: Any, b: Any, apply: Callable[[], Any]) -> Any:
    """`apply()`, if Python takes these classes, and its result has the same class and is `a` in the same cases."""
    if not (isinstance(a, StandIn) or isinstance(b, StandIn)):
        return apply()
    first, second = _blank(a), _blank(b)
    if first is None or second is None:
        return apply()
    expected, result = function(first, second), apply()
    cls = set if type(expected) is frozenset else type(expected)
    if cls is not bool and ((expected is first) != (result is a) or python_types(result) != [cls]):
        raise _unsupported(a, b)
    return result
