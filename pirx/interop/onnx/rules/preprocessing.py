"""The steps of a scikit-learn pipeline that prepare its features."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.errors import UnsupportedError
from pirx.interop.onnx.rules.common import rule
from pirx.interop.onnx.rules.scores import ML, samples
from pirx.interop.rules import UnsupportedAttributeError, choice, few
from pirx.ir.types import F32, F64, I64, Array
from pirx.ops import basic
from pirx.ops.basic import cast, select
from pirx.ops.composites.arguments import flat, part, pick, smaller, xp
from pirx.ops.composites.rearranging import merge_axes
from pirx.ops.tensor import Tensor, as_tensor

rule(f"{ML}Binarizer")(lambda x, *, threshold=0.0: cast(x > threshold, x.dtype))


@rule("pirx.Columns")
def _columns(x: Tensor, *, count: int) -> tuple[Tensor, ...]:
    """The leaves of the dicts that a `ZipMap` makes. Like Python's floats, they have 64 bits."""
    rows = samples(x, F64)
    return tuple(xp.unstack(basic.ensure_shape(rows, (rows.shape[0], few(count, "the list of classes"))), axis=1))


@rule(f"{ML}Scaler")
def _scaler(x: Tensor, *, offset: Any = (0.0,), scale: Any = (1.0,)) -> Tensor:
    x = x if x.dtype.kind == "f" else cast(x, F32)
    return cast((x - np.array(offset, F32)) * np.array(scale, F32), F32)


@rule(f"{ML}Normalizer")
def _normalizer(x: Tensor, *, norm: str = "MAX") -> Tensor:
    x = cast(x, F32)
    if choice("norm", norm, "MAX", "L1", "L2") == "MAX":
        size = xp.max(x, -1, keepdims=True)
    else:
        size = xp.sum(abs(x), -1, keepdims=True) if norm == "L1" else xp.sqrt(xp.sum(x * x, -1, keepdims=True))
    return select(size == 0, x, x / size)


@rule(f"{ML}Imputer")
def _imputer(
    x: Tensor,
    *,
    imputed_value_floats: Any = (),
    imputed_value_int64s: Any = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Tensor:
    is_float = x.dtype.kind == "f"
    missing = replaced_value_float if is_float else replaced_value_int64
    values = np.array(imputed_value_floats if is_float else imputed_value_int64s, x.dtype)
    return select(xp.isnan(x) if np.isnan(missing) else x == missing, basic.broadcast_to(values, x.shape), x)


@rule(f"{ML}ArrayFeatureExtractor")
def _extract(x: Tensor, indices: Tensor) -> Tensor:
    basic.require(indices >= 0, "the index of a feature is negative", error="IndexError")
    return pick(xp.atleast_2d(x), flat(indices), max(x.ndim - 1, 1))


@rule(f"{ML}FeatureVectorizer")
def _vectorize(*xs: Tensor, inputdimensions: Any) -> Tensor:
    def fitted(x: Tensor, width: int) -> Tensor:
        rows = samples(merge_axes(x, 1, x.ndim) if x.ndim > 2 else x)
        used = smaller(rows.shape[1], width)
        return basic.pad(part(rows, 1, 0, used), {1: (0, width - used)})

    return xp.concatenate([fitted(*pair) for pair in zip(xs, inputdimensions, strict=True)], 1)


@rule(f"{ML}OneHotEncoder")
def _one_hot(x: Tensor, *, cats_int64s: Any, zeros: int = 1) -> Tensor:
    is_hot = cast(x, I64)[..., None] == np.array(cats_int64s, I64)
    if not zeros:
        basic.require(xp.any(is_hot, -1), "a value is none of the categories that the model knows")
    return cast(is_hot, F32)


def _listed(attrs: dict[str, Any], stem: str) -> Array:
    for suffix, dtype in (("int64s", I64), ("floats", F32), ("tensor", None)):
        if (given := attrs.pop(f"{stem}_{suffix}", None)) is not None and not isinstance(given, dict):
            return np.array(given, dtype).ravel()
    raise UnsupportedAttributeError(f"its {stem} are missing, or are strings")


@rule(f"{ML}LabelEncoder", "default_string")
def _label_encoder(
    x: Tensor, *, default_int64: int = -1, default_float: float = -0.0, default_tensor: Any = None, **attrs: Any
) -> Tensor:
    keys, values = _listed(attrs, "keys"), _listed(attrs, "values")
    if attrs or len(keys) != len(values) or not len(keys):
        raise UnsupportedError("it should have one list of keys, and as many values")
    default = default_float if values.dtype.kind == "f" else default_int64
    keys, firsts = np.unique(keys, return_index=True)
    at = xp.minimum(xp.searchsorted(keys, x), len(keys) - 1)
    found = pick(as_tensor(keys), at, 0)
    fallback = np.array(default if default_tensor is None else default_tensor, values.dtype).reshape(())
    return select((found == x) | (xp.isnan(found) & xp.isnan(x)), pick(as_tensor(values[firsts]), at, 0), fallback)
