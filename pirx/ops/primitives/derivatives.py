"""Primitives that only steer gradients. Each gives its first operand as it is."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pirx.errors import OperandError, UnsupportedError
from pirx.ir import TensorType
from pirx.ir.inference import Operand, Rule
from pirx.ir.types import Array
from pirx.ops import basic
from pirx.ops.basic import masked, select
from pirx.ops.primitive import Primitive, primitive, sample
from pirx.ops.tensor import Tensor


@primitive("stop_gradient")
class StopGradient(Primitive):
    """`x`, with no gradient flowing back through it."""

    samples = (sample("f32[n,2]"),)

    def infer(self, rule: Rule, x: Operand) -> TensorType:
        return rule.tensor(x)

    def kernel(self, x: Array) -> Array:
        return x

    def vjp(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> None:
        return None


def _pseudo_inverse(grad: Tensor, inverse: Tensor, a: Tensor, is_exact: Tensor) -> Tensor:
    message = "the gradient of a pseudo-inverse is not supported where its cutoff drops more than rounding errors"
    basic.require(is_exact | ~grad.any(), message, error="NotImplementedError")
    left, right = grad.T @ (inverse @ inverse.T), inverse.T @ (inverse @ grad.T)
    result: Tensor = left - a @ (inverse @ left) + right - right @ (inverse @ a) - inverse.T @ (grad @ inverse.T)
    return result


def split_vectors(vectors: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
    """`u.T` and `v.T` of the matrix `a`, from rows that hold a left singular vector and then its right one."""
    height, width = a.shape
    return basic.take_window(vectors, {1: (0, height, 1)}), basic.take_window(vectors, {1: (height, width, 1)})


def _singular_values(grad: Tensor, values: Tensor, a: Tensor, vectors: Tensor) -> Tensor:
    left, right = split_vectors(vectors, a)
    result: Tensor = (left.T * grad) @ right
    return result


def _singular_vectors(grad: Tensor, vectors: Tensor, a: Tensor) -> Tensor:
    """It is NaN where singular values repeat or vanish, since the vectors then jump."""
    (left, right), (of_left, of_right) = split_vectors(vectors, a), split_vectors(grad, a)
    values = ((left @ a) * right).sum(1)
    numbers, turns_left, turns_right = basic.iota(values.size), left @ of_left.T, right @ of_right.T
    core = (turns_left - turns_left.T) * values + values[:, None] * (turns_right - turns_right.T)
    core = select(numbers[:, None] == numbers, 0, core / (values**2 - values[:, None] ** 2))
    outside = (of_left.T - left.T @ turns_left) / values @ right + left.T / values @ (of_right - turns_right.T @ right)
    return masked(grad.any(), left.T @ core @ right + outside)


def _no_second_derivative(grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    raise UnsupportedError("a function from `with_derivative` has only a first derivative")


FORMULAS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    "same": (0, lambda grad, out, x: grad),
    **dict.fromkeys(("held", "holding", "spent"), (0, _no_second_derivative)),
    "pseudo_inverse": (1, _pseudo_inverse),
    "singular_values": (1, _singular_values),
    "singular_vectors": (0, _singular_vectors),
}
"""How many aids each takes, and `formula(grad, result, x, *aids)`."""


@primitive("with_gradient")
class WithGradient(Primitive):
    """`result`, which was computed from `x`. Its gradient goes straight to `x`, by a `formula` that reads the `aids`:
    same, pseudo_inverse, singular_values or singular_vectors. Each derivative turns held into holding, which stops a
    gradient, and that into spent, which refuses one.
    """

    samples = (sample("f32[n,2]", "f32[2,n]", np.True_, formula="pseudo_inverse"),)

    def infer(self, rule: Rule, result: Operand, x: Operand, *aids: Operand, formula: str) -> TensorType:
        if formula not in FORMULAS or len(aids) != FORMULAS[formula][0]:
            raise OperandError(f"there is no formula {formula!r} with {len(aids)} aids")
        for aid in aids:
            rule.tensor(aid)
        rule.same_dtype(rule.tensor(result, "f"), rule.tensor(x))
        return rule.tensor(result)

    def kernel(self, result: Array, x: Array, *aids: Array, formula: str) -> Array:
        return result

    def vjp(
        self, position: int, grad: Tensor, out: Tensor, result: Tensor, x: Tensor, *aids: Tensor, formula: str
    ) -> Tensor | None:
        if position == 0 and formula == "same":
            raise UnsupportedError("a function from `with_derivative` reads a value that varies and is no argument")
        return FORMULAS[formula][1](grad, out, x, *aids) if position == 1 or formula == "spent" else None
