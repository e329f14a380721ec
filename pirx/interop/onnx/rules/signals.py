"""Fourier transforms, as float64 matrix products, so quadratic in the length. The last axis is (real, imaginary)."""

from __future__ import annotations

import math
from typing import Any

from pirx.errors import OperandError
from pirx.interop.onnx.rules.common import rule
from pirx.interop.rules import integers, sizes
from pirx.ir.types import F64
from pirx.ops import basic
from pirx.ops.basic import cast, require, select
from pirx.ops.composites.arguments import axis_of, part, pick, smaller, xp
from pirx.ops.tensor import Size, Tensor, as_tensor


def _parts(x: Tensor) -> list[Tensor]:
    if x.dims[-1] not in (1, 2):
        raise OperandError(f"the last size of a signal should be 1 or 2, not {x.dims[-1]}")
    return [cast(pick(x, index, x.ndim - 1), F64) for index in range(x.shape[-1])]


def _transform(parts: list[Tensor], length: Size, bins: Size, sign: int) -> list[Tensor]:
    """Along the last axis, which stands for `length` elements: the first ones, or all of them and then zeros."""
    require(as_tensor(length) > 0, "the length of a Fourier transform should be positive, not {}", length)
    turns = xp.outer(basic.iota(parts[0].shape[-1]), basic.iota(bins)) % length
    angles = cast(basic.iota(length), F64) * (sign * 2 * math.pi) / length
    cosines, sines = pick(xp.cos(angles), turns, 0), pick(xp.sin(angles), turns, 0)
    if len(parts) == 1:
        return [parts[0] @ cosines, parts[0] @ sines]
    return [parts[0] @ cosines - parts[1] @ sines, parts[0] @ sines + parts[1] @ cosines]


def _require_real(parts: list[Tensor]) -> None:
    if len(parts) > 1:
        raise OperandError("a one-sided transform takes a real signal")


@rule("DFT")
def _dft(
    x: Tensor, given: Any = None, along: Any = None, *, node: Any, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    if node.opset >= 20:
        axis = -2 if along is None else integers(along)[0]
    axis, last = axis_of(axis, x.ndim), x.ndim - 2
    if axis > last:
        raise OperandError("the last axis holds the real and imaginary parts, and cannot be transformed")
    gives_real, size = inverse and onesided, x.shape[axis]
    length = sizes(given)[0] if given is not None else 2 * (size - 1) if gives_real else size
    used = smaller(size, length // 2 + 1 if gives_real else length)
    parts = [basic.move_axis(part(each, axis, 0, used), axis, last) for each in _parts(x)]
    if gives_real:  # each bin but the first and the middle one stands for its mirror image too
        weights = select(2 * basic.iota(used) % length == 0, cast(1, F64), 2)
        parts = [each * weights for each in parts]
    elif onesided:
        _require_real(parts)
    results = _transform(parts, length, length // 2 + 1 if onesided and not inverse else length, 1 if inverse else -1)
    result = basic.move_axis(xp.stack(results[: 1 if gives_real else 2], -1), last, axis)
    return cast(result / length if inverse else result, x.dtype)


@rule("STFT")
def _stft(x: Tensor, hop: Tensor, window: Any = None, given: Any = None, *, onesided: int = 1) -> Tensor:
    if x.ndim == 2:  # as PyTorch exports it
        x = basic.expand_dims(x, [2])
    size, step, parts = x.shape[1], sizes(hop)[0], _parts(x)
    length = sizes(given)[0] if given is not None else size if window is None else window.shape[0]
    require(as_tensor(step) > 0, "the step between frames should be positive, not {}", step)
    require(as_tensor(length) <= size, "a signal of {} samples is shorter than a frame of {}", size, length)
    starts = basic.iota((size - length) // step + 1) * step
    frames = [pick(each, basic.expand_dims(starts, [1]) + basic.iota(length), 1) for each in parts]
    if window is not None:
        frames = [each * basic.ensure_shape(cast(window, F64), [length]) for each in frames]
    if onesided:
        _require_real(frames)
    return cast(xp.stack(_transform(frames, length, length // 2 + 1 if onesided else length, -1), -1), x.dtype)
