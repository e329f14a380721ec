"""What ONNX's rules share."""

from __future__ import annotations

from pirx.interop.onnx.dtypes import DTYPE_OF_CODE
from pirx.interop.rules import UnsupportedAttributeError, rules_of
from pirx.ir.types import DType

rule = rules_of("onnx")


def dtype_of(code: int) -> DType:
    if code not in DTYPE_OF_CODE:
        raise UnsupportedAttributeError(f"ONNX's data type {code} is not supported")
    return DTYPE_OF_CODE[code]
