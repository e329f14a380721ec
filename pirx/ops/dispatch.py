"""Which composite stands for which NumPy function, operator or ndarray method."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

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


FUNCTIONS: dict[Hashable, Composite] = {}
"""Keyed by the function itself, by `(ufunc, method)` as in `(np.add, "at")`, or by name as in "scipy.special.erf"."""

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
    return composite


def find_ufunc(ufunc: Any, method: str = "__call__") -> Composite | None:
    return find(ufunc) if method == "__call__" else FUNCTIONS.get((ufunc, method))
