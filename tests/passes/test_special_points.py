"""Gradients where the pieces of a function are singular or skipped, and the function is not."""

import collections
import itertools
import math

import numpy as np
import pytest
import scipy.special

import pirx
from pirx import ops
from pirx.errors import UnsupportedError
from pirx.ops.dispatch import find
from pirx.ops.primitive import definition_of
from tests.support import numpy_calls, slopes
from tests.support.native import build
from tests.support.sampling import sample

FUNCTIONS = numpy_calls.functions()
BACKENDS = ("numpy", pytest.param("native", marks=pytest.mark.slow))


def sweep(calls):
    outcomes = collections.Counter(slopes.outcome(*call) for call in calls)
    assert outcomes.keys() <= {"right", "skipped"}
    assert outcomes["right"] > outcomes["skipped"] / 5


@pytest.mark.slow
def test_each_function_at_each_kind_of_point():
    sweep(sample(list(itertools.product(FUNCTIONS, slopes.POINTS, range(1, 4))), 1000))


def test_some_functions_at_some_points():
    sweep((function, slopes.POINTS[at % len(slopes.POINTS)], 4) for at, function in enumerate(FUNCTIONS[::5]))


def gradient(function, x, backend="numpy"):
    program = build(function, str(pirx.ir.types.type_of(x)))
    return pirx.Session(pirx.grad(program, ["x0"]), backend).run(x)[1]["x0"]


def special(name):
    return find(getattr(scipy.special, name)).function


WEIGHTS = np.cos(np.arange(9.0)).reshape(3, 3)
SINGULAR = np.diag([0.0, 2, 3])


@pytest.mark.parametrize(
    ("function", "x", "want"),
    [
        (lambda x: special("gammaln")(x).sum(), [1.0, 2, 3], scipy.special.digamma([1, 2, 3])),
        (lambda x: special("xlogy")(x, [2.0, 0.5]).sum(), [0.0, 0], np.log([2, 0.5])),
        (lambda x: special("xlogy")([0.0, 3], x).sum(), [0.0, 2], [0, 1.5]),
        (lambda x: np.logaddexp(np.logaddexp(x[0] - np.inf, -np.inf), x[1]), [1.0, 2], [0, 1]),
        (lambda x: (1 / (1 + np.exp(-x))).sum(), [-800.0, 0], [0, 0.25]),
        (lambda x: np.linalg.norm(x) + x.std() + np.hypot(x[0], x[1]), [0.0, 0], [0, 0]),
        (lambda x: np.nanmean(np.log(x)), [-1.0, 2], [0, 0.5]),
        (lambda x: np.sum(1 / x, where=x != 0), [0.0, 2], [0, -0.25]),
        (lambda x: np.linalg.det(x), SINGULAR, np.diag([6, 0, 0])),
        (lambda x: (np.linalg.pinv(x) * WEIGHTS).sum(), np.eye(3), -WEIGHTS),
        (lambda x: np.linalg.eigvalsh(x)[0], np.diag([-4.0, 1, 2]), np.diag([1, 0, 0])),
        (lambda x: np.linalg.qr(x)[1][0, 1], np.array([[2.0, 0], [0, 3]]), [[0, 1], [1.5, 0]]),
        (lambda x: np.interp(x, [0.0, 1, 2], [0.0, 2, 4]).sum(), [1.0], [2]),
    ],
)
def test_known_slopes(function, x, want):
    np.testing.assert_allclose(gradient(function, np.array(x)), want, atol=1e-9)


def _convolved(x, w):
    return ops.conv(x[:, None], w.reshape(1, 1, -1), padding="same")[:, 0]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "layer",
    [
        lambda x, w: x @ w[:, None],
        _convolved,
        lambda x, w: ops.softmax(x * w),
        lambda x, w: ops.layer_norm(x * w, w, w),
    ],
)
def test_a_masked_row_spoils_nothing(layer, backend):
    rows, w = np.array([[1.0, 2, 4], [np.nan, np.inf, 0], [0, 3, 1]]), np.array([0.5, -1, 2])
    is_kept = np.isfinite(rows).all(1, keepdims=True)
    got = gradient(lambda w: np.where(is_kept, layer(w[0] * 0 + rows, w) ** 2, 0).sum(), w, backend)
    np.testing.assert_allclose(got, gradient(lambda w: (layer(w[0] * 0 + rows[::2], w) ** 2).sum(), w))


def test_a_nan_that_counts_is_not_hidden():
    rows = np.array([[1.0, np.nan], [2, 3]])
    assert np.isnan(gradient(lambda w: (rows @ w).sum(), np.ones(2))).tolist() == [False, True]


def test_a_pseudo_inverse_that_drops_a_real_singular_value_has_no_gradient():
    with pytest.raises(NotImplementedError, match="cutoff drops more than rounding errors"):
        gradient(lambda x: np.linalg.pinv(x, 0.5).sum(), np.diag([1.0, 0.3]))


def test_a_primitive_with_no_rule_is_an_error(monkeypatch):
    monkeypatch.setattr(definition_of("cumsum"), "vjp", None)
    with pytest.raises(UnsupportedError, match="`cumsum` has no gradient"):
        gradient(lambda x: x.cumsum().sum(), np.ones(2))


MATH = (
    "acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees erf erfc exp exp2 expm1 fabs fmod hypot "
    "lgamma log log10 log1p log2 pow radians sin sinh sqrt tan tanh"
)
NUMBERS = [0.0, 1.0, 2.0, 3.0, -1.0, -2.5, 0.3, 40.0, -120.0]


def slope_along(function, point, way):
    return slopes.slope(lambda step: function((point + step * way).tolist()))


def assert_slopes(function, program, points):
    """Wherever `function` of Python floats is smooth, along one direction."""
    session, compared = pirx.Session(pirx.grad(program), "numpy"), 0
    for point in map(np.array, points):
        way = np.linspace(1, 0.6, point.size)
        try:
            want, *along_axes = (slope_along(function, point, each) for each in (way, *np.eye(point.size)))
        except (ValueError, OverflowError):
            continue
        if None not in (want, *along_axes):
            assert next(iter(session.run(point)[1].values())) @ way == pytest.approx(want[0], 1e-4, 1e-6), point
            compared += 1
    assert compared


@pytest.mark.slow
@pytest.mark.parametrize("name", MATH.split())
def test_a_function_of_math(name):
    chosen, count = getattr(math, name), 1 + (name in ("atan2", "copysign", "fmod", "hypot", "pow"))

    def function(x):
        return chosen(*x)

    program = pirx.trace(function, pirx.Spec([count], "float64"))
    assert_slopes(function, program, itertools.product(NUMBERS, repeat=count))


@pytest.mark.slow
@pytest.mark.parametrize(
    "layer",
    [
        *(ops.elu, ops.gelu, ops.leaky_relu, ops.sigmoid, ops.silu, ops.softplus, ops.softmax, ops.log_softmax),
        *(ops.logsumexp, ops.layer_norm, ops.rms_norm, lambda x: ops.cross_entropy(x, 1)),
    ],
)
def test_a_layer_of_a_network(layer):
    def function(x):
        return np.sum(layer(np.array(x)) * WEIGHTS[0])

    points = [[number, other, number] for number in NUMBERS for other in (number, 1.5, -800.0)]
    assert_slopes(function, pirx.trace(function, pirx.Spec([3], "float64")), points)
