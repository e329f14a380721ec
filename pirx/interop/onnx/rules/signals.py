"""Fourier transforms and the mel scale. The last axis of a signal is (real) or (real, imaginary)."""

from __future__ import annotations

from typing import Any

from pirx.errors import OperandError
from pirx.interop.axes import for_axes
from pirx.interop.lowerer import Node
from pirx.interop.onnx.rules.common import dtype_of, rule
from pirx.interop.rules import scalar, sizes
from pirx.ir.types import F64
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites import fourier
from pirx.ops.composites.arguments import pick, xp
from pirx.ops.composites.fourier import Complex
from pirx.ops.tensor import Tensor


def _signal(x: Tensor, must_be_real: bool) -> Complex:
    if x.dims[-1] not in (1, 2):
        raise OperandError(f"the last size of a signal should be 1 or 2, not {x.dims[-1]}")
    if must_be_real and x.dims[-1] == 2:
        raise OperandError("a one-sided transform takes a real signal")
    return Complex(*(cast(pick(x, index, x.ndim - 1), F64) for index in range(x.shape[-1])))


@rule("DFT")
def _dft(
    x: Tensor, given: Any = None, along: Any = None, *, node: Node, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Any:
    gives_real, signal = inverse and onesided, _signal(x, bool(onesided and not inverse))

    def transformed(axes: list[int]) -> Tensor:
        if axes[0] == x.ndim - 1:
            raise OperandError("the last axis holds the real and imaginary parts, and cannot be transformed")
        size = x.shape[axes[0]]
        length = sizes(given)[0] if given is not None else 2 * (size - 1) if gives_real else size
        if gives_real:
            parts = [fourier.real_signal(signal, axes[0], length)]
        else:
            parts = fourier.transform(signal, axes[0], length, bool(inverse), bool(onesided)).parts
        return xp.stack([cast(each / length if inverse else each, x.dtype) for each in parts], -1)

    return for_axes(axis if node.opset < 20 else -2 if along is None else along, x.ndim, transformed)


@rule("STFT")
def _stft(x: Tensor, hop: Tensor, window: Any = None, given: Any = None, *, onesided: int = 1) -> Tensor:
    signal = _signal(basic.expand_dims(x, [2]) if x.ndim == 2 else x, bool(onesided))  # PyTorch leaves the axis out
    length = sizes(given)[0] if given is not None else x.shape[1] if window is None else window.shape[0]
    framed = signal.map(lambda each: fourier.frames(each, 1, length, sizes(hop)[0]))
    if window is not None:
        framed = framed.map(lambda each: each * basic.ensure_shape(cast(window, F64), [length]))
    spectrum = fourier.transform(framed, 2, length, is_onesided=bool(onesided))
    return xp.stack([cast(each, x.dtype) for each in spectrum.parts], -1)


@rule("MelWeightMatrix")
def _mel_weights(
    bands: Tensor, length: Tensor, rate: Tensor, lowest: Tensor, highest: Tensor, *, output_datatype: int = 1
) -> Tensor:
    count, samples = sizes([bands, length])
    low, high = (xp.log10(1 + cast(scalar(edge), F64) / 700) for edge in (lowest, highest))
    hertz = 700 * (xp.power(10, low + basic.iota(count + 2) * ((high - low) / (count + 2))) - 1)
    edges, at = xp.floor((samples + 1) * hertz / scalar(rate)), basic.iota(samples // 2 + 1)[:, None]
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    slope = select(at < centre, (at - left) / (centre - left), (right - at) / (right - centre))
    return cast(select(at == centre, 1, select((at > left) & (at < right), slope, 0)), dtype_of(output_datatype))
