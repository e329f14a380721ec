"""Joins a formula to the call whose gradient it gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from pirx.errors import UnsupportedError
from pirx.ir.types import F64
from pirx.ops import basic
from pirx.ops.call_forms import leaves_of
from pirx.ops.composites.arguments import as_array
from pirx.ops.library import WITH_GRADIENT, Portable, call_by_name
from pirx.ops.tensor import Tensor, apply

Formula = TypeVar("Formula", bound=Callable[..., Any])


def wide(item: Any) -> Tensor:
    return basic.cast(as_array(item), F64)


def _stopped(item: Any) -> Any:
    if isinstance(item, tuple | list):
        return type(item)(map(_stopped, item))
    if isinstance(item, Tensor) and item.dtype.kind == "f" and item.array is None:
        return Tensor(apply("stop_gradient", basic.strong(item)).content, item.weak)
    return item


def _with_slope_of(value: Tensor, model: Tensor) -> Tensor:
    if value.ndim != model.ndim:
        raise UnsupportedError("the formula is for other ranks")
    value = basic.ensure_shape(basic.strong(value), model.shape)
    return apply("with_gradient", value, basic.cast(model, value.dtype), formula="same")


def slope_of(*names: str) -> Callable[[Formula], Formula]:
    """The decorated formula computes the first result of each function. Arguments that it lacks have no gradient."""

    def register(formula: Formula) -> Formula:
        for name in names:

            def steered(*args: Any, _name: str = name, **kwargs: Any) -> list[Tensor]:
                named = {key: _stopped(item) for key, item in kwargs.items()}
                first, *others = leaves_of(call_by_name(_name, *_stopped(args), **named))
                return [_with_slope_of(first, formula(*args, **kwargs)), *others]

            WITH_GRADIENT[name] = Portable(steered)
        return formula

    return register
