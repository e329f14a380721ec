"""Operators and ufuncs on Tensors, against NumPy and Python, on known content and through a program."""

import itertools
import operator

import numpy as np
import pytest

import pirx
from pirx import PirxError
from pirx.ir import Builder
from pirx.ir.types import DTYPES, type_of
from pirx.ops.arithmetic import OPERATOR_UFUNCS
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.interpreter import interpret
from pirx.ops.primitive import all_primitives
from pirx.ops.tensor import Tensor, as_tensor, building, is_weak
from tests.support.native import build
from tests.support.samples import random_array

NUMBERS = (True, 0, 2, -3, 300, 0.5, -2.0)
UFUNCS = [getattr(np, d.name) for d in all_primitives() if isinstance(getattr(np, d.name, None), np.ufunc)]


def through_program(function, operands):
    builder = Builder()
    with building(builder):
        inputs = [builder.add_input(type_of(np.asarray(item)), f"x{i}") for i, item in enumerate(operands)]
        result = FUNCTIONS[function].function(*map(Tensor, inputs, map(is_weak, operands)))
        builder.program.outputs = [result.value]
    return interpret(builder.program, [np.asarray(item) for item in operands])[0]


def at_once(function, operands):
    return FUNCTIONS[function].function(*(item if is_weak(item) else as_tensor(item) for item in operands)).array


def assert_like_numpy(function, operands, ways=(at_once, through_program)):
    try:
        with np.errstate(all="ignore"):
            want = np.asarray(function(*operands))
    except (TypeError, ValueError, ArithmeticError):
        want = None
    for way in ways:
        if want is None or want.dtype.kind == "O" or (want.dtype.kind == "c" and way is through_program):
            with pytest.raises((PirxError, TypeError, ValueError)):
                way(function, operands)
        else:
            got = way(function, operands)
            assert got.dtype == want.dtype, (way, operands)
            np.testing.assert_allclose(got, want, rtol=4 * np.finfo(want.dtype).eps if want.dtype.kind == "f" else 0)


@pytest.mark.parametrize("ufunc", [u for u in UFUNCS if u is not np.matmul], ids=lambda ufunc: ufunc.__name__)
def test_ufuncs_promote_as_numpy_does(ufunc):
    rng = np.random.default_rng(0)
    arrays = [random_array(rng, dtype, 12, special=ufunc is not np.power) for dtype in DTYPES.values()]
    for operands in itertools.product([*arrays, *NUMBERS], repeat=ufunc.nin):
        if not all(map(is_weak, operands)):
            assert_like_numpy(ufunc, operands)


@pytest.mark.parametrize("function", OPERATOR_UFUNCS, ids=lambda function: function.__name__)
def test_python_numbers_follow_python(function):
    for operands in itertools.product((True, 0, 2, -3, 7, 0.5, -2.0), repeat=OPERATOR_UFUNCS[function].nin):
        if function is operator.invert and operands == (True,):
            continue  # Python deprecates it
        is_int_to_negative_power = function is operator.pow and operands[1] == -3 and not isinstance(operands[0], float)
        assert_like_numpy(function, operands, (at_once,) if is_int_to_negative_power else (at_once, through_program))


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
@pytest.mark.parametrize("exponent", [2, 2.0, 0.5, 3])
def test_power_operator_keeps_numpys_short_cuts(dtype, exponent):
    assert_like_numpy(operator.pow, (random_array(np.random.default_rng(1), dtype, 30), exponent), (at_once,))


@pytest.mark.parametrize(
    ("function", "operands"),
    [
        (operator.mul, (2**40, 2**40)),
        (operator.add, (2**63 - 1, 1)),
        (operator.lshift, (1, 63)),
        (operator.neg, (-(2**63),)),
    ],
)
def test_a_python_int_never_wraps_around(function, operands):
    with pytest.raises(OverflowError, match="64 bits"):
        through_program(function, operands)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_power_of_one_half_follows_numpy_at_minus_infinity(dtype):
    def roots(x):
        return np.power(x, 0.5), x ** np.float64(0.5), x**0.5

    x = np.array([-np.inf, -0.0, 4], dtype)
    pirx.check(roots, pirx.trace(roots, x), [x], backend="numpy")


@pytest.mark.parametrize("compare", [operator.eq, operator.lt, operator.ge])
def test_a_python_int_and_a_float_compare_exactly(compare):
    def both_ways(whole, real):
        whole, real = (Tensor(tensor.content, weak=True) for tensor in (whole, real))
        return compare(whole, real), compare(real, whole)

    session = pirx.Session(build(both_ways, "i64[]", "f64[]"), "numpy")
    for whole in (3, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63)):
        for real in (float(whole), 2.5, float("nan"), float("inf")):
            assert session.run(whole, real) == (compare(whole, real), compare(real, whole))
