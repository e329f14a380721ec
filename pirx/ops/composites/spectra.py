"""The Fourier transforms of NumPy and SciPy, which a program calls: the shapes that they give, and portable forms."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from pirx.errors import UnsupportedError
from pirx.ir.types import F64, complex_dtype, part_dtype
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, from_parts, parts_of
from pirx.ops.composites import fourier
from pirx.ops.composites.arguments import as_array, as_float, as_list, axis_of, by_sign, one_of, xp
from pirx.ops.library import PORTABLE, SHAPES, Portable
from pirx.ops.tensor import Size, Tensor, as_tensor


class _Kind(NamedTuple):
    is_inverse: bool
    takes_half: bool = False
    """Whether its last axis holds one half of a symmetric spectrum."""
    gives_half: bool = False


_KINDS = {
    "fft": _Kind(False),
    "ifft": _Kind(True),
    "rfft": _Kind(False, gives_half=True),
    "irfft": _Kind(True, takes_half=True),
    "hfft": _Kind(False, takes_half=True),
    "ihfft": _Kind(True, gives_half=True),
}


class _Plan(NamedTuple):
    x: Tensor
    lengths: dict[int, Size]
    """By axis. The last is the one that may be halved."""
    norm: str | None


def _default_length(kind: _Kind, x: Tensor, axis: int, is_last: bool) -> Size:
    return as_size(2 * (x.shape[axis] - 1)) if kind.takes_half and is_last else x.shape[axis]


def _one_axis(kind: _Kind, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> _Plan:
    x = as_array(a)
    axis = axis_of(axis, x.ndim)
    return _Plan(x, {axis: _default_length(kind, x, axis, True) if n is None else as_size(n)}, norm)


def _many_axes(kind: _Kind, a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> _Plan:
    x, sizes = as_array(a), None if s is None else [as_size(size) for size in as_list(s)]
    chosen = [axis_of(axis, x.ndim) for axis in (range(-len(sizes or x.shape), 0) if axes is None else as_list(axes))]
    if not chosen or len(set(chosen)) != len(chosen) or len(sizes or chosen) != len(chosen):
        raise UnsupportedError("a portable Fourier transform takes distinct axes, with one length for each")
    lengths = {axis: _default_length(kind, x, axis, axis == chosen[-1]) for axis in chosen}
    for axis, size in zip(chosen, sizes or (), strict=False):
        basic.require(size >= -1, "invalid number of data points ({}) specified", size)
        lengths[axis] = by_sign(size, lambda axis=axis: x.shape[axis], lambda size=size: size)  # type: ignore[misc]
    return _Plan(x, lengths, norm)


def _two_axes(kind: _Kind, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> _Plan:
    return _many_axes(kind, a, s, axes, norm)


def _shapes(kind: _Kind, plan: Any, /, *args: Any, **kwargs: Any) -> list[list[Size]]:
    x, lengths, _ = plan(kind, *args, **kwargs)
    if kind.gives_half:
        last = list(lengths)[-1]
        lengths[last] = as_size(lengths[last] // 2 + 1)
    return [[lengths.get(axis, size) for axis, size in enumerate(x.shape)]]


def _transformed(kind: _Kind, plan: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    x, lengths, norm = plan(kind, *args, **kwargs)
    one_of("norm", norm, None, "backward", "ortho", "forward")
    dtype, (*others, last) = complex_dtype(x.dtype if x.dtype.kind == "c" else as_float(x).dtype), lengths
    signal = fourier.Complex(*parts_of(x)) if x.dtype.kind == "c" else fourier.Complex(x)
    for axis in others if kind.takes_half else (last, *others):
        signal = fourier.transform(signal, axis, lengths[axis], kind.is_inverse, kind.gives_half and axis == last)
    if kind.takes_half:
        signal = fourier.Complex(fourier.real_signal(signal, last, lengths[last], kind.is_inverse))
    count = functools.reduce(xp.multiply, (cast(as_tensor(length), F64) for length in lengths.values()))
    if norm == "ortho" or (norm == "forward") != kind.is_inverse:
        signal = signal.map(lambda part: part / (xp.sqrt(count) if norm == "ortho" else count))
    return cast(signal.real, part_dtype(dtype)) if kind.takes_half else cast(from_parts(*signal.parts), dtype)


for _stem, _kind in _KINDS.items():
    for _suffix, _plan in (("", _one_axis), ("2", _two_axes), ("n", _many_axes)):
        for _module in ("numpy", "scipy") if hasattr(np.fft, _stem + _suffix) else ():
            SHAPES[f"{_module}.fft.{_stem}{_suffix}"] = functools.partial(_shapes, _kind, _plan)
            PORTABLE[f"{_module}.fft.{_stem}{_suffix}"] = Portable(
                functools.partial(_transformed, _kind, _plan), takes_complex=True
            )
