"""The C for one element of each elementwise primitive. csrc/runtime/scalar.h has the functions that it calls."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from pirx.ir.types import BOOL, DTYPES, F32, F64, SHORT_NAMES, DType, part_dtype
from pirx.native.codegen.nodes import Apply, Node, Pick, Scalar

F16 = DTYPES["f16"]


def stored_type(dtype: DType) -> str:
    """The C type of an element in memory."""
    return "u8" if dtype == BOOL else "u16" if dtype == F16 else SHORT_NAMES[dtype]


def held_type(dtype: DType) -> str:
    """The C type of an element in a variable."""
    return "int" if dtype == BOOL else "f32" if dtype == F16 else SHORT_NAMES[dtype]


def loaded(dtype: DType, place: str) -> str:
    return f"({place} != 0)" if dtype == BOOL else f"px_from_half({place})" if dtype == F16 else place


def assignment(dtype: DType, place: str, code: str) -> str:
    return f"{place} = px_to_half({code});" if dtype == F16 else f"{place} = {code};"


def integer_literal(number: int) -> str:
    """An i64, which wraps around."""
    number = (number + 2**63) % 2**64 - 2**63
    return "INT64_MIN" if number == -(2**63) else str(number) if number >= 0 else f"({number})"


def literal(value: Any, dtype: DType) -> Scalar:
    number = np.asarray(value).astype(dtype).item()
    if dtype.kind == "c":
        real, imag = (literal(part, part_dtype(dtype)) for part in (number.real, number.imag))
        return Scalar(dtype, f"px_complex_{held_type(real.dtype)}({real.code}, {imag.code})", number)
    if dtype.kind != "f":
        return Scalar(dtype, f"(({held_type(dtype)}){integer_literal(int(number))})", number)
    suffix = "" if dtype == F64 else "f"
    if math.isfinite(number):
        mantissa, exponent = abs(number).hex().split("p")
        size = f"{mantissa.rstrip('0')}p{exponent}{suffix}"
    else:
        size = f'__builtin_nan{suffix}("")' if math.isnan(number) else f"__builtin_inf{suffix}()"
    return Scalar(dtype, f"(-{size})" if math.copysign(1, number) < 0 else size, number)


def extreme(dtype: DType, lowest: bool) -> Scalar:
    if dtype.kind == "f":
        return literal(-np.inf if lowest else np.inf, dtype)
    return literal(dtype.type(np.iinfo(dtype).min if lowest else np.iinfo(dtype).max), dtype)


# In these tables, $T is the operands' C type and $F the suffix of the C library's functions for it.
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_SHARED = {name: f"{{0}} {sign} {{1}}" for name, sign in _COMPARISONS.items()} | {
    "floor_divide": "px_floor_divide_$T({0}, {1})",
    "remainder": "px_remainder_$T({0}, {1})",
    "fmod": "px_fmod_$T({0}, {1})",
}
_BITWISE = {f"{{}}_{name}": f"{{0}} {sign} {{1}}" for name, sign in (("and", "&"), ("or", "|"), ("xor", "^"))}
_BOOL = _SHARED | {name.format("logical"): code for name, code in _BITWISE.items()} | {"logical_not": "!{0}"}
_INTEGER = (
    _SHARED
    | {name.format("bitwise"): code for name, code in _BITWISE.items()}
    | {name: f"px_{name}_$T({{0}}, {{1}})" for name in ("add", "subtract", "multiply", "power")}
    | {name: f"px_{name}_$T({{0}}, {{1}})" for name in ("left_shift", "right_shift")}
    | {
        "minimum": "{0} < {1} ? {0} : {1}",
        "maximum": "{0} > {1} ? {0} : {1}",
        "negative": "px_subtract_$T(0, {0})",
        "absolute": "px_absolute_$T({0})",
        "sign": "({0} > 0) - ({0} < 0)",
        "invert": "~{0}",
    }
)
_LIBRARY = "sqrt cbrt exp2 expm1 log2 log10 log1p sin cos tan sinh cosh erf floor ceil trunc rint"
_FLOAT = (
    _SHARED
    | {name: f"__builtin_{name}$F({{0}})" for name in _LIBRARY.split()}
    | {name: f"px_{name}_$T({{0}})" for name in ("exp", "log", "tanh")}
    | {f"arc{name}": f"__builtin_a{name}$F({{0}})" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
    | {name: f"__builtin_{name}$F({{0}}, {{1}})" for name in ("hypot", "copysign", "nextafter")}
    | {
        "add": "{0} + {1}",
        "subtract": "{0} - {1}",
        "multiply": "{0} * {1}",
        "divide": "{0} / {1}",
        "power": "__builtin_pow$F({0}, {1})",
        "arctan2": "__builtin_atan2$F({0}, {1})",
        "minimum": "px_minimum_$T({0}, {1})",
        "maximum": "px_maximum_$T({0}, {1})",
        "negative": "-{0}",
        "absolute": "__builtin_fabs$F({0})",
        "sign": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}",
        "isnan": "{0} != {0}",
        "isinf": "__builtin_fabs$F({0}) == __builtin_inf$F()",
        "signbit": "px_bits_$T({0}) >> (8 * sizeof($T) - 1)",
    }
)
_OWN_IN_FLOAT32 = "erf log2 log10 log1p exp2 expm1 sinh cosh"
_FLOAT32 = _FLOAT | {name: f"px_{name}_f32({{0}})" for name in _OWN_IN_FLOAT32.split()}
_GIVES_BOOL = {*_COMPARISONS, "isnan", "isinf", "signbit"}
_COSTLY = re.compile(r"/|\b(?!px_maximum|px_minimum|__builtin_fabs)\w+\(")
_BEATS = {"minimum": "<", "maximum": ">"}
_POWERS = {  # each is as close to the true value as `pow` is
    0.5: "{0} == -__builtin_inf$F() ? -{0} : __builtin_sqrt$F({0} + 0)",
    1.0: "{0}",
    2.0: "{0} * {0}",
    -1.0: "1 / {0}",
}
_FLOAT32_POWERS = _POWERS | {3.0: "(f64){0} * {0} * {0}", 4.0: "((f64){0} * {0}) * ((f64){0} * {0})"}


def _extreme_template(name: str, args: tuple[Node, ...]) -> str:
    """Of 0.0 and -0.0, NumPy gives the second, but in float16 the first. Beside a literal, one comparison will do."""
    order = (1, 0) if args[0].dtype == F16 else (0, 1)
    (loser, winner), beats = (f"{{{at}}}" for at in order), _BEATS[name]
    first, second = (getattr(args[at], "constant", None) for at in order)
    if first is not None and not math.isnan(first):
        return f"{loser} {beats} {winner} ? {loser} : {winner}"
    if second is not None and not math.isnan(second):
        return f"{winner} {beats}{'=' * (second == 0)} {loser} ? {winner} : {loser}"
    return f"px_{name}_$T({loser}, {winner})"


def is_cheap(node: Node) -> bool:
    """Whether the outermost step of `node` is about one instruction: it gathers, divides and calls nothing."""
    return not isinstance(node, Pick) and not (isinstance(node, Apply) and _COSTLY.search(node.template))


def has_short_power(exponent: Node) -> bool:
    """Whether a power to this exponent is a few quick operations."""
    return getattr(exponent, "constant", None) in (_POWERS if exponent.dtype == F64 else _FLOAT32_POWERS)


def _float_template(name: str, args: tuple[Node, ...]) -> str:
    is_double = args[0].dtype == F64
    last = args[-1].constant if isinstance(args[-1], Scalar) else None
    powers = _POWERS if is_double else _FLOAT32_POWERS
    if name == "power" and last in powers:
        return powers[last]
    if name in _BEATS:
        return _extreme_template(name, args)
    if name == "nextafter" and args[0].dtype == F16:
        return "px_next_half({0}, {1})"
    return (_FLOAT if is_double else _FLOAT32)[name]


def elementwise(name: str, *args: Node) -> Node:
    """The primitive `name`, which is in ELEMENTWISE but is not `cast`."""
    if name == "where":
        return Apply(args[1].dtype, "{0} ? {1} : {2}", args)
    dtype = args[0].dtype
    template = _float_template(name, args) if dtype.kind == "f" else (_BOOL if dtype == BOOL else _INTEGER)[name]
    template = template.replace("$T", held_type(dtype)).replace("$F", "" if dtype == F64 else "f")
    if name in _GIVES_BOOL:
        return Apply(BOOL, template, args)
    return Apply(dtype, f"px_round_half((f32)({template}))" if dtype == F16 else template, args)


def cast(node: Node, dtype: DType) -> Node:
    if node.dtype == dtype:
        return node
    if dtype == BOOL:
        template = "{0} != 0"
    elif dtype == F16:
        template = "px_round_half({0})"
    elif node.dtype.kind == "f" and dtype.kind != "f":
        template = f"px_truncate_{'u64' if dtype == np.uint64 else 'i32' if np.can_cast(dtype, 'i4') else 'i64'}({{0}})"
    else:
        template = f"({held_type(dtype)}){{0}}"
    return Apply(dtype, template, (node,))


def widened(node: Node) -> Node:
    """`node` in the dtype that sums are kept in."""
    return cast(node, F32) if node.dtype == F16 else node
