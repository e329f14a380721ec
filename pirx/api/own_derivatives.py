"""A function with a derivative that its author gives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pirx.errors import ArgumentTypeError
from pirx.ops import basic
from pirx.ops.tensor import Tensor, apply
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, Family, model
from pirx.tracing.core.trace import call
from pirx.tracing.values.lifting import is_numeric, to_tensor
from pirx.tracing.values.traced import Traced


class WithDerivative:
    def __init__(self, function: Callable[..., Any], slope: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.slope = function, slope

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def with_derivative(fn: Callable[..., Any], slope: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, whose derivatives come from `slope(arguments, tangents)`: how fast its one result changes along `tangents`.

    Both are tuples, with None for the tangent of what is no float. `slope` must be linear in the tangents.
    """
    if not callable(fn) or not callable(slope):
        raise ArgumentTypeError("`with_derivative` takes a function, and a function for its slope")
    return WithDerivative(fn, slope)


def _steered(value: Tensor, source: Tensor, formula: str) -> Any:
    steered = apply("with_gradient", basic.strong(value), basic.strong(source), formula=formula)
    return Traced.of(Tensor(steered.content, value.weak))


@model(Family("call", WithDerivative), "pirx.grad(pirx.with_derivative(np.floor, lambda v, t: t[0] * v[0]))(a)")
def _call_with_derivative(function: WithDerivative, /, *args: Any) -> Any:
    floats = {at: to_tensor(item) for at, item in enumerate(args) if is_numeric(item)}
    floats = {at: x for at, x in floats.items() if x.dtype.kind == "f"}
    held = tuple(_steered(floats[at], floats[at], "held") if at in floats else item for at, item in enumerate(args))
    tangents = {at: _steered(Tensor(basic.zeros_like(x).content, x.weak), x, "same") for at, x in floats.items()}
    result = call(call(getattr, function, "function"), *held)
    if not is_numeric(result) or to_tensor(result).dtype.kind != "f":
        raise refusal("a function with a derivative of its own should return one float or array of floats")
    value = to_tensor(result)
    slope = to_tensor(call(call(getattr, function, "slope"), held, tuple(map(tangents.get, range(len(args))))))
    return _steered(value, basic.broadcast_to(basic.cast(slope, value.dtype), value.shape), "same")


model(with_derivative, "f(np.floor, lambda v, t: t[0])(x)", reads_contents=False)(
    lambda fn, slope: with_derivative(fn, slope) if callable(fn) else DECLINED
)
