"""Turns a composite into a function for users, which takes real arrays or traced ones."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from pirx.ops.dispatch import implements
from pirx.ops.tensor import Tensor, building


def _leaves(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, tuple | list):
            yield from _leaves(item)
        else:
            yield item


def _to_numpy(result: Any) -> Any:
    if isinstance(result, Tensor):
        return np.array(result)[()]
    return type(result)(map(_to_numpy, result)) if type(result) in (tuple, list) else result


def public(composite: Callable[..., Any]) -> Callable[..., Any]:
    """Real arrays give real arrays, and traced ones give traced ones, through NumPy's `__array_function__`."""

    @functools.wraps(composite)
    def function(*args: Any, **kwargs: Any) -> Any:
        for item in _leaves((*args, *kwargs.values())):
            if hasattr(type(item), "__array_function__") and not isinstance(item, np.ndarray):
                return item.__array_function__(function, (type(item),), args, kwargs)
        with building(None):
            return _to_numpy(composite(*args, **kwargs))

    function.__module__ = "pirx.ops"  # where pickle finds it
    implements(function)(composite)
    return function
