"""Linear models and support vector machines."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import LimitError
from pirx.interop.onnx.rules.common import rule
from pirx.interop.onnx.rules.scores import ML, best, labels_of, samples, transformed
from pirx.interop.rules import choice
from pirx.ir.limits import MAX_EXPANSION, allowance
from pirx.ir.types import F32, F64, I64
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites import network
from pirx.ops.composites.arguments import pick, xp
from pirx.ops.composites.rearranging import scattered
from pirx.ops.control import counted_loop, loop
from pirx.ops.tensor import Tensor


def _affine(x: Tensor, coefficients: Any, intercepts: Any, count: int) -> Tensor:
    scores = samples(x) @ np.array(coefficients, F32).reshape(count, -1).T
    return scores + np.array(intercepts, F32) if intercepts else scores


@rule(f"{ML}LinearRegressor")
def _linear_regressor(
    x: Tensor, *, coefficients: Any, intercepts: Any = (), targets: int = 1, post_transform: str = "NONE"
) -> Tensor:
    choice("post_transform", post_transform if targets == 1 else "NONE", "NONE", "PROBIT")
    return transformed(_affine(x, coefficients, intercepts, targets), post_transform)


@rule(f"{ML}LinearClassifier", "multi_class")
def _linear_classifier(
    x: Tensor, *, coefficients: Any, intercepts: Any, post_transform: str = "NONE", **classes: Any
) -> tuple[Tensor, Tensor]:
    labels, scores = labels_of(**classes), _affine(x, coefficients, intercepts, len(intercepts))
    choice("number of intercepts", len(intercepts), max(int(labels.size), 2))
    return best(labels, scores), transformed(scores, post_transform)


def _kernel(x: Tensor, vectors: Any, count: int, kernel_type: str, kernel_params: Any) -> Tensor:
    """`[samples, count]`."""
    (gamma, offset, degree), vectors = kernel_params or (0, 0, 0), np.array(vectors, F32).reshape(count, -1)
    if choice("kernel_type", kernel_type, "LINEAR", "POLY", "RBF", "SIGMOID") == "RBF":
        # The terms of an expanded square cancel, which float32 would not survive.
        a, b = samples(samples(x), F64), vectors.astype(F64)
        squares = xp.sum(a * a, 1, keepdims=True) + (b * b).sum(1) - 2 * (a @ b.T)
        return xp.exp(-gamma * cast(squares, F32))
    products: Tensor = samples(x) @ vectors.T
    if kernel_type == "LINEAR":
        return products
    return (
        xp.tanh(gamma * products + offset) if kernel_type == "SIGMOID" else xp.power(gamma * products + offset, degree)
    )


@rule(f"{ML}SVMRegressor")
def _svm_regressor(
    x: Tensor,
    *,
    coefficients: Any,
    rho: Any,
    kernel_type: str = "LINEAR",
    kernel_params: Any = (),
    n_supports: int = 0,
    support_vectors: Any = (),
    one_class: int = 0,
    post_transform: str = "NONE",
) -> Tensor:
    choice("post_transform", post_transform, "NONE")
    features = _kernel(x, support_vectors, n_supports, kernel_type, kernel_params) if n_supports else x
    scores = _affine(features, coefficients, rho[:1], 1)
    return cast(select(scores > 0, 1, -1), F32) if one_class else scores


def _coupled(wins: Tensor) -> Tensor:
    """The probability of each class, from `[samples, i, j]`, that of `i` against `j`.

    It is the second method of Wu, Lin and Weng. libsvm stops it early, and so the results depend on its very steps.
    """
    count, losses = wins.shape[1], xp.matrix_transpose(wins)
    q = select(xp.eye(count, dtype=bool), xp.sum(losses * losses, 2, keepdims=True), -losses * wins)

    def residual(p: Tensor) -> tuple[Tensor, Tensor]:
        qp = xp.sum(q * p[:, None], 2)
        return qp, xp.sum(p * qp, 1, keepdims=True) - qp

    def improve(label: Tensor, p: Tensor) -> list[Tensor]:
        step = (residual(p)[1][:, label] / q[:, label, label])[:, None]
        return [(p + select(basic.iota(count) == label, step, 0)) / (1 + step)]

    def sweep(done: Tensor, p: Tensor) -> list[Tensor]:
        is_open = xp.max(abs(residual(p)[1]), 1, keepdims=True) >= 0.005 / count
        return [xp.any(is_open) & (done < 99), done + 1, select(is_open, counted_loop(count, [p], improve)[0], p)]

    result: Tensor = loop(True, [cast(0, I64), basic.full(wins.shape[:2], 1 / count, F32)], sweep)[1]
    return result


@rule(f"{ML}SVMClassifier")
def _svm_classifier(
    x: Tensor,
    *,
    coefficients: Any,
    rho: Any,
    vectors_per_class: Any,
    support_vectors: Any,
    kernel_type: str = "LINEAR",
    kernel_params: Any = (),
    prob_a: Any = (),
    prob_b: Any = (),
    post_transform: str = "NONE",
    **classes: Any,
) -> tuple[Tensor, Tensor]:
    """Each pair of classes has a classifier, which votes."""
    labels, count, vectors = labels_of(**classes), len(vectors_per_class), sum(vectors_per_class)
    choice("length of rho", len(rho), count * (count - 1) // 2)
    coefficients = np.array(coefficients, F32).reshape(count - 1, vectors)
    if len(rho) * max(vectors, count) * F64.itemsize > allowance(coefficients.nbytes):
        raise LimitError(f"its {len(rho):,} classifiers would become more than {MAX_EXPANSION}")
    (first, second), owners = np.triu_indices(count, 1), np.repeat(np.arange(count), vectors_per_class)
    weights = (owners == first[:, None]) * coefficients[second - 1] + (owners == second[:, None]) * coefficients[first]
    kernel = _kernel(x, support_vectors, vectors, kernel_type, kernel_params)
    scores = cast(cast(kernel, F64) @ weights.T.astype(F64) + np.array(rho), F32)
    wins, seats = cast(scores > 0, F32), np.eye(count, dtype=F32)
    winners = pick(labels, xp.argmax(wins @ seats[first] + (1 - wins) @ seats[second], 1), 0)
    if prob_a:
        odds = xp.clip(network.sigmoid(-(scores * np.array(prob_a, F32) + np.array(prob_b, F32))), 1e-7, 1 - 1e-7)
        table = scattered(basic.full((scores.shape[0], count, count), 0, F32), (..., first, second), odds, "set")
        scores = _coupled(scattered(table, (..., second, first), 1 - odds, "set"))
    elif count == 2:
        choice("post_transform", post_transform, "NONE")
        scores = xp.concatenate([-scores, scores], 1)
    return winners, transformed(scores, post_transform)
