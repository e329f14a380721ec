"""Fourier transforms, and the complex tensors between them, which are pairs of real ones."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from pirx.interop.paddle.rules import elementwise, indexing, reductions, tensors  # noqa: F401  (extended below)
from pirx.interop.paddle.rules.common import rule
from pirx.interop.rules import RULES, choice
from pirx.ir.types import F64, DType
from pirx.ops import basic
from pirx.ops.basic import cast
from pirx.ops.composites import fourier
from pirx.ops.composites.arguments import product, xp
from pirx.ops.composites.fourier import Complex
from pirx.ops.composites.rearranging import scattered
from pirx.ops.tensor import Size, Tensor

_REAL_DTYPES = {"complex64": "float32", "complex128": "float64"}


def _complex(x: Tensor | Complex) -> Complex:
    return x if isinstance(x, Complex) else Complex(x)


def _scaled(x: Complex, lengths: list[Size], normalization: str, forward: bool, dtype: DType) -> Complex:
    total = cast(product(lengths), F64)
    if choice("normalization", normalization, "backward", "forward", "ortho") == "ortho":
        return x.map(lambda each: cast(each / xp.sqrt(total), dtype))
    return x.map(lambda each: cast(each / total if (normalization == "forward") == forward else each, dtype))


def _along(x: Complex, axes: Any, forward: bool) -> Complex:
    return functools.reduce(lambda x, axis: fourier.transform(x, axis, x.real.shape[axis], not forward), axes, x)


@rule("fft_c2c fft_r2c")
def _fft(x: Any, *, axes: Any, normalization: str, forward: bool, onesided: bool = False) -> Complex:
    signal = _complex(x)
    lengths = [signal.real.shape[axis] for axis in axes]
    spectrum = _along(fourier.transform(signal, axes[-1], lengths[-1], not forward, onesided), axes[:-1], forward)
    return _scaled(spectrum, lengths, normalization, forward, signal.real.dtype)


@rule("fft_c2r")
def _real_fft(x: Complex, *, axes: Any, normalization: str, forward: bool, last_dim_size: int = 0) -> Tensor:
    lengths = [*(x.real.shape[axis] for axis in axes[:-1]), last_dim_size or 2 * (x.real.shape[axes[-1]] - 1)]
    signal = fourier.real_signal(_along(x, axes[:-1], forward), axes[-1], lengths[-1], not forward)
    return _scaled(Complex(signal), lengths, normalization, forward, x.real.dtype).real


@rule("frame")
def _frame(x: Tensor, *, frame_length: int, hop_length: int, axis: int) -> Tensor:
    if choice("axis", axis, 0, -1) == 0:
        return fourier.frames(x, 0, frame_length, hop_length)
    return xp.matrix_transpose(fourier.frames(x, x.ndim - 1, frame_length, hop_length))


@rule("overlap_add")
def _overlap_add(x: Tensor, *, hop_length: int, axis: int) -> Tensor:
    rows = xp.moveaxis(x, (0, 1), (-2, -1)) if choice("axis", axis, 0, -1) == 0 else xp.matrix_transpose(x)
    *batch, count, length = rows.shape
    at = basic.iota(count)[:, None] * hop_length + basic.iota(length)
    total = scattered(basic.full((*batch, (count - 1) * hop_length + length), 0, x.dtype), (..., at), rows, "add")
    return xp.moveaxis(total, -1, axis)


rule("complex")(lambda real, imag: Complex(*xp.broadcast_arrays(real, imag)))
rule("as_complex")(lambda x: Complex(x[..., 0], x[..., 1]))
rule("as_real")(lambda x: xp.stack(x.parts, -1))
rule("real")(lambda x: _complex(x).real)
rule("imag")(lambda x: _complex(x).parts[1])
rule("conj")(lambda x: x.conjugate() if isinstance(x, Complex) else x)
rule("angle")(lambda x: xp.arctan2(*_complex(x).parts[::-1]))


def _is_complex(item: Any) -> bool:
    return any(map(_is_complex, item)) if isinstance(item, list) else isinstance(item, Complex)


def _extend(names: str, on_complex: Callable[..., Any]) -> None:
    """`on_complex(real_rule, *operands, **attrs)` takes over where an operand or the dtype is complex."""

    def extended(real_rule: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real_rule)
        def either(*operands: Any, **attrs: Any) -> Any:
            if _is_complex(list(operands)) or attrs.get("dtype") in _REAL_DTYPES:
                return on_complex(real_rule, *operands, **attrs)
            return real_rule(*operands, **attrs)

        return either

    for name in (f"pd_op.{name}" for name in names.split()):
        RULES[name] = dataclasses.replace(RULES[name], function=extended(RULES[name].function))


def _on_each_part(real_rule: Callable[..., Tensor], x: Any, *rest: Any, **attrs: Any) -> Complex:
    sides = map(list, zip(*(_complex(item).parts for item in x), strict=True)) if isinstance(x, list) else x.parts
    return Complex(*(real_rule(side, *rest, **attrs) for side in sides))


def _sum(real_rule: Callable[..., Tensor], a: Any, b: Any) -> Complex:
    return Complex(*map(real_rule, _complex(a).parts, _complex(b).parts))


def _quotient(real_rule: Callable[..., Tensor], a: Any, b: Any) -> Complex:
    size = xp.hypot(*_complex(b).parts)
    return _complex(a).times(_complex(b).conjugate().map(lambda each: each / size)).map(lambda each: each / size)


def _cast(real_rule: Callable[..., Tensor], x: Any, *, dtype: str) -> Any:
    if dtype in _REAL_DTYPES:
        return _complex(x).map(lambda each: cast(each, _REAL_DTYPES[dtype]))
    return real_rule(xp.hypot(*x.parts) if dtype == "bool" else x.real, dtype=dtype)


def _scale(real_rule: Callable[..., Tensor], x: Complex, factor: Tensor, **attrs: Any) -> Complex:
    return Complex(real_rule(x.real, factor, **attrs), real_rule(x.parts[1], factor, **attrs | {"bias": 0.0}))


_extend("reshape transpose squeeze unsqueeze flatten slice strided_slice concat stack tile roll flip", _on_each_part)
_extend("gather index_select mean assign", _on_each_part)
_extend("add subtract", _sum)
_extend("multiply", lambda real_rule, a, b: _complex(a).times(_complex(b)))
_extend("divide", _quotient)
_extend("cast", _cast)
_extend("scale", _scale)
_extend("abs", lambda real_rule, x: xp.hypot(*x.parts))
_extend("shape shape64 numel", lambda real_rule, x: real_rule(x.real))
