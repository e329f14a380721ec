"""Fourier transforms on pairs of real tensors, as float64 matrix products over the factors of the length."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

from pirx.ir.types import F64, I64
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, require, select
from pirx.ops.composites.arguments import part, pick, smaller, xp
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.tensor import Size, Tensor, as_tensor

_MAX_DIRECT = 256
"""Up to this length, one product with the whole matrix is faster than several small ones."""


@dataclass(frozen=True, eq=False)
class Complex:
    real: Tensor
    imag: Tensor | None = None
    """None stands for zeros."""

    @property
    def parts(self) -> list[Tensor]:
        return [self.real, basic.zeros_like(self.real) if self.imag is None else self.imag]

    def map(self, function: Callable[[Tensor], Tensor]) -> Complex:
        """For a linear `function` with real coefficients."""
        return Complex(function(self.real), None if self.imag is None else function(self.imag))

    def times(self, other: Complex, multiply: Callable[..., Tensor] = operator.mul) -> Complex:
        c, d = other.parts
        if self.imag is None:
            return Complex(multiply(self.real, c), multiply(self.real, d))
        a, b = self.parts
        return Complex(multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c))

    def conjugate(self) -> Complex:
        return Complex(self.real, None if self.imag is None else -self.imag)


def _roots(turns: Tensor, length: Size) -> Complex:
    """`exp(-2 pi i turns / length)`."""
    angles = cast(basic.iota(length), F64) * (-2 * math.pi) / length
    return Complex(xp.cos(angles), xp.sin(angles)).map(lambda table: pick(table, turns % length, 0))


def _fitted(x: Tensor, length: Size) -> Tensor:
    """Cut, or padded with zeros, along its last axis."""
    last = x.ndim - 1
    used = smaller(x.shape[last], length)
    padded = basic.pad(part(x, last, 0, used), {last: (0, length - used)})
    return basic.ensure_shape(padded, (*x.shape[:last], length))


def _direct(x: Complex, bins: Size) -> Complex:
    length = x.real.shape[-1]
    return x.times(_roots(xp.outer(basic.iota(length), basic.iota(bins)), length), operator.matmul)


def _factored(x: Complex, rows: Size, columns: Size, inner: Callable[[Complex, Size], Complex]) -> Complex:
    """Cooley and Tukey's step: transforms of `rows` elements, a twist, and transforms of `columns`."""
    grid = x.map(lambda each: xp.matrix_transpose(basic.reshape(each, (*each.shape[:-1], rows, columns))))
    twist = _roots(xp.outer(basic.iota(columns), basic.iota(rows)), as_size(rows * columns))
    done = inner(inner(grid, rows).times(twist).map(xp.matrix_transpose), columns)
    return done.map(lambda each: merge_axes(xp.matrix_transpose(each), each.ndim - 2, each.ndim))


def _chirped(x: Complex, bins: Size) -> Complex:
    """Bluestein's algorithm: any length, as a circular convolution whose length is a square."""
    length = x.real.shape[-1]
    if isinstance(length, int):
        side: Size = math.isqrt(2 * length) + 1
    else:
        side = as_size(cast(xp.sqrt(cast(2 * length, F64)), I64) + 1)
    total = as_size(side * side)

    def chirp(at: Tensor) -> Complex:
        return _roots(at * at, as_size(2 * length))

    def forward(signal: Complex) -> Complex:
        return _factored(signal, side, side, _direct)

    spectrum = forward(x.times(chirp(basic.iota(length))).map(lambda each: _fitted(each, total)))
    response = forward(chirp(xp.minimum(basic.iota(total), total - basic.iota(total))).conjugate())
    convolved = forward(spectrum.times(response).conjugate()).conjugate()
    return convolved.map(lambda each: _fitted(each, bins) / total).times(chirp(basic.iota(bins)))


def _forward(x: Complex, bins: Size) -> Complex:
    length = x.real.shape[-1]
    if isinstance(length, int) and length <= _MAX_DIRECT:
        return _direct(x, bins)
    limit = min(math.isqrt(length), _MAX_DIRECT) if isinstance(length, int) else 1
    rows = next((factor for factor in range(limit, 1, -1) if length % factor == 0), None)
    if rows is None:
        return _chirped(x, bins)
    return _factored(x, rows, length // rows, _forward).map(lambda each: _fitted(each, bins))


def transform(x: Complex, axis: int, length: Size, is_inverse: bool = False, is_onesided: bool = False) -> Complex:
    """The unscaled transform along `axis`, which is first cut or padded to `length`. The result is float64."""
    require(as_tensor(length) > 0, "the length of a Fourier transform should be positive, not {}", length)
    last = x.real.ndim - 1
    signal = x.map(lambda each: _fitted(basic.move_axis(cast(each, F64), axis, last), length))
    result = _forward(signal.conjugate() if is_inverse else signal, length // 2 + 1 if is_onesided else length)
    return (result.conjugate() if is_inverse else result).map(lambda each: basic.move_axis(each, last, axis))


def real_signal(x: Complex, axis: int, length: Size, is_inverse: bool = True) -> Tensor:
    """As `transform`, of a spectrum that holds one half. Each bin but the first and the middle one counts twice."""
    half = x.map(lambda each: part(each, axis, 0, smaller(each.shape[axis], length // 2 + 1)))
    weights = select(2 * basic.positions(half.real, axis) % length == 0, cast(1, F64), 2)
    return transform(half.map(lambda each: each * weights), axis, length, is_inverse).real


def frames(x: Tensor, axis: int, length: Size, step: Size) -> Tensor:
    """`x` with `[frames, length]` in place of `axis`."""
    size = x.shape[axis]
    require(as_tensor(step) > 0, "the step between frames should be positive, not {}", step)
    require(as_tensor(length) <= size, "a signal of {} samples is shorter than a frame of {}", size, length)
    starts = basic.iota((size - length) // step + 1) * step
    return pick(x, basic.expand_dims(starts, [1]) + basic.iota(length), axis)
