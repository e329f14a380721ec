"""Complex numbers: NumPy's arrays and scalars, Python's own, and `cmath`."""

import cmath
import copy
import itertools
import operator
import subprocess
import warnings

import numpy as np
import pytest

import pirx
from pirx.errors import TraceError, UnsupportedError
from pirx.ir import parse_program
from pirx.ir.types import as_pairs, from_pairs
from tests.support import numpy_cases
from tests.support.numerics import BACKENDS, agrees, assert_same, normal, op_names
from tests.support.sampling import sample
from tests.support.twins import module_of

SIGNAL = pirx.Spec(["n"], "complex128")


def signal(*shape, dtype="complex128", seed=0):
    return normal(*shape, dtype=dtype, seed=seed)


def corners(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 1e-3, 1, 2.5, np.log(limits.max) + 0.2, limits.max, np.inf]
    parts = np.array([np.nan, *sizes, *(-float(size) for size in sizes)], limits.dtype)
    return from_pairs(np.array(list(itertools.product(parts, parts))))


def formulas(z):
    return np.exp(z), np.log(z), np.sqrt(z), abs(z), np.angle(z), np.isfinite(z), np.isnan(z), np.isinf(z), z.conj()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_formulas_give_numpys_zeros_infinities_and_nan(dtype, backend):
    z, fast, limits = corners(dtype), pirx.jit(formulas, backend=backend), np.finfo(dtype)
    with np.errstate(all="ignore"):
        wanted = formulas(z)
    for number, (got, want) in enumerate(zip(fast(z), wanted, strict=True)):
        for part in (np.real, np.imag):
            is_open = ~np.isfinite(z) if want.dtype.kind == "c" else False  # C leaves some of these signs open
            ours, theirs = (np.where(is_open, abs(part(side)), part(side)) for side in (got, want))
            np.testing.assert_allclose(
                ours, theirs, 30 * limits.eps, 4 * limits.smallest_subnormal, err_msg=str(number)
            )
    assert "call" not in op_names(fast.program)


def test_division_and_powers_at_the_corners():
    z = corners("complex128")
    z = z[~(abs(z) > 1e300) | np.isinf(z)]  # where a product overflows, it matters whether NumPy fuses it
    agrees(lambda z, w: (z / w, z == w, z + w), (z[:, None], z), backends=["numpy"])
    agrees(lambda z: (z**2, z**3, z**7, z**0.5, z**-1, z**-2, z**1.5, 2**z), (z[abs(z) < 9],), backends=["numpy"])


_FUNCTION = """
import numpy as np
from scipy import special
S = np.s_

def put(x, index, value):
    x = x.copy()
    x[index] = value
    return x

def at(ufunc, x, *args):
    x = x.copy()
    ufunc.at(x, *args)
    return x

def written(function, x, *args, **options):
    x = x.copy()
    getattr(x, function)(*args) if isinstance(function, str) else function(x, *args, **options)
    return x

def function({}):
    return {}
"""


def check_expression(expression, backend):
    """With each array of floats made complex, a function gives NumPy's result, or pirx refuses it."""
    names = numpy_cases.names_in(expression)
    function = module_of(_FUNCTION.format(", ".join(names), expression)).function
    fast, outcomes = pirx.jit(function, backend=backend), []
    for sizes in numpy_cases.SIZES[:4]:
        real, other = numpy_cases.arrays(sizes), numpy_cases.arrays(sizes, seed=1)
        args = [real[n] + 1j * other[n] if real[n].dtype.kind == "f" and n != "z" else real[n] for n in names]
        try:
            with warnings.catch_warnings(action="ignore"):
                got = fast(*copy.deepcopy(args))
        except pirx.PirxError:
            outcomes.append(False)
            continue
        with warnings.catch_warnings(action="ignore"):
            want = function(*args)
        numpy_cases.assert_agrees(got, want)
        outcomes.append(True)
    return any(outcomes)


WITH_FLOATS = [case for case in numpy_cases.CASES if set(numpy_cases.names_in(case)) & set("vwuhabstcf")]


def test_numpy_functions_are_right_or_refused():
    outcomes = [check_expression(expression, "numpy") for expression in sample(WITH_FLOATS, 60)]
    assert sum(outcomes) > 0.7 * len(outcomes)


@pytest.mark.slow
def test_numpy_functions_are_right_or_refused_in_native_code():
    outcomes = [check_expression(expression, "native") for expression in sample(WITH_FLOATS, 25, seed=1)]
    assert sum(outcomes) > 0.6 * len(outcomes)


def escape_times(points, limit):
    counts, last = [], []
    for point in points:
        z, count = 0, 0
        while abs(z) <= 2 and count < limit:
            z, count = z * z + complex(point), count + 1
        counts.append(count)
        last.append(z / 2 if count % 2 else cmath.exp(z) ** 2 + cmath.tanh(z))
    return np.array(counts), np.array(last, complex)


def matched(received, pilot, gain):
    total = 0
    for i in range(len(pilot)):
        total += received[i] * np.conj(pilot[i]) * gain
    return total, abs(total), gain.conjugate().imag, isinstance(gain, complex), bool(gain)


def test_scalars_in_loops_branches_and_lists():
    agrees(escape_times, (signal(9), 20))
    agrees(matched, (signal(6), signal(4), 2j), (signal(6), signal(0), 0j))


def parts_are_views(z, x):
    y = z.copy()
    real, flipped = y.real, y.conj()
    real[1:] = x[1:]
    np.imag(y)[0] = 7
    y.imag *= 2
    flipped[0] = 0
    z.real = 1
    y.view(np.float32)[-1] = 5
    x.view(complex)[0] *= 1j
    return y, real.copy(), flipped


def test_the_parts_of_an_array_are_views():
    agrees(parts_are_views, (signal(4, dtype="complex64"), normal(4)))


PYTHON_OPERATORS = [operator.add, operator.mul, operator.truediv, operator.pow, operator.eq, operator.lt, operator.mod]


@pytest.mark.parametrize("function", PYTHON_OPERATORS)
def test_python_numbers_give_pythons_result_or_an_error(function):
    fast, right = pirx.jit(lambda a, b: function(a, b), backend="numpy"), 0
    for a, b in itertools.product([0j, 1.5 - 2j, -2, 1e200j], [0j, 3, -0.5, 1 + 1j]):
        if complex not in (type(a), type(b)):
            continue
        try:
            got = fast(a, b)
        except pirx.PirxError:
            with pytest.raises((ArithmeticError, TypeError)):
                function(a, b)
        else:
            right += 1
            assert_same(got, function(a, b))
    assert right or function in (operator.lt, operator.mod)


@pytest.mark.parametrize("function", [float, int, round, lambda z: {z: 1}, lambda z: np.ones(2).fill(z)])
def test_the_imaginary_part_is_never_dropped_in_silence(function):
    with pytest.raises(TraceError, match="complex"):
        pirx.trace(lambda z: function(z[0]), SIGNAL)


TAPS, PHASES = signal(300), signal(2, dtype="complex64")


def filtered(z):
    kept = [z[0]]
    for item in z:
        kept.append(item * kept[-1] / 2 if item.real > 0 else PHASES[0] + np.complex128(1j))
    return np.exp(np.array(kept)) * TAPS[: len(kept)], abs(z @ z) + z.var()


@pytest.mark.parametrize("suffix", ["json", "pdparams"])
def test_complex_inputs_constants_and_parameters_survive_a_file(suffix, tmp_path):
    program, path = pirx.trace(filtered, SIGNAL), tmp_path / f"m.{suffix}"
    save, load = (pirx.serialize_program, pirx.load_program) if suffix == "json" else (pirx.save, pirx.load)
    save(program, path)
    assert load(path).structurally_equal(program)
    assert_same(pirx.Session(load(path), "native" if suffix == "json" else "numpy").run(signal(5)), filtered(signal(5)))


def test_the_text_form_and_the_inspector():
    program = pirx.trace(lambda z: np.append(z, [1 - 2j, np.inf]), pirx.Spec([2], "complex128"))
    assert "c128[2]{1.0,-2.0,inf,0.0}" in str(program)
    assert parse_program(str(program)).structurally_equal(program)
    pirx.check(filtered, pirx.trace(filtered, SIGNAL), samples=[(signal(3),)])
    assert "magnitude" in pirx.debug(pirx.trace(filtered, SIGNAL), signal(20)).to_html()


def test_onnx_takes_and_gives_pairs(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    pirx.export(filtered, SIGNAL, file_name=tmp_path / "m.onnx")
    pairs, size = runtime.InferenceSession(tmp_path / "m.onnx").run(None, {"z": as_pairs(signal(5))})
    assert_same((from_pairs(pairs), size[()]), filtered(signal(5)))


@pytest.mark.slow
def test_a_package_takes_and_gives_pairs(tmp_path):
    pirx.export(lambda z: filtered(z)[0], SIGNAL, file_name=tmp_path / "m", file_format="LITE")
    np.save(tmp_path / "in.npy", as_pairs(signal(5)))
    subprocess.run(["m/bin/m", "m/model.bin", "in.npy", "-o", "out.npy"], check=True, cwd=tmp_path)
    assert_same(from_pairs(np.load(tmp_path / "out.npy")), filtered(signal(5))[0])


def response(x):
    z = np.exp(1j * x) / (x + 2j)
    for _ in range(len(x)):
        z = np.concatenate([z[1:], np.sqrt(z[:1])]) * 1.1
    return abs(z.sum()) + np.angle(z[0]) + (abs(np.fft.rfft(x)) ** 2).sum()


def test_a_gradient_flows_through_complex_numbers():
    x, step = normal(4), 1e-6 * np.eye(4)
    program = pirx.grad(pirx.trace(response, pirx.Spec([4], "float64")), ["x"])
    want = np.array([response(x + nudge) - response(x - nudge) for nudge in step]) / 2e-6
    np.testing.assert_allclose(pirx.Session(program, "numpy").run(x)[1]["x"], want, 1e-6)


def test_a_derivative_of_or_by_complex_numbers_or_through_a_call_is_refused():
    with pytest.raises(TypeError, match="a derivative is by floats"):
        pirx.grad(lambda z: abs(z).sum())(signal(2))
    with pytest.raises(UnsupportedError, match="a complex result has no gradient"):
        pirx.passes.vjp(pirx.trace(lambda x: x * 1j, pirx.Spec([2])), ["x"])
    with pytest.raises(UnsupportedError, match=r"`numpy\.sin` has no gradient"):
        pirx.grad(pirx.trace(lambda x: np.sin(x * 1j).imag.sum(), pirx.Spec([2])), ["x"])


def test_a_composite_for_real_numbers_never_stands_in_for_a_call_on_complex_ones(tmp_path):
    def correlated(z):
        return np.correlate(z, z[:2]), np.cov(z, z * 1j), np.unique(z)

    agrees(correlated, (signal(5),), backends=["native"])
    with pytest.raises(UnsupportedError, match=r"`numpy\.correlate`"):
        pirx.export(correlated, SIGNAL, file_name=tmp_path / "m", file_format="LITE")
