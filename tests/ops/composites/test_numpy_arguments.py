import collections
import operator

import numpy as np
import pytest

import pirx
from pirx.ops.dispatch import FUNCTIONS
from tests.support import numpy_calls
from tests.support.native import build
from tests.support.sampling import RUN_ALL

FINE = {"right", "refused", "rejected"}
X = np.arange(1.0, 5.0)
LARGEST, SMALLEST, WRAPPED = 2**63 - 1, -(2**63), np.uint64(2**64 - 1)


def sweep(seeds, backend="numpy"):
    functions = numpy_calls.functions()
    outcomes = collections.Counter(numpy_calls.outcome(f, seed, backend) for f in functions for seed in seeds)
    assert not outcomes.keys() - FINE
    assert outcomes["right"] > 2 * outcomes["refused"]


def test_no_argument_is_ignored_or_mishandled():
    sweep(range(4))


@pytest.mark.slow
def test_no_argument_is_ignored_or_mishandled_in_many_more_calls():
    sweep(range(4, 400 if RUN_ALL else 30))


@pytest.mark.slow
def test_random_calls_are_right_in_native_code():
    sweep([0], "native")


def call(function, *args, **options):
    return FUNCTIONS[function].function(*args, **options)


def sessions(function, *types):
    program = build(function, *types)
    return [pirx.Session(program, backend) for backend in ("numpy", "native")]


def test_a_slice_takes_any_bounds():
    extremes = [SMALLEST, -5, -1, 2, LARGEST]
    for session in sessions(lambda x, start, stop, step: x[start:stop:step], "f64[n]", *["i64[]"] * 3):
        for start, stop, step in np.array(np.meshgrid(extremes, extremes, extremes)).reshape(3, -1).T.tolist():
            assert session.run(X, start, stop, step).tolist() == X[start:stop:step].tolist()


def test_a_large_uint64_is_no_negative_position():
    for session in sessions(lambda x, n, at: (x[:n], x[n:], x[at]), "f64[n]", "u64[]", "u64[]"):
        np.testing.assert_equal(session.run(X, WRAPPED, np.uint64(1)), (X, X[:0], 2))
        with pytest.raises(OverflowError, match="too large for a size or a position"):
            session.run(X, WRAPPED, WRAPPED)


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda stop: call(np.arange, stop), np.float64(1e30)),
        (lambda stop: call(np.arange, stop), np.int64(LARGEST)),
        (lambda counts: call(np.repeat, X, counts), np.full(4, 2**62 + 1)),
        (lambda rows: call(np.unravel_index, 1, (rows, 4)), np.int64(2**62 + 1)),
        (lambda amount: call(np.pad, X, amount), np.int64(LARGEST)),
    ],
)
def test_a_length_past_64_bits_faults(function, argument):
    for session in sessions(function, str(pirx.ir.types.type_of(argument))):
        with pytest.raises(pirx.errors.RunError):
            session.run(argument)


def test_roll_takes_any_shift():
    for session in sessions(lambda shift: call(np.roll, X[:3], shift), "i64[]"):
        for shift in (SMALLEST, SMALLEST + 1, LARGEST):
            np.testing.assert_equal(session.run(shift), np.roll(X[:3], shift % 3))


def test_a_number_that_signed_integers_cannot_hold_is_not_stored():
    for session in sessions(lambda a, x: call(operator.setitem, a, 0, x), "i32[n]", "f32[]"):
        assert session.run(np.zeros(1, np.int32), np.float32(-2.5)).tolist() == [-2]
        for number, error in ((np.nan, ValueError), (2.0**31, OverflowError)):
            with pytest.raises(error):
                session.run(np.zeros(1, np.int32), np.float32(number))


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_an_extreme_of_two_zeros_has_numpys_sign(dtype):
    def extremes(x, y):
        pairs = [(x, y), (x, 0), (0, x), (x, -0.0), (-0.0, x)]
        return [*(f(*pair) for f in (np.maximum, np.minimum) for pair in pairs), np.clip(x, 0, 1), np.clip(x, 0, None)]

    x, y = np.array([[0.0, -0.0] * 20, [-0.0, 0.0] * 20], dtype.replace("f", "float"))
    if not np.signbit(np.maximum(np.float32([0]), np.float32([-0.0]))[0]):
        pytest.skip("on this processor NumPy orders the zeros, which it does not promise")
    for session in sessions(extremes, f"{dtype}[n]", f"{dtype}[n]"):
        np.testing.assert_equal(np.signbit(session.run(x, y)), np.signbit(extremes(x, y)))


def test_a_relu_inside_a_product_drops_the_sign_of_a_zero():
    weight = np.ones((3, 32), np.float32)
    program = build(lambda x, w: np.maximum(x @ w * -2, 0), "f32[n,3]", w=weight)
    assert not np.signbit(pirx.Session(program, "native").run(np.zeros((2, 3), np.float32))).any()


def test_quantiles_fall_where_float32_shares_put_them():
    shares = np.float32([0.1, 0.7, 0.9])
    for session in sessions(lambda x: np.quantile(x, shares, method="lower"), "f64[n]"):
        np.testing.assert_equal(session.run(np.arange(11.0)), np.quantile(np.arange(11.0), shares, method="lower"))


def test_weights_follow_the_order_of_the_axes_unless_they_have_the_arrays_shape():
    for session in sessions(lambda a, w: np.average(a, (1, 0), w), "f64[n,m]", "f64[p,q]"):
        for rows in (2, 3):
            a, weights = np.arange(rows * 3.0).reshape(rows, 3), np.arange(rows * 3.0).reshape(3, rows) ** 2
            assert session.run(a, weights) == pytest.approx(np.average(a, (1, 0), weights))
