"""ONNX's codes for the dtypes that pirx has."""

from pirx.ir.types import DTYPES

_NAMES = {1: "f32", 2: "u8", 3: "i8", 4: "u16", 5: "i16", 6: "i32", 7: "i64", 9: "bool", 10: "f16", 11: "f64"}
DTYPE_OF_CODE = {code: DTYPES[name] for code, name in (_NAMES | {12: "u32", 13: "u64"}).items()}
CODE_OF_DTYPE = {dtype: code for code, dtype in DTYPE_OF_CODE.items()}
BFLOAT16 = 16
HELD_AS = DTYPE_OF_CODE | {BFLOAT16: DTYPES["f32"]}
"""The dtype in which pirx holds each type that it reads."""
STORED_AS = DTYPE_OF_CODE | {BFLOAT16: DTYPES["u16"]}
"""The dtype of each type's bytes in a file."""
NIBBLES = {21: DTYPES["u8"], 22: DTYPES["i8"]}
"""The 4-bit integers, and what holds them where they are only dequantized."""
