"""NumPy's views of raw memory: `.strides`, `as_strided` and `.view(dtype)`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pirx.ir.types import as_dtype, part_dtype
from pirx.ops import basic
from pirx.ops.composites.arguments import product
from pirx.ops.tensor import Tensor, apply, as_tensor
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import DECLINED, model
from pirx.tracing.environment.reads import environment
from pirx.tracing.values import complex_arrays
from pirx.tracing.values.lifting import holds_traced, read_only, scattering, to_tensors, to_traced
from pirx.tracing.values.traced import Lens, Traced, number


def strides_of(array: Traced) -> tuple[Any, ...]:
    if not (array.is_contiguous or environment().lies_in_order(array)):
        raise refusal("how this array lies in memory is not known", "Take a `.copy()`, or use `sliding_window_view`.")
    shape = array.read().shape
    basic.require(as_tensor(product(shape)) > 0, "the strides of an empty array are arbitrary")
    return tuple(number(basic.as_size(product(shape[axis + 1 :]) * array.itemsize)) for axis in range(len(shape)))


@model(as_strided, "f(x, (len(x) - k + 1, k), x.strides * 2)", "f(m, m.shape[::-1], m.strides[::-1])")
def _strided_view(x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> Any:
    if not holds_traced(x, shape, strides):
        return DECLINED
    array = to_traced(x)
    own = strides_of(array)
    sizes = list(map(basic.as_size, to_tensors(array.shape if shape is None else shape)))
    if strides is None and shape is not None:
        raise refusal("`as_strided` is not supported with a shape and no strides", "Use `reshape`.")
    positions, steps = as_tensor(np.int64(0)), list(to_tensors(own if strides is None else strides))
    for size, stride in zip(sizes, steps, strict=True):
        basic.require(as_tensor(stride) % array.itemsize == 0, "a stride of {} is no whole number of elements", stride)
        positions = positions[..., None] + basic.iota(size) * (basic.as_size(stride) // array.itemsize)
    basic.require(basic.reduce("reduce_all", positions >= 0, range(len(sizes))), "this view starts before its array")

    def get(parent: Tensor) -> Tensor:
        return apply("gather", basic.reshape(parent, [parent.size]), positions, axis=0)

    view = array.seen_through(get(array.read()), read_only(scattering(get)))  # it may hold an element twice
    return view.made_by(as_strided, array, sizes, steps, subok, writeable)


def _reinterpreted(x: Tensor, dtype: Any) -> Tensor:
    return basic.cast(x, dtype) if (x.dtype.kind == "f") == (dtype.kind == "f") else apply("bitcast", x, dtype=dtype)


def view_as(array: Traced, dtype: Any = None) -> Any:
    dtype = None if dtype is np.ndarray else dtype
    old, new = array.dtype, array.dtype if dtype is None else as_dtype(dtype)
    is_pairing = any(whole.kind == "c" and part == part_dtype(whole) for whole, part in ((old, new), (new, old)))
    if is_pairing and array.ndim and np.dtype(dtype).isnative:
        strides_of(array)  # NumPy needs the last axis to have no gaps
        return complex_arrays.paired_view(array).made_by(np.ndarray.view, array, new)
    is_possible = old.itemsize == new.itemsize and {old.kind, new.kind} <= set("iuf") and np.float16 not in (old, new)
    if (old != new and not is_possible) or not np.dtype(new if dtype is None else dtype).isnative:
        raise refusal(f"a view of {old} as {np.dtype(dtype)} is not supported", "Keep the size of an element.")
    content = _reinterpreted(array.read(), new)
    if array.storage is None:
        return number(content)
    lens = Lens(lambda parent: _reinterpreted(parent, new), lambda _, written: _reinterpreted(written, old))
    return array.seen_through(content, lens).made_by(np.ndarray.view, array, new)
