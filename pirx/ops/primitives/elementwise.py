"""The elementwise primitives. Operands share one dtype, and each has the result's shape or rank 0."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.errors import OperandError, UnsupportedError, fault
from pirx.ir import Dim, Effect, TensorType, dims
from pirx.ir.inference import ANY, Operand, Rule
from pirx.ir.types import BOOL, I64, SHORT_NAMES, Array
from pirx.ops import basic
from pirx.ops.basic import cast, masked, select, sum_to_rank
from pirx.ops.primitive import Linear, Primitive, all_primitives, primitive, register, sample
from pirx.ops.tensor import Tensor, apply

FLOATS, INTEGERS, NUMBERS, ALL = "f", "iu", "iuf", "biuf"
_MAX_KNOWN_COEFFICIENT = 2**31  # dimensions never wrap around, so they describe only values far from doing so
_FINITE_SLOPES = ("add", "subtract", "negative", "minimum", "maximum")
Derivative = Callable[..., Any]
"""Maps the gradient, the result and the operands to the gradient of one operand."""

_DECIDE: dict[str, Callable[[Dim, Dim], bool | None]] = {
    "equal": dims.equal,
    "not_equal": lambda a, b: None if (same := dims.equal(a, b)) is None else not same,
    "less_equal": dims.less_equal,
    "less": lambda a, b: dims.less_equal(a + 1, b),
    "greater_equal": lambda a, b: dims.less_equal(b, a),
    "greater": lambda a, b: dims.less_equal(b + 1, a),
}


def common_shape(rule: Rule, types: Sequence[TensorType]) -> tuple[Dim, ...]:
    """The shape of those `types` that have one."""
    shape: tuple[Dim, ...] = ()
    for type_ in types:
        if type_.shape:
            shape = rule.same_shape(shape, type_.shape) if shape else type_.shape
    return shape


def _known_result(name: str, a: Dim, b: Dim) -> Dim | None:
    if name in _DECIDE:
        verdict = _DECIDE[name](a, b)
        return None if verdict is None else int(verdict)
    if name not in dims.OPERATIONS:
        return None
    result = dims.OPERATIONS[name](a, b)
    numbers = [result] if isinstance(result, int) else result.terms.values()
    return result if all(abs(number) < _MAX_KNOWN_COEFFICIENT for number in numbers) else None


def _is_finite_constant(x: Tensor) -> bool:
    constant = basic.constant_content(x)
    return constant is not None and bool(np.isfinite(constant).all())


def _flat(*arguments: Tensor) -> None:
    """The derivative of what is constant between its jumps."""


class Elementwise(Primitive):
    """NumPy's ufunc of the same name."""

    def __init__(self, kinds: str, derivatives: Sequence[Derivative], kernel: Any, gives_bool: bool = False) -> None:
        super().__init__()
        self.kinds, self.derivatives, self.kernel, self.gives_bool = kinds, derivatives, kernel, gives_bool
        names = [name for dtype, name in SHORT_NAMES.items() if dtype.kind in kinds]
        self.samples = [sample(*[f"{name}[n]"] * self.min_operands) for name in names]
        self.samples += [sample(*[f"{names[-1]}[2,n]", f"{names[-1]}[]"][-self.min_operands :])]

    def result_type(self, rule: Rule, *operands: Operand) -> TensorType:
        types = [rule.tensor(operand, self.kinds) for operand in operands]
        dtype = rule.same_dtype(*types)
        return TensorType(BOOL if self.gives_bool else dtype, common_shape(rule, types))

    def jvp(self, position: int, tangent: Tensor, out: Tensor, *operands: Tensor) -> Tensor | None:
        if not self.derivatives:
            raise UnsupportedError(f"`{self.name}` has no gradient")
        part: Tensor | None = self.derivatives[position](tangent, out, *operands)
        has_finite_slope = self.name in _FINITE_SLOPES or (
            self.name == "multiply" and _is_finite_constant(operands[1 - position])
        )
        return part if part is None or has_finite_slope else masked(tangent, part)

    def vjp(self, position: int, grad: Tensor, out: Tensor, *operands: Tensor) -> Tensor | None:
        part = self.jvp(position, grad, out, *operands)  # each element has one slope, whichever way it is applied
        return None if part is None else sum_to_rank(part, operands[position])


class Unary(Elementwise):
    def infer(self, rule: Rule, x: Operand) -> TensorType:
        if self.name == "negative" and x.known is not None:
            rule.known = _known_result("subtract", 0, x.known)
        return self.result_type(rule, x)


class Binary(Elementwise):
    def infer(self, rule: Rule, x: Operand, y: Operand) -> TensorType:
        result = self.result_type(rule, x, y)
        if x.known is not None and y.known is not None:
            rule.known = _known_result(self.name.removeprefix("checked_"), x.known, y.known)
        return result


def _define(name: str, kinds: str, *derivatives: Derivative, kernel: Any = None, gives_bool: bool = False) -> None:
    ufunc = getattr(np, name, None)
    cls = Binary if ufunc is not None and ufunc.nin == 2 else Unary
    register(name, cls(kinds, derivatives, kernel or ufunc, gives_bool))


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, np.ravel(x).tolist()), np.float64, x.size).reshape(x.shape).astype(x.dtype)


def _power(x: Array, y: Array) -> Any:
    """A negative integer exponent counts as 0. A scalar exponent is spread out, since NumPy has short cuts for one."""
    x, y = (np.array(side) for side in np.broadcast_arrays(x, np.maximum(y, 0) if y.dtype.kind == "i" else y))
    result = np.power(x, y)
    return np.where((y == 0.5) & (np.isinf(x) | (x == 0)), np.abs(x), result) if x.dtype.kind == "f" else result


def _share(g: Tensor, high: Tensor, low: Tensor) -> Tensor:
    """The gradient of an extreme, for the operand that wins where `high > low`. A tie splits it."""
    return select(high > low, g, select(high == low, g * 0.5, 0))


def _over_square(x: Tensor, y: Tensor) -> Tensor:
    """`x / (x * x + y * y)`, though the squares may overflow or vanish."""
    length = basic.elementwise("hypot", x, y)
    return masked(1 / length, x / length / length)


def _power_exponent(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * masked(out, out * apply("log", select(x == 0, 1, x)))


def _power_base(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
    lower = x ** (y - 1)
    return g * masked(lower, masked(y, y * lower))


_define("add", NUMBERS, lambda g, out, x, y: g, lambda g, out, x, y: g)
_define("subtract", NUMBERS, lambda g, out, x, y: g, lambda g, out, x, y: -g)
_define("multiply", NUMBERS, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
_define("divide", FLOATS, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y)
_define("floor_divide", NUMBERS, _flat, _flat)
_define("remainder", NUMBERS, lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y))
_define("fmod", NUMBERS, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.trunc(x / y))
_define("power", NUMBERS, _power_base, _power_exponent, kernel=_power)
_define("minimum", NUMBERS, lambda g, out, x, y: _share(g, y, x), lambda g, out, x, y: _share(g, x, y))
_define("maximum", NUMBERS, lambda g, out, x, y: _share(g, x, y), lambda g, out, x, y: _share(g, y, x))
_define("arctan2", FLOATS, lambda g, _, x, y: g * _over_square(y, x), lambda g, _, x, y: -g * _over_square(x, y))
_define("hypot", FLOATS, lambda g, out, x, y: g * masked(out, x / out), lambda g, out, x, y: g * masked(out, y / out))
_define("copysign", FLOATS, lambda g, out, x, y: g * np.sign(x) * np.sign(out), _flat)
_define("nextafter", FLOATS, lambda g, out, x, y: g, _flat)

_define("negative", NUMBERS, lambda g, out, x: -g)
_define("absolute", NUMBERS, lambda g, out, x: g * np.sign(x))
_define("sign", NUMBERS, _flat)
_define("sqrt", FLOATS, lambda g, out, x: g * 0.5 / out)
_define("cbrt", FLOATS, lambda g, out, x: g / (3 * out * out))
_define("exp", FLOATS, lambda g, out, x: g * out)
_define("exp2", FLOATS, lambda g, out, x: g * out * math.log(2))
_define("expm1", FLOATS, lambda g, out, x: g * np.exp(x))
_define("log", FLOATS, lambda g, out, x: g / x)
_define("log2", FLOATS, lambda g, out, x: g / (x * math.log(2)))
_define("log10", FLOATS, lambda g, out, x: g / (x * math.log(10)))
_define("log1p", FLOATS, lambda g, out, x: g / (x + 1))
_define("sin", FLOATS, lambda g, out, x: g * np.cos(x))
_define("cos", FLOATS, lambda g, out, x: -g * np.sin(x))
_define("tan", FLOATS, lambda g, out, x: g * (1 + out * out))
_define("arcsin", FLOATS, lambda g, out, x: g / np.sqrt(1 - x * x))
_define("arccos", FLOATS, lambda g, out, x: -g / np.sqrt(1 - x * x))
_define("arctan", FLOATS, lambda g, out, x: g / (1 + x * x))
_define("sinh", FLOATS, lambda g, out, x: g * np.cosh(x))
_define("cosh", FLOATS, lambda g, out, x: g * np.sinh(x))
_define("tanh", FLOATS, lambda g, out, x: g * (1 - out * out))
_define("arcsinh", FLOATS, lambda g, out, x: g / np.hypot(x, 1))
_define("arccosh", FLOATS, lambda g, out, x: g / np.sqrt(x - 1) / np.sqrt(x + 1))
_define("arctanh", FLOATS, lambda g, out, x: g / (1 - x * x))
_define("erf", FLOATS, lambda g, out, x: g * np.exp(-x * x) * (2 / math.sqrt(math.pi)), kernel=_erf)

for _name in ("floor", "ceil", "trunc", "rint"):
    _define(_name, FLOATS, _flat)
for _name in ("isnan", "isinf", "signbit"):
    _define(_name, FLOATS, gives_bool=True)
for _name in _DECIDE:
    _define(_name, ALL, gives_bool=True)
for _name in ("logical_and", "logical_or", "logical_xor", "logical_not"):
    _define(_name, "b")
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"):
    _define(_name, INTEGERS)


class Checked(Binary):
    """Arithmetic on two `i64[]` that stand for Python ints. A result past 64 bits is a fault."""

    effect = Effect.MAY_FAULT

    def __init__(self, function: Callable[[int, int], int]) -> None:
        def kernel(x: Array, y: Array) -> Any:
            result = function(int(x), int(y))
            if not -(2**63) <= result < 2**63:
                raise fault("OverflowError", "a Python int has grown past 64 bits")
            return np.int64(result)

        super().__init__("i", (), kernel)
        self.samples = [sample(7, 3), sample(-2, 62), sample(0, 0)]

    def result_type(self, rule: Rule, *operands: Operand) -> TensorType:
        if any(operand.type != TensorType(I64) for operand in operands):
            raise OperandError(f"it takes two {TensorType(I64)}")
        return TensorType(I64)

    def check_data(self, x: Tensor, y: Tensor) -> None:
        """Python's ints have no limit, so one that is never read need not fit."""


def _bounded_power(base: int, exponent: int) -> int:
    """A negative exponent counts as 0. Past 64, only its parity matters to a result that fits."""
    return int(base ** max(min(exponent, 64 + exponent % 2), 0))


register("checked_add", Checked(operator.add))
register("checked_subtract", Checked(operator.sub))
register("checked_multiply", Checked(operator.mul))
register("checked_power", Checked(_bounded_power))


@primitive("where")
class Where(Linear):
    """`x` where `condition` holds, else `y`."""

    samples = (
        sample("bool[n,2]", "f32[n,2]", "f32[n,2]"),
        sample("bool[n]", "f64[]", "f64[n]"),
        sample("bool[]", "i8[n]", "i8[]"),
        sample("bool[n]", "bool[n]", "bool[n]"),
    )

    def infer(self, rule: Rule, condition: Operand, x: Operand, y: Operand) -> TensorType:
        types = rule.tensor(condition, "b"), rule.tensor(x, ANY), rule.tensor(y, ANY)
        result = TensorType(rule.same_dtype(*types[1:]), common_shape(rule, types))
        if not result.shape and (condition.known is not None or x.known == y.known):
            rule.known = x.known if condition.known else y.known
        return result

    def kernel(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)

    def vjp(self, position: int, grad: Tensor, out: Tensor, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
        zero = cast(0, grad.dtype)
        sides = (grad, zero) if position == 1 else (zero, grad)
        return sum_to_rank(apply("where", condition, *sides), x if position == 1 else y)


ELEMENTWISE = frozenset(["where", "cast", *(each.name for each in all_primitives() if type(each) in (Unary, Binary))])
"""The primitives that make each element of the result from those at its place, and never fault on data."""
