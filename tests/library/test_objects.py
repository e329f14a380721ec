"""Polynomials, rotations and frozen distributions that a jitted function makes."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import pirx
from tests.support.twins import difference

TREND = np.poly1d([0.5, -1, 2])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, m: np.poly1d(np.polyfit(np.arange(len(x)), x, 2))(x) + TREND(x),
        lambda x, m: np.polynomial.legendre.legval(x, m[0]),
        lambda x, m: stats.norm(x[0], scale=2).logpdf(x),
        lambda x, m: [stats.multivariate_normal(row, cov=m @ m.T + np.eye(3)).pdf(m) for row in m],
        lambda x, m: Rotation.from_euler("z", x[0]).as_matrix()[:2, :2],
        lambda x, m: (Rotation.from_rotvec(m) * Rotation.from_quat(x[:4]).inv()).as_euler("xyz", degrees=True),
        lambda x, m: (Rotation.from_rotvec(x[:3]) * Rotation.from_euler("x", 1)).apply(m),
        lambda x, m: (Rotation.from_euler("x", 1) * Rotation.from_rotvec(x[:3])).magnitude(),
    ],
)
def test_agrees_with_the_library(function):
    jitted, rng = pirx.jit(function, backend="numpy"), np.random.default_rng(0)
    for size in (5, 7):
        x, m = rng.normal(size=size), rng.normal(size=(3, 3))
        assert difference(jitted(x, m), function(x, m)) == ""


def test_an_object_sees_later_writes_where_the_library_s_does():
    def function(x):
        mean, cov = x[:2] + 1, np.eye(2) * x[1]
        frozen, line = stats.multivariate_normal(mean, cov), np.poly1d(mean)
        mean += 1
        cov *= 2
        return frozen.pdf(x[:2]), line(x), line.deriv(3)(2)

    assert difference(pirx.jit(function, backend="numpy")(np.arange(3.0)), function(np.arange(3.0))) == ""


def test_another_method_is_refused_by_name():
    with pytest.raises(pirx.errors.TraceError, match="rvs"):
        pirx.jit(lambda x: stats.norm(x).rvs(), backend="numpy")(np.ones(2))
