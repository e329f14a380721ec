"""Activations by name, as the attributes of recurrent and fused ops give them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from pirx.interop.rules import UnsupportedAttributeError, choice
from pirx.ops.basic import select
from pirx.ops.composites import network
from pirx.ops.composites.arguments import xp
from pirx.ops.composites.recurrent import Activation
from pirx.ops.tensor import Tensor

#: Each function, and the defaults of its parameters: None where the standard has none.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float | None, ...]]] = {
    "relu": (network.relu, ()),
    "tanh": (xp.tanh, ()),
    "sigmoid": (network.sigmoid, ()),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "softplus": (network.softplus, ()),
    "hardswish": (lambda x: x * xp.clip(x / 6 + 0.5, 0, 1), ()),
    "leakyrelu": (network.leaky_relu, (0.01,)),
    "elu": (network.elu, (1.0,)),
    "thresholdedrelu": (lambda x, alpha: select(x > alpha, x, 0), (1.0,)),
    "hardsigmoid": (lambda x, alpha, beta: xp.clip(x * alpha + beta, 0, 1), (0.2, 0.5)),
    "selu": (lambda x, alpha, gamma: gamma * network.elu(x, alpha), (1.6732632423543772, 1.0507009873554805)),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (None, None)),
    "scaledtanh": (lambda x, alpha, beta: alpha * xp.tanh(beta * x), (None, None)),
    "parametricsoftplus": (lambda x, alpha, beta: alpha * network.softplus(beta * x), (None, None)),
    "clip": (xp.clip, (None, None)),
}


def activation(name: str, given: Sequence[float | None] = ()) -> Activation:
    function, defaults = _ACTIVATIONS[choice("activation", name.lower(), *_ACTIVATIONS)]
    parameters = [old if new is None else new for old, new in zip(defaults, [*given, None, None], strict=False)]
    if None in parameters:
        raise UnsupportedAttributeError(f"the activation {name} needs {len(defaults)} parameters")
    return lambda x: function(x, *parameters)


def activations_of(names: Iterable[str], *parameters: Iterable[float]) -> list[Activation]:
    """Each takes the next of the first `parameters`, and of the second, if it has a use for one."""
    sources = [iter(listed) for listed in parameters]
    counts = [(name, len(_ACTIVATIONS.get(name.lower(), ((), ()))[1])) for name in names]
    return [activation(name, [next(source, None) for source in sources[:count]]) for name, count in counts]
