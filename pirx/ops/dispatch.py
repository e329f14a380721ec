"""Which composite stands for which NumPy function, operator or ndarray method."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from pirx.errors import UnsupportedError
from pirx.ops import allow_list

F = TypeVar("F", bound=Callable[..., Any])
Aliasing = Literal["new", "view", "maybe_view", "writes"]


@dataclass(frozen=True)
class Composite:
    function: Callable[..., Any]
    """It takes NumPy's arguments, less `out`, with a Tensor wherever an array or a run-time number may stand."""
    aliasing: Aliasing
    """How NumPy's result relates to the first argument.

    "view": it always shares that memory. "maybe_view": it may, as `reshape` does.
    "writes": NumPy changes the argument in place, and `function` returns its new value.
    """
    calls_library: bool = False
    """Whether the program calls the real function."""


FUNCTIONS: dict[Hashable, Composite] = {}
"""Keyed by the function itself, by `(ufunc, method)` as in `(np.add, "at")`, or by name as in "scipy.special.erf"."""

ON_COMPLEX: dict[str, Callable[..., Any]] = {}
"""By the name of a primitive or a ufunc: what computes it on complex Tensors, which have one dtype."""

LIBRARY_CALL = object()
"""The key of the composite for any other allow-listed function. It takes the function's name first."""

METHODS: dict[str, Composite] = {}
PROPERTIES: dict[str, Composite] = {}


def implements(
    *functions: Hashable, method: str | None = None, attribute: str | None = None, aliasing: Aliasing = "new"
) -> Callable[[F], F]:
    """Register a composite for `functions`, and for an ndarray's `method` or `attribute`."""

    def decorate(function: F) -> F:
        composite = Composite(function, aliasing)
        FUNCTIONS.update(dict.fromkeys(functions, composite))
        if method:
            METHODS[method] = composite
        if attribute:
            PROPERTIES[attribute] = composite
        return function

    return decorate


def find(function: Any) -> Composite | None:
    """SciPy's functions are registered by name, so that pirx need not import it."""
    composite, name = FUNCTIONS.get(function), getattr(function, "__name__", "")
    if composite is None and f"scipy.special.{name}" in FUNCTIONS:
        is_scipys = getattr(sys.modules.get("scipy.special"), name, None) is function
        return FUNCTIONS[f"scipy.special.{name}"] if is_scipys else None
    return composite or as_library_call(function)


def as_library_call(function: Any) -> Composite | None:
    """The composite that calls `function` itself at run time, if it is on the allow-list."""
    name = allow_list.name_of(function)
    if name is None:
        return None
    aliasing: Aliasing = "maybe_view" if name in allow_list.MAY_GIVE_AN_ARGUMENT else "new"
    return Composite(functools.partial(FUNCTIONS[LIBRARY_CALL].function, name), aliasing, calls_library=True)


def on_complex(name: str) -> Callable[..., Any]:
    """What computes the primitive or ufunc `name` on complex operands."""
    if name in ON_COMPLEX:
        return ON_COMPLEX[name]
    if not isinstance(vars(np).get(name), np.ufunc):
        raise UnsupportedError(f"`{name}` is not supported on complex numbers")
    return functools.partial(FUNCTIONS[LIBRARY_CALL].function, f"numpy.{name}")


def find_ufunc(ufunc: Any, method: str = "__call__") -> Composite | None:
    return find(ufunc) if method == "__call__" else FUNCTIONS.get((ufunc, method))
