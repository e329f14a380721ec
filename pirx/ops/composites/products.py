"""Matrix and tensor products. All of them come down to the `matmul` primitive."""

from __future__ import annotations

import functools
import itertools
import string
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, UnsupportedError
from pirx.ir.types import BOOL, F32
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites.arguments import (
    as_array,
    as_list,
    axes_of,
    axis_of,
    flat,
    in_common_dtype,
    is_sequence,
    product,
    static_int,
    with_rank,
    xp,
)
from pirx.ops.dispatch import implements
from pirx.ops.tensor import Tensor, apply


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, *, dtype: Any = None) -> Tensor:
    a, b = in_common_dtype(x1, x2) if dtype is None else (xp.astype(x, dtype, casting="same_kind") for x in (x1, x2))
    if not a.ndim or not b.ndim:
        raise ArgumentError("matmul: an operand has no dimensions; use `*` for a scalar")
    if a.dtype == BOOL:
        return cast(matmul(cast(a, F32), cast(b, F32)), BOOL)  # floats have the quick kernels, and a sum stays above 0
    left, right = basic.expand_dims(a, [0] * (a.ndim == 1)), basic.expand_dims(b, [1] * (b.ndim == 1))
    if right.ndim > 2:
        batch = basic.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        left, right = (basic.broadcast_to(side, (*batch, *side.shape[-2:])) for side in (left, right))
    result = apply("matmul", left, right)
    *batch, rows, columns = result.shape
    return basic.reshape(result, (*batch, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1)))


def _contract(a: Tensor, b: Tensor, batch: Sequence[Sequence[int]], summed: Sequence[Sequence[int]]) -> Tensor:
    """The result has the `batch` axes, then the other axes of `a`, then those of `b`. Each pair is (of a, of b)."""
    rest = [[axis for axis in range(x.ndim) if axis not in (*batch[i], *summed[i])] for i, x in enumerate((a, b))]

    def grouped(x: Tensor, shared: Sequence[int], rows: Sequence[int], columns: Sequence[int]) -> Tensor:
        sizes = [product(x.shape[axis] for axis in axes) for axes in (rows, columns)]
        return basic.reshape(basic.transpose(x, (*shared, *rows, *columns)), [*(x.shape[i] for i in shared), *sizes])

    for left, right in zip(*summed, strict=True):
        basic.require(
            a.shape[left] == b.shape[right], "the sizes to sum over differ: {} and {}", a.shape[left], b.shape[right]
        )
    result = matmul(grouped(a, batch[0], rest[0], summed[0]), grouped(b, batch[1], summed[1], rest[1]))
    return basic.reshape(result, [*result.shape[:-2], *(a.shape[i] for i in rest[0]), *(b.shape[i] for i in rest[1])])


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = in_common_dtype(a, b)
    if not is_sequence(axes):
        count = static_int(axes, "`axes`")
        axes = range(-count, 0), range(count)
    summed = [axes_of(side, x.ndim) for side, x in zip(axes, (a, b), strict=True)]
    if len(summed[0]) != len(summed[1]):
        raise ArgumentError("shape-mismatch for sum")
    return _contract(a, b, ((), ()), summed)


@implements(np.dot, method="dot")
def dot(a: Any, b: Any) -> Tensor:
    a, b = in_common_dtype(a, b)
    if not a.ndim or not b.ndim:
        return xp.multiply(a, b)
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any) -> Tensor:
    a, b = in_common_dtype(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Tensor:
    return matmul(flat(as_array(a)).conj(), flat(as_array(b)))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Tensor:
    a, b = (xp.moveaxis(x, static_int(axis, "an axis"), -1) for x in (x1, x2))
    return matmul(a.conj()[..., None, :], b[..., None])[..., 0, 0]


@implements(np.matvec)
def matvec(x1: Any, x2: Any) -> Tensor:
    return matmul(with_rank(x1, "matvec", 2), with_rank(x2, "matvec", 1)[..., None])[..., 0]


@implements(np.vecmat)
def vecmat(x1: Any, x2: Any) -> Tensor:
    return matmul(with_rank(x1, "vecmat", 1).conj()[..., None, :], with_rank(x2, "vecmat", 2))[..., 0, :]


@implements(np.outer)
def outer(a: Any, b: Any) -> Tensor:
    return flat(as_array(a))[:, None] * flat(as_array(b))


implements(np.linalg.outer)(lambda x1, x2: outer(*(with_rank(x, "linalg.outer", 1, 1) for x in (x1, x2))))


@implements(np.kron)
def kron(a: Any, b: Any) -> Tensor:
    rank = max(as_array(a).ndim, as_array(b).ndim)
    a, b = xp.array(a, ndmin=rank), xp.array(b, ndmin=rank)
    spread = basic.expand_dims(a, range(1, 2 * rank, 2)) * basic.expand_dims(b, range(0, 2 * rank, 2))
    return basic.reshape(spread, map(product, zip(a.shape, b.shape, strict=True)))


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Tensor:
    *axes, axisc = (static_int(own if axis is None else axis, "an axis") for own in (axisa, axisb, axisc))
    a, b = (xp.moveaxis(x, own, -1) for x, own in zip(in_common_dtype(a, b), axes, strict=True))
    for x in (a, b):
        basic.require(x.shape[-1] == 3, "cross is supported for vectors of 3 elements, not {}", x.shape[-1])
    return xp.moveaxis(a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]], -1, axisc)


@implements(np.trace, method="trace")
def trace(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tensor:
    return xp.sum(xp.diagonal(a, offset, axis1, axis2), -1, dtype)


implements(np.linalg.trace)(lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))
implements(np.linalg.diagonal, aliasing="view")(lambda x, *, offset=0: xp.diagonal(x, offset, -2, -1))


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Tensor:
    factors = [as_array(item) for item in as_list(arrays)]
    if len(factors) < 2:
        raise ArgumentError("multi_dot takes at least two arrays")
    for at, factor in enumerate(factors if len(factors) > 2 else ()):
        with_rank(factor, "multi_dot", 1 if at in (0, len(factors) - 1) else 2, 2)
    return functools.reduce(dot, factors)


Labels = list[Hashable]
"""A letter for each axis, or for one that an ellipsis covers, its distance from the ellipsis's end."""


def _labels(term: str, rank: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    spare = rank - len(before + after)
    if set(before + after) - set(string.ascii_letters) or spare < 0 or (spare and not ellipsis):
        raise ArgumentError(f"the einsum subscripts {term!r} do not fit an array of {rank} dimensions")
    return [*before, *range(-spare, 0), *after]


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if len(given.split(",")) != len(ranks):
        raise ArgumentError(f"the einsum subscripts {subscripts!r} are not for {len(ranks)} operands")
    inputs = [_labels(term, rank) for term, rank in zip(given.split(","), ranks, strict=True)]
    counts = Counter(label for labels in inputs for label in labels)
    spare = sum(isinstance(label, int) for label in counts)
    if not arrow:
        wanted = "..." + "".join(sorted(label for label in counts if isinstance(label, str) and counts[label] == 1))
    output = _labels(wanted, len(wanted.replace("...", "")) + spare)
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise ArgumentError(f"each letter of the einsum output {wanted!r} should appear once, and in an input")
    return inputs, output


def _without_repeats(x: Tensor, labels: Labels) -> tuple[Tensor, Labels]:
    for label in dict.fromkeys(labels):
        while len(axes := [axis for axis, other in enumerate(labels) if other == label][:2]) == 2:
            basic.require(x.shape[axes[0]] == x.shape[axes[1]], f"the axes labelled {label} differ in size")
            x = xp.diagonal(x, 0, *axes)
            labels = [*(other for axis, other in enumerate(labels) if axis not in axes), label]
    return x, labels


def _summed(x: Tensor, labels: Labels, kept: Sequence[Hashable]) -> tuple[Tensor, Labels]:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return xp.sum(x, axes, x.dtype), [label for label in labels if label in kept]


def _cheapest_pair(terms: Sequence[Labels], output: Labels) -> tuple[int, int]:
    """Sizes may be unknown, so this counts axes: those that the product loops over, then those that it keeps."""

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        own = {*terms[pair[0]], *terms[pair[1]]}
        later = {*output, *(label for at, labels in enumerate(terms) if at not in pair for label in labels)}
        return len(own), len(own & later)

    return min(itertools.combinations(range(len(terms)), 2), key=cost)


@implements(np.einsum, aliasing="maybe_view")
def einsum(subscripts: Any, *operands: Any, dtype: Any = None, optimize: Any = False) -> Tensor:
    if not isinstance(subscripts, str):
        raise UnsupportedError("einsum is supported with its subscripts as a string")
    arrays = in_common_dtype(*operands) if dtype is None else [xp.astype(x, dtype, casting="safe") for x in operands]
    inputs, output = _parse(subscripts, [x.ndim for x in arrays])
    pending = list(map(_without_repeats, arrays, inputs))
    while len(pending) > 1:
        first, second = _cheapest_pair([labels for _, labels in pending], output)
        (x, labels), (total, held) = pending.pop(second), pending.pop(first)
        later = [*output, *(label for _, others in pending for label in others)]
        (total, held), (x, labels) = _summed(total, held, later + labels), _summed(x, labels, later + held)
        shared = [label for label in held if label in labels]
        sizes = {s: basic.broadcast_shapes([total.shape[held.index(s)]], [x.shape[labels.index(s)]])[0] for s in shared}
        total, x = (
            basic.broadcast_to(side, map(sizes.get, names, side.shape)) for side, names in ((total, held), (x, labels))
        )
        batch, summed = [s for s in shared if s in later], [s for s in shared if s not in later]
        pairs = ([[names.index(s) for s in group] for names in (held, labels)] for group in (batch, summed))
        pending.insert(0, (_contract(total, x, *pairs), batch + [s for s in held + labels if s not in shared]))
    total, held = _summed(*pending[0], output)
    return basic.transpose(total, (axis_of(held.index(label), total.ndim) for label in output))
