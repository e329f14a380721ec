"""SciPy's interpolators of one variable, made inside a jitted function or outside it."""

import numpy as np
import pytest
from scipy import interpolate

import pirx
from tests.support.twins import difference

POINTS = np.array([-3.0, 0.0, 0.3, 1.0, 2.5, 6.0, 9.0, np.nan])
INSIDE = POINTS[1:6]
MAKERS = {
    "cubic": lambda x, y: interpolate.CubicSpline(x, y),
    "columns": lambda x, y: interpolate.CubicSpline(x, np.stack([y, x], 1), bc_type="natural", extrapolate=False),
    "periodic": lambda x, y: interpolate.CubicSpline(x, np.append(y[:-1], y[0]), bc_type="periodic"),
    "pchip": lambda x, y: interpolate.PchipInterpolator(x, y),
    "akima": lambda x, y: interpolate.Akima1DInterpolator(x, y),
    "hermite": lambda x, y: interpolate.CubicHermiteSpline(x, y, -y),
    "filled": lambda x, y: interpolate.interp1d(x[::-1], y, bounds_error=False, fill_value=(1, 2.5)),
    "gaps": lambda x, y: interpolate.interp1d(x, y, bounds_error=False),
    "extrapolated": lambda x, y: interpolate.interp1d(x, y, fill_value="extrapolate"),
}


def table(size):
    rng = np.random.default_rng(size)
    return np.sort([0, 1, 6, *rng.uniform(0, 6, size - 3)]), rng.normal(size=size)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_made_inside(make):
    def function(x, y, points):
        spline = make(x, y)
        return spline(points), spline(points[2]), spline(points.reshape(2, -1)), spline(2)

    jitted = pirx.jit(function, backend="numpy")
    for size in (5, 9):
        assert difference(jitted(*table(size), POINTS), function(*table(size), POINTS), 1e-12) == ""


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_made_outside(make):
    jitted = pirx.jit(lambda spline, points: (spline(points), spline(points[4])), backend="numpy")
    for spline in (make(*table(size)) for size in (5, 5, 9)):
        assert difference(jitted(spline, POINTS), (spline(POINTS), spline(POINTS[4])), 1e-12) == ""


@pytest.mark.parametrize("kind", ["linear", "slinear", "quadratic", "cubic"])
def test_each_kind_and_its_bounds(kind):
    def function(x, y, points):
        return interpolate.interp1d(x, y, kind=kind)(points)

    jitted = pirx.jit(function, backend="numpy")
    assert difference(jitted(*table(7), INSIDE), function(*table(7), INSIDE), 1e-10) == ""
    with pytest.raises(ValueError, match="range"):
        jitted(*table(7), POINTS)


def test_derivatives_in_a_native_loop_and_a_gradient():
    spline = interpolate.CubicSpline(*table(8))

    def descend(at):
        for _ in range(100):
            at = at - 0.001 * spline(at, 1) / (1 + spline(at, 2) ** 2) + spline(at, 4)
        return at

    assert difference(pirx.jit(descend, backend="native")(np.float64(2)), descend(np.float64(2)), 1e-12) == ""
    np.testing.assert_allclose(pirx.grad(lambda points: spline(points).sum())(INSIDE), spline(INSIDE, 1))


def test_a_program_keeps_the_pieces_or_calls_scipy_for_them(tmp_path):
    def function(y, points):
        return interpolate.CubicSpline(np.arange(len(y)), y)(points) + interpolate.CubicSpline(*table(6))(points)

    specs = pirx.Spec(["n"], "float64"), pirx.Spec(["m"], "float64")
    pirx.serialize_program(pirx.trace(function, *specs), tmp_path / "spline.json")
    session = pirx.Session(pirx.load_program(tmp_path / "spline.json"), "numpy")
    np.testing.assert_allclose(session.run(INSIDE, POINTS), function(INSIDE, POINTS))


def test_bad_breakpoints_fault_as_in_scipy():
    jitted = pirx.jit(MAKERS["cubic"], backend="numpy")
    with pytest.raises(pirx.errors.TraceError, match="CubicSpline"):
        jitted(*table(5))
    jitted = pirx.jit(lambda x, y: MAKERS["cubic"](x, y)(1.0), backend="numpy")
    jitted(*table(5))
    with pytest.raises(ValueError, match="increasing"):
        jitted(*table(5)[::-1])
