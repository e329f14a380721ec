"""What ONNX's rules share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from pirx.interop.onnx.dtypes import HELD_AS
from pirx.interop.rules import UnsupportedAttributeError, rules_of
from pirx.ir.types import DTYPES, F32, DType
from pirx.ops.basic import cast
from pirx.ops.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])
_F16 = DTYPES["f16"]
rule = rules_of("onnx")


def _recast(item: Any, source: DType, target: DType) -> Any:
    return cast(item, target) if isinstance(item, Tensor) and item.dtype == source else item


def arithmetic(names: str, ignored: str = "") -> Callable[[F], F]:
    """As `rule`, for an op of several steps. It computes float16 in float32 and rounds once, as ONNX Runtime does."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def widening(*operands: Any, **attrs: Any) -> Any:
            floats = (item.dtype for item in operands if isinstance(item, Tensor) and item.dtype.kind == "f")
            if next(floats, None) != _F16:
                return function(*operands, **attrs)
            results = function(*(_recast(item, _F16, F32) for item in operands), **attrs)
            return tuple(_recast(item, F32, _F16) for item in (results if isinstance(results, tuple) else [results]))

        rule(names, ignored)(widening)
        return function

    return decorate


def dtype_of(code: int) -> DType:
    if code not in HELD_AS:
        raise UnsupportedAttributeError(f"ONNX's data type {code} is not supported")
    return HELD_AS[code]
