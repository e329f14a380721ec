"""Draws are NumPy's and Python's bit for bit, and leave their generator in the same state."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pirx
from pirx.errors import RunError, TraceError, UnsupportedError
from pirx.ops.generators import state_of
from tests.support.twins import difference, module_of

X = np.array([0.1, 0.2, 0.3, 0.4])
MAKERS = {
    "pcg": np.random.default_rng,
    "twister": lambda seed: np.random.Generator(np.random.MT19937(seed)),
    "legacy": np.random.RandomState,
    "python": random.Random,
}
SHARED = """g.random(), g.random(()), g.random((n, 2)), g.standard_normal(n * 99), g.standard_exponential(n * 99)
g.normal(), g.normal(x, 2), g.normal(1, x[:, None], (4, n)), g.uniform(-x, 3), g.uniform(size=n), g.exponential(x)
g.gamma(x * 5, 2, (n, 4)), g.standard_gamma(1), g.gamma(0), g.poisson(x * 30, (n, 4)), g.poisson(1e5, n), g.poisson()
g.binomial(n, x), g.binomial(n * 9, x * 2.5, (n, 4)), g.binomial(10**6, 0.3, n * 9), g.binomial(0, 0.5)
g.choice(n), g.choice(x), g.choice(x, (2, n)), g.choice(4, n, p=x), g.choice(n, 3, False), g.choice(x, 4, False, x)
g.permutation(n), g.permutation(x), g.permutation(np.outer(x, x)), g.shuffle(y := x * 2), y, g.choice(20_000, n, False)
g.beta(x, 2), g.dirichlet(x), g.lognormal(size=n), g.multinomial(n, x), g.standard_t(n)"""
OF_GENERATOR = """g.integers(n), g.integers(-n, n, 9, endpoint=True), g.integers(2**40, size=n), g.integers(1)
g.integers(2**32, size=3), g.integers(np.arange(4), n), g.integers(9, size=n, dtype=np.uint8), g.random(3, "f4")"""
OF_LEGACY = "g.randint(n), g.randint(-n, 2**40, 9), g.rand(), g.rand(n, 2), g.randn(), g.randn(n), g.seed(n), g.rand()"
OF_PYTHON = """g.random(), g.uniform(-1, n), g.gauss(), g.gauss(n, 2), g.gauss(), g.expovariate(2), g.triangular()
g.randint(1, n), g.randrange(3, 10**12, n), g.getrandbits(40), g.choice([2, 5, n]), g.choices(range(n), k=3)
g.shuffle(y := [1.0, x[0].item(), 4.0]), y, g.sample(range(n), 3), g.normalvariate(n, 1), g.betavariate(1, n)"""
CASES = [
    *((kind, line) for kind in ("pcg", "legacy") for line in SHARED.splitlines()),
    *((kind, line) for kind in ("pcg", "twister") for line in OF_GENERATOR.splitlines()),
    ("legacy", OF_LEGACY),
    *(("python", line) for line in OF_PYTHON.splitlines()),
]


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("kind", "draws"), CASES, ids=[f"{kind}-{line[:16]}" for kind, line in CASES])
def test_draws_are_the_real_ones(kind, draws, backend):
    function = module_of(f"import numpy as np\ndef f(g, x, n):\n    return {draws}\n").f
    fast, own, given = pirx.jit(function, backend=backend), MAKERS[kind](7), MAKERS[kind](7)
    for n in (5, 40, 1001):
        got, want = fast(given, X, n), function(own, X, n)
        assert difference(got, want) == ""
        np.testing.assert_equal([got, state_of(given)], [want, state_of(own)])


@pytest.mark.parametrize("kind", ["pcg", "legacy"])
def test_long_streams_reach_every_rare_branch(kind):
    def draws(g, n):
        counts = g.binomial(3000, 0.4, n), g.binomial(70, 0.6, n), g.poisson(14, n)
        return g.standard_normal(n), g.standard_exponential(n), g.gamma(0.4, 1, n), g.gamma(3, 1, n), *counts

    np.testing.assert_equal(
        pirx.jit(draws, backend="native")(MAKERS[kind](1), 400_000), draws(MAKERS[kind](1), 400_000)
    )


@pytest.mark.parametrize("kind", ["pcg", "legacy"])
def test_a_multivariate_normal_has_numpys_axes(kind):
    def draws(g, x):
        return g.multivariate_normal(x, np.eye(4) + np.outer(x, x) + np.diag(x), 3), g.multivariate_normal([0], [[2]])

    assert difference(pirx.jit(draws, backend="numpy")(MAKERS[kind](1), X), draws(MAKERS[kind](1), X)) == ""


def walk(generator, limit):
    place, steps = 0.0, 0
    while abs(place) < limit:
        place, steps = place + generator.normal() + np.random.randint(-1, 2) * random.random(), steps + 1
    return steps


def test_the_modules_own_generators_move_too():
    def outcome(function):
        np.random.seed(1), random.seed(2)
        return [function(np.random.default_rng(3), limit) for limit in (2.0, 9.0)], np.random.rand(), random.random()

    assert outcome(pirx.jit(walk, backend="native")) == outcome(walk)


def test_a_generator_may_be_seeded_inside():
    def noisy(x, seed):
        fixed, free = np.random.default_rng(0), np.random.default_rng(seed)
        first = fixed.random()
        for _ in range(len(x)):
            x = x + fixed.random() * np.random.default_rng(free).random()
        return x + first + fixed.random()

    fast = pirx.jit(noisy, backend="numpy")
    np.testing.assert_equal([fast(X, seed) for seed in (1, 2)], [noisy(X, seed) for seed in (1, 2)])
    assert len(fast._traces) == 1 and fast(X, None)[0] != fast(X, None)[0]


def test_a_saved_program_holds_its_generator(tmp_path):
    def sampler(generator):
        return lambda x: x + generator.normal(size=len(x))

    plain = sampler(np.random.default_rng(4))
    pirx.serialize_program(
        pirx.trace(sampler(np.random.default_rng(4)), pirx.Spec(["n"], "float64")), tmp_path / "m.json"
    )
    session = pirx.Session(pirx.load_program(tmp_path / "m.json"), "numpy")
    np.testing.assert_equal([session.run(X), session.run(X[:2])], [plain(X), plain(X[:2])])
    assert list(session.state_dict()) == ["generator"]


def test_threads_never_draw_the_same_numbers():
    generator, fast = np.random.default_rng(0), pirx.jit(lambda g: g.random(20_000)[0], backend="native")
    with ThreadPoolExecutor(4) as pool:
        drawn = sorted(pool.map(fast, [generator] * 100))
    assert drawn == sorted(np.random.default_rng(0).random((100, 20_000))[:, 0])


def test_a_bad_parameter_faults_and_draws_nothing():
    generator, fast = np.random.default_rng(0), pirx.jit(lambda g, x: (g.random(), g.poisson(x)), backend="native")
    with pytest.raises(RunError, match="a Poisson mean should be from 0"):
        fast(generator, np.array([1, np.nan]))
    assert generator.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda g, h: (g.random(), g.bit_generator.state["state"]["state"] % 2), "after a draw"),
        (lambda g, h: ((own := np.random.default_rng(1)).normal(g.random()), own.bit_generator.state), "after a draw"),
        (lambda g, h: ((own := np.random.default_rng(1)).normal(g.random()), copy.deepcopy(own).random()), "freeze"),
        (lambda g, h: (g.random(), h.random()), "share their bit generator"),
        (lambda g, h: (g.random(), g.spawn(1)[0].random()), "freeze"),
        (lambda g, h: pirx.callback(g.random, pirx.Spec([], "float64")) + g.random(), "callback"),
    ],
)
def test_what_would_miss_a_draw_is_refused(function, reason):
    generator = np.random.default_rng(0)
    with pytest.raises(TraceError, match=reason):
        pirx.jit(function, backend="numpy")(generator, np.random.Generator(generator.bit_generator))


def test_onnx_refuses_a_draw_by_name(tmp_path):
    pytest.importorskip("onnx")
    with pytest.raises(UnsupportedError, match="draw"):
        pirx.export(lambda x: x + np.random.rand(), pirx.Spec([]), file_name=tmp_path / "m.onnx")
