"""NumPy and SciPy functions that a program calls while it runs."""

import gc
import json
import re
import traceback
import tracemalloc

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.spatial.distance
import scipy.special

import pirx
from pirx.errors import OperandError, PirxWarning, RunError, TraceError, UnsupportedError
from pirx.ir import parse_program
from pirx.ops import allow_list
from pirx.ops.call_forms import parse_arguments, write_arguments
from tests.support.numerics import BACKENDS, agrees, assert_same, normal, op_names
from tests.support.sampling import sample

MATRIX, VECTOR = pirx.Spec(["n", "m"], "float64"), pirx.Spec(["n"], "float64")
SECTIONS = scipy.signal.butter(4, 0.3, output="sos")


def gram(a):
    return a @ a.T + np.eye(len(a))


ON_A_MATRIX = {
    "cho_solve": lambda a: scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram(a), lower=True), a),
    "expm": lambda a: scipy.linalg.expm(gram(a) / 9),
    "lu": lambda a: scipy.linalg.lu(a),
    "lstsq": lambda a: scipy.linalg.lstsq(a[:, :2], a[:, 2]),
    "solve_banded": lambda a: scipy.linalg.solve_banded((1, 1), a[:3] + 9, a[0]),
    "norm": lambda a: scipy.linalg.norm(a[0], -np.inf) + 1,
    "dct": lambda a: scipy.fft.dct(a.astype(np.float32), type=2, norm="ortho", axis=0),
    "fftpack": lambda a: (scipy.fftpack.rfft(a), scipy.fftpack.fft(a, axis=0), scipy.fftpack.idct(a)),
    "sosfilt": lambda a: scipy.signal.sosfilt(SECTIONS, a),
    "find_peaks": lambda a: scipy.signal.find_peaks(a.ravel(), height=a.mean()),
    "resample": lambda a: scipy.signal.resample(a, 2 * len(a)),
    "gaussian_filter": lambda a: scipy.ndimage.gaussian_filter(a.T, [1, a.std()], output=np.float32),
    "label": lambda a: scipy.ndimage.label(a > 0),
    "cdist": lambda a: scipy.spatial.distance.cdist(a, a[:2], "cityblock").argmin(1),
    "splev": lambda a: scipy.interpolate.splev(a[0], scipy.interpolate.splrep(np.arange(a.size), a.ravel())),
    "special": lambda a: scipy.special.j0(a) + scipy.special.betaln(abs(a[0]), 2.0) + scipy.special.sici(a)[0],
    "no axes": lambda a: (np.linalg.tensorsolve(a[0, 0], 2), np.cov(a[0]), np.unstack(a[0, :2].reshape(2))),
    "frexp": lambda a: np.frexp(a),
    "histogram2d": lambda a: np.histogram2d(a[0], a[1], bins=(2, len(a))),
    "kaiser": lambda a: np.kaiser(len(a), a[0, 0]),
    "an argument with no composite": lambda a: (np.pad(a, 2, "mean"), np.histogram(a, "auto")),
}


@pytest.mark.parametrize("name", ON_A_MATRIX)
def test_a_library_function_gives_its_own_result(name):
    backends = BACKENDS if name in sample(ON_A_MATRIX, 3) else ["numpy"]
    agrees(ON_A_MATRIX[name], (normal(4, 5),), (normal(7, 3),), backends=backends)


def test_every_listed_function_exists():
    for module, names in allow_list.LISTED.items():
        for name in names:
            assert allow_list.name_of(allow_list.resolve(f"{module}.{name}")), name


SPECIAL = [name for name in scipy.special.__all__ if isinstance(getattr(scipy.special, name), np.ufunc)]


@pytest.mark.parametrize("name", sample([n for n in SPECIAL if getattr(scipy.special, n).types[-1][-1] != "D"], 25))
def test_a_ufunc_of_scipy_special(name):
    ufunc = getattr(scipy.special, name)
    loop = next((loop for loop in ufunc.types if "d" in loop.partition("->")[0]), ufunc.types[0])
    arguments = [np.linspace(0.2, 0.8, 3) if code in "fd" else np.arange(1, 4) for code in loop[: ufunc.nin]]
    agrees(lambda *given: ufunc(*given), arguments, backends=["numpy"])


def total_cost(costs):
    total = 0.0
    for cost in costs:
        if cost[0, 0] > -1:
            rows, columns = scipy.optimize.linear_sum_assignment(cost)
            total += cost[rows, columns].sum()
    return total


def test_a_call_in_a_loop_and_a_branch():
    agrees(total_cost, (normal(5, 4, 5),), (normal(2, 6, 2),), (normal(0, 2, 2),))


def unused_factor(a):
    scipy.linalg.cholesky(a)
    return a.sum()


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_error_keeps_its_class_and_gains_the_line_though_the_result_is_unused(backend):
    session = pirx.Session(pirx.trace(unused_factor, pirx.Spec(["n", "n"], "float64")), backend)
    with pytest.raises(np.linalg.LinAlgError, match=r"test_calls.py:\d+: scipy.linalg.cholesky: ") as caught:
        session.run(-np.eye(2))
    assert isinstance(caught.value, RunError)
    assert session.run(np.eye(2)) == 2


def test_no_traceback_keeps_a_view_of_freed_memory():
    session = pirx.Session(pirx.trace(lambda a: np.linalg.cond(a * 2, 1), MATRIX), "native")
    with pytest.raises(np.linalg.LinAlgError) as caught:
        session.run(np.ones((2, 3)))
    frames = [frame for frame, _ in traceback.walk_tb(caught.value.__traceback__)]
    assert caught.value.__context__ is None
    assert not any({"operands", "args"} & set(frame.f_locals) for frame in frames)


def test_a_type_that_differs_from_the_sample_is_a_fault_and_then_python_answers():
    def square_form(x):
        return scipy.special.factorial(x, exact=True)

    fast, small, large = pirx.jit(square_form, backend="native"), np.array([3, 4]), np.array([3, 30])
    assert_same(fast(small), square_form(small))
    with pytest.raises(NotImplementedError, match=r"factorial gives object\[2\] for these values"):
        fast(large)
    fast = pirx.jit(square_form)
    fast(small)
    with pytest.warns(PirxWarning, match="run again"):
        assert fast(large).tolist() == square_form(large).tolist()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: scipy.linalg.inv(a, overwrite_a=True), "`overwrite_a=`, since it would write"),
        (lambda a: scipy.ndimage.sobel(a, 0, a.copy()), "`output=`, since it would write"),
        (lambda a: scipy.spatial.distance.pdist(a, lambda u, v: 1.0), "not a function"),
        (lambda a: np.nan_to_num(a, False), "`copy=`, since it would write"),
        (lambda a: scipy.linalg.toeplitz(a, a, a), "fails on every sample"),
        (lambda a: scipy.linalg.clarkson_woodruff_transform(a, 2), "not supported on traced values"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(TraceError, match=message):
        pirx.trace(function, MATRIX)


def test_a_try_around_a_call_is_refused():
    def guarded(a):
        try:
            return scipy.linalg.inv(a)
        except np.linalg.LinAlgError:
            return a

    with pytest.raises(TraceError, match="catches a LinAlgError"):
        pirx.trace(guarded, MATRIX)


def bessel(x):
    return scipy.special.j0(x).sum()


def test_a_call_survives_a_file_and_the_text_form(tmp_path):
    program = pirx.trace(bessel, VECTOR)
    pirx.serialize_program(program, tmp_path / "m.json")
    for read in (pirx.load_program(tmp_path / "m.json"), parse_program(str(program))):
        assert_same(pirx.Session(read, "numpy").run(normal(5)), bessel(normal(5)))


@pytest.mark.parametrize("name", ["os.system", "numpy.load", "scipy.special.seterr", "numpy._core.add", "numpy.", ""])
def test_a_file_can_name_only_the_allow_list(name, tmp_path):
    path = tmp_path / "m.json"
    pirx.serialize_program(pirx.trace(bessel, VECTOR), path)
    path.write_text(path.read_text().replace('"scipy.special.j0"', json.dumps(name)))
    with pytest.raises(pirx.PirxError, match="not one of the library functions"):
        pirx.load_program(path)


@pytest.mark.parametrize(
    "text", ["open('x')", "array.T", "*array", "**array", "array)(array", "1) + (2", "x", "b'x'", "(" * 999, "\0"]
)
def test_arguments_are_data(text):
    with pytest.raises(OperandError, match="not a list of arguments"):
        parse_arguments(text)


def test_arguments_round_trip():
    args, kwargs = [(1,), [-2.5, None], (), -np.inf, "é'\n", 2**70], {"flag": True, "dtype": np.dtype("float32")}
    text, operands = write_arguments(args, kwargs)
    assert parse_arguments(text).filled(operands, None) == (args, kwargs)


def test_what_has_no_python_refuses_a_call_by_name(tmp_path):
    program, named = pirx.trace(bessel, VECTOR), r"test_calls.py:\d+: `scipy.special.j0`"
    with pytest.raises(UnsupportedError, match=re.compile(f"a package cannot call Python.*{named}", re.DOTALL)):
        pirx.export(program, file_name=tmp_path / "m", file_format="LITE")
    for transform in (pirx.grad, pirx.passes.jvp):
        with pytest.raises(UnsupportedError, match=f"{named} has no gradient"):
            transform(program, ["x"])
    pytest.importorskip("onnx")
    with pytest.raises(UnsupportedError, match=named):
        pirx.export(program, file_name=tmp_path / "m.onnx")


def test_a_call_that_no_gradient_flows_through_is_no_obstacle():
    slope = pirx.grad(lambda w, x: (w * scipy.special.j0(x)).sum())
    assert_same(slope(normal(3), np.arange(3.0)), scipy.special.j0(np.arange(3.0)))


def test_vmap_calls_once_for_each_item():
    batched = pirx.passes.vmap(pirx.trace(lambda x: scipy.fft.dct(x), VECTOR))
    assert_same(pirx.Session(batched, "numpy").run(normal(3, 4)), scipy.fft.dct(normal(3, 4)))


def test_jit_hands_large_matrices_to_numpy_and_still_shows_a_portable_program():
    def solve(a):
        return np.linalg.solve(gram(a), a[:, 0])

    fast = pirx.jit(solve, backend="native")
    for size in (2, 40):
        assert_same(fast(normal(size, 3)), solve(normal(size, 3)))
    assert "call" in op_names(fast.latest()[0].program)
    assert "call" not in op_names(fast.program) | op_names(pirx.trace(solve, MATRIX))


def large_results(x, turns):
    kept, y = [], x
    for turn in range(turns):
        y = np.sort(scipy.special.j0(y))
        y[0] = turn
        kept.append(scipy.special.j1(y))
        y = np.concatenate([y, y[:turn]])
    sine, cosine = scipy.special.sici(y)
    return kept, sine, cosine[:10], np.fft.fft(y), 1 // (turns - 2)


def test_large_results_are_used_where_they_lie_and_then_freed():
    fast, x = pirx.jit(large_results, backend="native"), normal(10_000)
    results = [fast(x, turns) for turns in (0, 1, 20)]
    assert_same(results, [large_results(x, turns) for turns in (0, 1, 20)])
    tracemalloc.start()
    try:
        for _ in range(5):
            fast(x, 3)
            with pytest.raises(ZeroDivisionError):
                fast(x, 2)
        gc.collect()
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
        assert sum(trace.size for trace in arrays.traces) < x.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("function", "arguments"),
    [("numpy.negative", "array, array"), ("numpy.cumprod", "array, out=array"), ("numpy.round", "array, 0, array")],
)
def test_a_file_cannot_make_a_call_write_to_its_operands(function, arguments, backend):
    call = f'call(%x, %x, function="{function}", arguments="{arguments}", results="f64[?]")'
    program, x = parse_program(f"program(%x: f64[n]) {{ %y = {call} : f64[m] return %y }}"), normal(3)
    with pytest.raises(NotImplementedError, match="gives an array that it was given"):
        pirx.Session(program, backend).run(x)
    assert_same(x, normal(3))


def test_operands_of_any_layout():
    def strided(a, row):
        spread = np.broadcast_to(row, a.shape)
        return np.fft.fft(a.T[::-2]), scipy.special.j0(spread), np.sort_complex(a[:1, :1]), scipy.linalg.norm(a[0, 0])

    agrees(strided, (normal(3, 4), normal(4)), (normal(1, 1), normal(1)), backends=["native"])


def test_a_result_that_is_its_argument_is_never_taken_for_a_new_array():
    def changed(x, divisor):
        scipy.signal.deconvolve(x, divisor)[1][0] = 7
        return x

    agrees(changed, (normal(4), normal(2)), backends=["numpy"])
    with pytest.raises(NotImplementedError, match="gives an array that it was given"):
        pirx.jit(changed, backend="numpy")(normal(2), normal(4))
