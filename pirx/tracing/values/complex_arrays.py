"""Which NumPy functions are right on complex arrays, and the views of such an array's parts."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.ops.basic import from_parts, parts_of, reshape
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor
from pirx.tracing.core.containers import reachable
from pirx.tracing.values.traced import Lens, Traced

_NAMES = """T accumulate all angle any append argmax argmin argsort argwhere around array array_equal array_split
    asanyarray asarray ascontiguousarray asfortranarray astype at atleast_1d atleast_2d atleast_3d block
    broadcast_arrays broadcast_to c_ choose column_stack complex128 complex64 compress concat concatenate conj conjugate
    copy copyto count_nonzero cross cumprod cumsum cumulative_prod cumulative_sum delete diag diag_indices_from diagflat
    diagonal diff dot dsplit dstack ediff1d einsum empty empty_like expand_dims extract eye fftshift fill fill_diagonal
    flatnonzero flatten flip fliplr flipud full full_like hsplit hstack identity ifftshift imag inner insert iscomplex
    iscomplexobj isreal isrealobj itemsize kron mT matmul matrix_transpose max mean meshgrid mgrid min moveaxis
    multi_dot nbytes ndim nonzero norm ogrid ones ones_like operator outer pad permute_dims place polyval prod put
    put_along_axis putmask r_ ravel real reduce reduceat repeat reshape resize result_type roll rollaxis rot90 round
    select shape size sliding_window_view sort split squeeze stack std sum swapaxes take take_along_axis tensordot tile
    trace transpose trapezoid tril tril_indices_from triu triu_indices_from unstack var vdot vecdot vector_norm vsplit
    vstack where zeros zeros_like"""
TAKE_COMPLEX = frozenset(_NAMES.split())
"""Besides the ufuncs. Any other composite was written for real numbers, so it is called in NumPy or refused."""


def _is_complex(item: Any) -> bool:
    if isinstance(item, Traced | Tensor | np.ndarray | np.generic):
        return bool(item.dtype.kind == "c")
    return isinstance(item, complex)


def require_real(name: str, *items: Any) -> None:
    if name not in TAKE_COMPLEX and any(map(_is_complex, reachable(*items, into_objects=False))):
        raise UnsupportedError(f"`{name}` is not supported on complex numbers")


def part_view(array: Traced, name: str) -> Traced:
    """`array.real` or `array.imag`, through which a write reaches the array."""

    def get(z: Tensor) -> Tensor:
        return parts_of(z)[name == "imag"]

    def put(z: Tensor, part: Tensor) -> Tensor:
        return from_parts(part, z.imag) if name == "real" else from_parts(z.real, part)

    return array.seen_through(get(array.read()), Lens(get, put)).made_by(operator.attrgetter(name), array)


def _other_form(x: Tensor) -> Tensor:
    """Complex numbers as floats side by side along the last axis, or such floats as complex numbers."""
    *leading, count = x.shape
    if x.dtype.kind == "c":
        return reshape(xp.stack(parts_of(x), -1), [*leading, 2 * count])
    pairs = reshape(x, [*leading, count // 2, 2])
    return from_parts(pairs[..., 0], pairs[..., 1])


def paired_view(array: Traced) -> Traced:
    """`array.view(dtype)`, between a complex dtype and that of its parts."""
    return array.seen_through(_other_form(array.read()), Lens(_other_form, lambda _, content: _other_form(content)))
