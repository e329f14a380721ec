"""Operators and ufuncs on Tensors: NumPy 2's promotion for arrays, and Python's own rules between Python numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentTypeError, fault
from pirx.ir import dims
from pirx.ir.registry import REGISTRY
from pirx.ir.types import BOOL, C128, DTYPES, F64, I64, DType, as_dtype
from pirx.ops.basic import broadcast, cast, require, select, strong
from pirx.ops.dispatch import FUNCTIONS, ON_COMPLEX, implements
from pirx.ops.tensor import Tensor, apply, as_tensor, is_weak

OPERATOR_UFUNCS: dict[Callable[..., Any], np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.invert: np.invert,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_ON_BOOLS = {
    **dict.fromkeys(("add", "maximum", "bitwise_or"), "logical_or"),
    **dict.fromkeys(("multiply", "minimum", "bitwise_and"), "logical_and"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
_ROUNDING = ("floor", "ceil", "trunc")
_U64 = DTYPES["u64"]
_PYTHON_KINDS = {"i": int, "u": int, "f": float, "c": complex}


def _kind(item: Any) -> Any:
    """What NumPy promotes `item` as: a dtype, or the class of a Python number."""
    if type(item) is int:
        return int
    tensor = as_tensor(item)
    return _PYTHON_KINDS.get(tensor.dtype.kind, BOOL) if tensor.weak else tensor.dtype


def result_type(*items: Any) -> DType:
    """`np.result_type`, for arrays, numbers and Tensors."""
    kinds = [_kind(item) for item in items]
    return as_dtype(np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds)))


def convert(item: Any, dtype: DType) -> Tensor:
    """`item` in `dtype`. As in NumPy, a Python int that does not fit is an error, where an array would wrap around."""
    if isinstance(item, int) and dtype.kind in "fc":
        item = float(item)
    tensor = as_tensor(item)
    if tensor.weak and tensor.dtype.kind in "iu" and dtype.kind in "iu" and tensor.dtype != dtype:
        own, wanted = np.iinfo(tensor.dtype), np.iinfo(dtype)
        low, high = (own.min, own.max) if tensor.known is None else dims.bounds(tensor.known)
        message = f"Python integer {{}} out of bounds for {dtype}"
        if max(low, own.min) < wanted.min:
            require(
                apply("greater_equal", tensor, cast(wanted.min, tensor.dtype)), message, tensor, error="OverflowError"
            )
        if min(high, own.max) > wanted.max:
            require(apply("less_equal", tensor, cast(wanted.max, tensor.dtype)), message, tensor, error="OverflowError")
    return cast(tensor, dtype)


def promote(ufunc: np.ufunc, *operands: Any, dtype: Any = None) -> list[Tensor]:
    """`operands` in the dtypes of the loop that NumPy picks for `ufunc`. They are not broadcast."""
    kinds = (*map(_kind, operands), *[None] * ufunc.nout)
    fixed = {} if dtype is None else {"signature": (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)}
    try:
        loop = ufunc.resolve_dtypes(kinds, **fixed)  # type: ignore[arg-type]
    except TypeError as error:
        raise ArgumentTypeError(str(error)) from None
    return [convert(operand, as_dtype(wanted)) for operand, wanted in zip(operands, loop, strict=False)]


def _compare_integers(name: str, a: Tensor, b: Tensor) -> Tensor:
    """Exactly, whatever their dtypes."""
    for number, other in ((a, b), (b, a)):
        limits = np.iinfo(other.dtype)
        if number.weak and number.array is not None and limits.min <= int(number.array) <= limits.max:
            return apply(name, *broadcast(cast(a, other.dtype), cast(b, other.dtype)))
    common = np.result_type(a.dtype, b.dtype)
    if common.kind != "f":
        return apply(name, *broadcast(cast(a, common), cast(b, common)))
    signed, when_negative = (a, getattr(np, name)(-1, 0)) if b.dtype == _U64 else (b, getattr(np, name)(0, -1))
    return select(signed < 0, when_negative, apply(name, *broadcast(cast(a, _U64), cast(b, _U64))))


def _are_alike(operands: Sequence[Any]) -> bool:
    """Whether they are strong Tensors of one type, which need no promotion or broadcasting."""
    return all(type(item) is Tensor and not item.weak and item.type == operands[0].type for item in operands)


@functools.cache
def _keeps_dtype(ufunc: np.ufunc, dtype: DType) -> bool:
    """Whether `ufunc` on floats of `dtype` is just its primitive."""
    has_loop = any(loop.startswith(dtype.char * ufunc.nin + "->") for loop in ufunc.types)
    return dtype.kind == "f" and has_loop and not ufunc.__name__.startswith("logical_")


def _is_square_root(base: Tensor, exponent: Tensor) -> bool:
    """Some versions of NumPy take `sqrt` for a scalar exponent of 0.5, which differs from `pow` at -inf and -0.0."""
    if not base.ndim or exponent.ndim or exponent.array is None or exponent.array != 0.5:
        return False
    with np.errstate(invalid="ignore"):
        return bool(np.isnan(np.power(np.full(2, -np.inf, base.dtype), exponent.array)[0]))


def call_ufunc(ufunc: np.ufunc, *operands: Any, dtype: Any = None) -> Tensor:
    """A ufunc that has a primitive of its name."""
    name = ufunc.__name__
    if len(operands) != ufunc.nin:
        raise ArgumentTypeError(f"{name} takes {ufunc.nin} operands, not {len(operands)}")
    if dtype is None and _are_alike(operands) and _keeps_dtype(ufunc, operands[0].dtype):
        return apply(name, *operands)
    if dtype is not None and (ufunc in COMPARISONS or name.startswith("logical_")) and as_dtype(dtype) != BOOL:
        raise ArgumentTypeError(f"{name} gives bools, not {as_dtype(dtype)}")
    if ufunc in COMPARISONS and all(np.dtype(_kind(operand)).kind in "iu" for operand in operands):
        return _compare_integers(name, *map(as_tensor, operands))
    if name.startswith("logical_"):
        return apply(name, *broadcast(*(cast(operand, BOOL) for operand in operands)))
    tensors = promote(ufunc, *operands, dtype=dtype)
    kind = tensors[0].dtype.kind
    if kind == "c":
        return apply(name, *broadcast(*tensors))
    if (kind != "f" and name in _ROUNDING) or (kind in "bu" and name == "absolute"):
        return tensors[0]
    if kind != "f" and name in ("isnan", "isinf"):
        tensors = [cast(tensors[0], F64)]
    if kind == "i" and name == "power":
        require(tensors[1] >= 0, "Integers to negative integer powers are not allowed.")
    if kind == "f" and name == "power" and _is_square_root(*tensors):
        return apply("sqrt", tensors[0])
    return apply(_ON_BOOLS.get(name, name) if kind == "b" else name, *broadcast(*tensors))


@implements(np.positive)
def _positive(x: Any) -> Tensor:
    return promote(np.positive, x)[0]


def _array_power(base: Any, exponent: Any) -> Tensor:
    """`**`, for which NumPy has short cuts with dtypes and special values of their own."""
    if type(exponent) is int and exponent == -1 and (z := as_tensor(base)).ndim and z.dtype.kind == "c":
        reciprocal: Tensor = FUNCTIONS[np.reciprocal].function(z)
        return reciprocal
    if not is_weak(base) and type(exponent) in (int, float) and exponent in (2, 0.5):
        base = as_tensor(base)
        base = cast(base, (np.ones((1,) * base.ndim, base.dtype)[()] ** exponent).dtype)
        if exponent == 2:
            return apply("multiply", base, base)
        if base.ndim:
            return apply("sqrt", base)
    return call_ufunc(np.power, base, exponent)


def _require_divisor(divisor: Tensor) -> None:
    require(apply("not_equal", divisor, cast(0, divisor.dtype)), "division by zero", error="ZeroDivisionError")


def _python_floats(function: Callable[..., Any], tensors: Sequence[Tensor]) -> Tensor:
    if function in (operator.truediv, operator.floordiv, operator.mod):
        _require_divisor(tensors[1])
    result: Tensor = function(*tensors)
    if function is operator.pow:
        finite = [_is_finite(tensor) for tensor in (result, *tensors)]
        message = "{} ** {} is not a finite real number"
        require(finite[0] | ~(finite[1] & finite[2]), message, *tensors, error="ArithmeticError")
    return result


def _python_complex(function: Callable[..., Any], numbers: Sequence[Any]) -> Tensor:
    if function not in _ON_PYTHON_COMPLEX:
        raise ArgumentTypeError(f"the operator `{function.__name__}` is not defined for complex numbers")
    tensors = [convert(number, C128) for number in numbers]
    if function is operator.truediv:
        _require_divisor(tensors[1])
        quotient: Tensor = ON_COMPLEX["divide"](*tensors, by_reciprocal=False)
        return quotient
    result: Tensor = function(*tensors)
    if function is operator.pow:
        message = "this power of a complex number is not finite, or its base is not"
        require(_is_finite(result) & _is_finite(tensors[0]), message, error="ArithmeticError")
        is_regular = (tensors[0] != 0) | (tensors[1].imag == 0)
        require(is_regular, "0.0 to a negative or complex power", error="ZeroDivisionError")
    if function is operator.abs:
        require(_is_finite(result) | ~_is_finite(tensors[0]), "absolute value too large", error="OverflowError")
    return result


def _is_finite(x: Tensor) -> Tensor:
    return ~(apply("isinf", x) | apply("isnan", x)) if x.dtype.kind == "c" else abs(x) < np.inf


def _python_ints(function: Callable[..., Any], a: Tensor, b: Tensor | None = None) -> Tensor:
    """Python's ints have no limit, so a result past 64 bits is a fault."""
    ufunc = OPERATOR_UFUNCS[function]
    if b is None:
        if function in (operator.pos, operator.invert):
            return a if function is operator.pos else apply("checked_subtract", -1, a)
        negated = apply("checked_subtract", 0, a)
        return negated if function is operator.neg else apply("maximum", a, negated)
    if function is operator.pow:
        message = "an int to the power {} is a float; write the base as a float"
        require(b >= 0, message, b, error="NotImplementedError")
    if function in (operator.lshift, operator.rshift):
        require(b >= 0, "negative shift count")
    if function in (operator.floordiv, operator.mod):
        _require_divisor(b)
    if function is operator.floordiv and a.known is None and b.known in (None, -1):
        require((a != -(2**63)) | (b != -1), "the result does not fit in 64 bits", error="OverflowError")
    if function is operator.lshift:
        return apply("checked_multiply", a, apply("checked_power", 2, b))
    checked = f"checked_{ufunc.__name__}"
    return apply(checked if checked in REGISTRY else ufunc.__name__, a, b)


def _compare_int_with_float(name: str, numbers: Sequence[Any]) -> Tensor:
    """Python compares them exactly, though past 2**53 an int may round to a float that it is not equal to."""
    rounded = [convert(number, F64) for number in numbers]
    result = apply(name, *rounded)
    if any(number.known is not None if isinstance(number, Tensor) else abs(number) < 2**53 for number in numbers):
        return result
    if any(type(number) is int and not -(2**63) <= number < 2**63 for number in numbers):
        raise fault("OverflowError", "a traced Python int has 64 bits; write this one as a float")
    # The float 2**63 is above every int that rounds to it.
    signs = [cast(as_tensor(number).dtype == F64, I64) for number in numbers]
    whole = apply(name, *(cast(number, I64) for number in numbers))
    exact = select(rounded[0] == 2.0**63, apply(name, *signs), whole)
    return select(rounded[0] == rounded[1], exact, result)


def _python_operator(function: Callable[..., Any], operands: Sequence[Any]) -> Tensor:
    numbers = [item.array.item() if isinstance(item, Tensor) and item.array is not None else item for item in operands]
    if not any(isinstance(number, Tensor) for number in numbers):
        try:
            return as_tensor(function(*numbers))
        except ZeroDivisionError:
            pass  # the check below faults only if its region runs
    kinds = {np.dtype(_kind(number)).kind for number in numbers}
    if "c" in kinds:
        return Tensor(_python_complex(function, numbers).content, weak=True)
    is_negative_power = function is operator.pow and not isinstance(numbers[1], Tensor) and numbers[1] < 0
    if kinds >= {"i", "f"} and OPERATOR_UFUNCS[function] in COMPARISONS:
        result = _compare_int_with_float(OPERATOR_UFUNCS[function].__name__, numbers)
    elif "f" in kinds or function is operator.truediv or is_negative_power:
        result = _python_floats(function, [convert(number, F64) for number in numbers])
    elif OPERATOR_UFUNCS[function] in COMPARISONS or (kinds == {"b"} and function in _BITWISE):
        result = call_ufunc(OPERATOR_UFUNCS[function], *numbers)
    elif any(isinstance(number, int) and not -(2**63) <= number < 2**63 for number in numbers):
        raise fault("OverflowError", "a traced Python int has 64 bits; use np.uint64 for arithmetic that wraps around")
    else:
        result = _python_ints(function, *(strong(cast(number, I64)) for number in numbers))
    return Tensor(result.content, weak=True)


_BITWISE = (operator.and_, operator.or_, operator.xor)
_ON_PYTHON_COMPLEX = [
    getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "pow", "neg", "pos", "abs", "eq", "ne")
]


def _call_operator(function: Callable[..., Any], *operands: Any) -> Tensor:
    if all(map(is_weak, operands)):
        return _python_operator(function, operands)
    if function is operator.pow:
        return _array_power(*operands)
    result: Tensor = FUNCTIONS[OPERATOR_UFUNCS[function]].function(*operands)
    return result


def register_ufuncs() -> None:
    """Give every primitive that is named after a ufunc to that ufunc, and every operator its composite."""
    for name in REGISTRY:
        ufunc = getattr(np, name, None)
        if isinstance(ufunc, np.ufunc) and ufunc.signature is None:
            implements(ufunc)(functools.partial(call_ufunc, ufunc))
    for function in OPERATOR_UFUNCS:
        implements(function)(functools.partial(_call_operator, function))
