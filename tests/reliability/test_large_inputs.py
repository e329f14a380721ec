"""Each kind of work at ten times a usual size, under caps on memory and time that only a fair cost keeps to."""

import collections
import random
import sys

import numpy as np
import pytest
from scipy import interpolate, signal

import pirx
from tests.support.processes import exit_codes_within
from tests.support.twins import difference

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and Linux's cap on memory"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]
MAX_BYTES, MAX_SECONDS = 1 << 30, 30
MILLION = 1_000_000


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def draws(x):
    rng, legacy = np.random.default_rng(1), np.random.RandomState(1)
    parts = rng.normal(size=len(x)), rng.poisson(9, len(x)), rng.choice(x, len(x), p=abs(x) / abs(x).sum())
    return *parts, rng.permutation(x), legacy.gamma(2, 1, len(x)), legacy.binomial(50, 0.3, len(x))


def pythons_draws(x):
    rng = random.Random(1)
    return np.array([rng.gauss(0, 1) + rng.randint(0, 9) for _ in x])


def recent_labels(x):
    recent = collections.OrderedDict()
    for value in x:
        recent[int(value * 1e4)] = value
        if len(recent) > 1000:
            recent.popitem(last=False)
    return list(recent)


def shrinking(x):
    total = 0.0
    while len(x):
        total, x = total + x[0], x[1:]
    return total


def caught(x):
    total = 0.0
    for value in x:
        try:
            total += x[int(value * len(x))]
        except IndexError:
            total -= 1
    return total


def dates(x):
    days = (x * 1e4).astype(np.int64).astype("datetime64[D]")
    return np.diff(np.sort(days)).view(np.int64), days.astype("datetime64[M]").view(np.int64)


def smoothed(x):
    x = x.copy()
    for at in range(1, len(x)):
        x[at] = 0.5 * x[at - 1] + x[at]
    return (x * x).sum()


WORK = {
    "draws": (draws, MILLION),
    "Python's draws": (pythons_draws, 300_000),
    "an ordered dict": (recent_labels, 300_000),
    "a shrinking view": (shrinking, MILLION),
    "try": (caught, 300_000),
    "dates": (dates, MILLION),
    "complex numbers": (lambda x: np.exp(1j * x) * (x + 2j) / abs(x + 1j), MILLION),
    "fft of a prime length": (lambda x: np.fft.irfft(np.fft.rfft(x)), MILLION + 3),
    "linalg": (lambda x: [f(x.reshape(200, -1)) for f in (np.linalg.svdvals, np.linalg.pinv)], 100_000),
    "a batch of small systems": (lambda x: np.linalg.det(x.reshape(-1, 4, 4)), 4 * MILLION),
    "rolling windows": (lambda x: np.lib.stride_tricks.sliding_window_view(x, 500).max(1), MILLION),
    "convolve, roll, pad": (lambda x: np.convolve(np.pad(np.roll(x, 7), 9, "reflect"), x[:300]), MILLION),
    "ranks": (lambda x: (np.median(x), np.unique(x.round(2)), np.isin(x, x[::3]), np.histogram(x, 999)), MILLION),
    "a spline": (lambda x: interpolate.CubicSpline(np.arange(len(x)), x)(abs(x) * 1e4), MILLION),
    "SciPy": (lambda x: signal.lfilter([1, 2], [1, 0.5], x), MILLION),
}


def assert_capped(job):
    assert exit_codes_within(job, MAX_BYTES, MAX_SECONDS) == [0]


@pytest.mark.parametrize(("function", "size"), WORK.values(), ids=WORK)
def test_a_function_under_jit(function, size):
    def job():
        assert difference(jitted(noise(size)), function(noise(size)), 1e-7) == ""

    jitted = pirx.jit(function, backend="native")
    jitted(noise(2000))  # so that the compiler is not under the cap
    assert_capped(job)


def test_the_gradient_of_a_loop_that_writes_to_a_long_array():
    def job():
        x, way = noise(MILLION), np.ones(MILLION)
        assert np.isclose(gradient(x) @ way, (smoothed(x + way) - smoothed(x - way)) / 2)

    gradient = pirx.grad(smoothed)
    gradient(noise(9))
    assert_capped(job)


def test_a_batch_whose_items_take_different_paths():
    def halvings(x):
        count = 0
        while abs(x) > 0.01:
            x, count = x / 2, count + 1
        return count

    def job():
        x = noise(MILLION)
        assert batched(x)[::999].tolist() == list(map(halvings, x[::999]))

    batched = pirx.vmap(halvings)
    batched(noise(9))
    assert_capped(job)


@pytest.mark.parametrize("kind", ["int8", "float16"])
def test_quantizing_a_wide_layer(kind):
    def job():
        weight, x = noise(4000, 4000).astype(np.float32), noise(2, 4000).astype(np.float32)
        program = pirx.quantize(pirx.trace(lambda x: x @ weight, pirx.Spec(["n", 4000])), kind)
        np.testing.assert_allclose(pirx.Session(program, "numpy").run(x), x @ weight, atol=5)

    assert_capped(job)


def test_a_checkpoint_of_many_shards(tmp_path):
    def job():
        homes = {f"layer{at}.{part}": f"{at}.safetensors" for at in range(500) for part in range(20)}
        for at in range(500):
            pirx.save({f"layer{at}.{part}": np.full(9, at) for part in range(20)}, tmp_path / f"{at}.safetensors")
        (tmp_path / "m.safetensors.index.json").write_text(str({"weight_map": homes}).replace("'", '"'))
        assert pirx.load(tmp_path / "m.safetensors.index.json")["layer499.19"][0] == 499

    assert_capped(job)


def test_a_forest_of_many_trees(tmp_path):
    ensemble, skl2onnx = pytest.importorskip("sklearn.ensemble"), pytest.importorskip("skl2onnx")
    x = noise(2000, 8).astype(np.float32)
    forest = ensemble.ExtraTreesRegressor(100, random_state=0).fit(x, x[:, 0] * x[:, 1])
    (tmp_path / "m.onnx").write_bytes(skl2onnx.to_onnx(forest, x[:1]).SerializeToString())

    def job():
        got = pirx.Session(pirx.load_program(tmp_path / "m.onnx"), "numpy").run(x)
        np.testing.assert_allclose(got.ravel(), forest.predict(x), atol=1e-4)

    assert_capped(job)
