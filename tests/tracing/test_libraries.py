"""Code as people write it: with other libraries, raw memory, records, long lists and long chains."""

import copy

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import pirx
from pirx.errors import RunError, TraceError
from tests.support.twins import difference, module_of

X = np.array([0.5, -1.25, 2.0, 4.0, 3.5])


def assert_twins(function, *calls, backend="numpy"):
    fast = pirx.jit(function, backend=backend)
    for arguments in calls:
        own, given = copy.deepcopy(arguments), copy.deepcopy(arguments)
        assert difference((fast(*given), given), (function(*own), own)) == ""
    return fast


@pytest.mark.slow
def test_a_progress_bar_is_its_iterable():
    import tqdm.auto

    def decay(x, steps):
        for _ in (bar := tqdm.tqdm(range(steps), desc="decay", disable=True)):
            x = x / 2
            bar.set_postfix(loss=x.sum())
        with tqdm.auto.tqdm(total=3, disable=True) as bar:
            for i in tqdm.trange(1, steps, disable=True):
                x = x + i
                bar.update(1)
        return x

    assert_twins(decay, (X, 3), (X, 50))


@pytest.mark.slow
def test_a_callee_with_numbas_decorator_gives_what_numba_does():
    import numba

    @numba.njit
    def hashed(x, seed):
        total = 0.0
        for i in numba.prange(len(x)):
            seed = seed * 6364136223846793005 + 1
            total += x[i] * (seed % 7)
        return total, seed

    assert_twins(lambda x, seed: hashed(x, seed), (X, 3), (X[:2], 9))
    with pytest.raises(TraceError, match="other types than NumPy"):
        pirx.jit(lambda x: hashed(x, 1), backend="numpy")(X.astype(np.float32))
    draw = numba.njit(lambda: np.random.random())
    with pytest.raises(TraceError, match="numba's own"):
        pirx.jit(lambda x: x + draw(), backend="numpy")(X)


@pytest.mark.parametrize("name", ["allclose", "array_equal", "almost_equal", "array_almost_equal"])
def test_an_assertion_fails_where_numpys_does(name):
    def compare(a, b):
        getattr(np.testing, f"assert_{name}")(a, b)

    def passes(function, *arguments):
        try:
            return function(*arguments) is None
        except AssertionError:
            return False

    fast, odd = pirx.jit(compare, backend="numpy"), np.array([np.nan, np.inf, -np.inf, 1.0])
    pairs = [(X, X + gap) for gap in (0, 1e-9, 1e-7, 1e-6, 1)] + [(odd, odd), (odd, -odd), (odd, odd[::-1])]
    pairs += [(X, X[:1]), (X[:1] * np.ones(3), X[:1]), (X[:0], X[:0]), (X * 0, 0.0), (X[None], X)]
    assert [passes(fast, *pair) for pair in pairs] == [passes(compare, *pair) for pair in pairs]


def windows(x, width):
    return as_strided(x, (len(x) - width + 1, width), x.strides * 2).sum(axis=1), x.strides


def test_strides_are_those_of_the_argument():
    fast = assert_twins(windows, (X, 2), (X[:3].copy(), 3))
    with pytest.raises(TraceError, match="lies in memory"):
        fast(X[::2], 2)
    with pytest.raises(RunError, match="out of bounds"):
        pirx.jit(lambda x: as_strided(x, (9,), x.strides) + 0, backend="numpy")(X)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_view_of_another_dtype_shares_its_bits(backend):
    def inverse_root(x):
        guess = x.copy()
        bits = guess.view(np.int32)
        bits[:] = 0x5F3759DF - (bits >> 1)
        return guess, x[0].view(np.uint32), bits.view(np.uint32) * 1

    assert_twins(inverse_root, (np.float32([1, 0.3, 1000]),), backend=backend)
    with pytest.raises(TraceError, match="Keep the size"):
        pirx.jit(lambda x: x.view(np.uint8), backend=backend)(X)


def test_records_are_read_and_written_by_field():
    def settle(trades, floor):
        trades["price"] *= 2
        for trade in trades:
            if trade["price"] > floor:
                trade["size"] += 1
        trades[0] = (1.5, 7)
        cheap = trades[trades["price"] < floor]
        price, size = trades[-1]
        return cheap["size"].sum(), len(cheap), price * size, trades[1:]["price"].max(), trades

    trades = np.array([(9.5, 3), (10.25, 1), (9.75, 4)], dtype=[("price", "f8"), ("size", "i4")])
    assert_twins(settle, (trades, 19.2), (trades[:2], 30.0))


@pytest.mark.parametrize("cls", [int, float, np.float32])
def test_lists_of_any_length_share_a_trace(cls):
    def summary(items):
        return sum(item * 2 for item in items), items[-1], np.array(items), items, sorted(items)[0]

    fast = assert_twins(summary, *[([cls(at % 5) for at in range(count)],) for count in (1, 2, 3, 4, 300, 7)])
    assert len(fast._traces) == 2
    assert difference(fast([1, 2.5]), summary([1, 2.5])) == ""


def test_a_list_that_is_changed_is_the_callers_own():
    def extend(items):
        items.append(items[0] + len(items))

    assert_twins(extend, *[([1.0] * count,) for count in (1, 2, 3, 300)])


@pytest.mark.parametrize("action", ["return x * {0}", "x = x * {0}"])
def test_a_long_chain_does_not_nest(action):
    cases = "".join(f"        case {at}: {action.format(at)}\n" for at in range(120))
    function = module_of(f"def f(x):\n    match int(x[0]):\n{cases}        case _: x = -x\n    return x + 1\n").f
    assert_twins(function, *[(X + shift,) for shift in (0, 15, 16, 17, 111, 112, 119, 120, -9)])


def test_a_loop_stays_one_where_unrolling_would_not_help():
    def split(x):
        for _ in range(100):
            groups = [[], []]
            for value in x:
                groups[int(value > 1)].append(value)
            x = x / 2
        return len(groups[0])

    assert len(list(assert_twins(split, (X * 2.0**100,)).program.walk())) < 500


def test_jit_fixes_sizes_and_flags_that_a_trace_needs():
    def unit(x, is_unit):
        x = np.asarray(x).squeeze()
        return x if is_unit else x / np.linalg.norm(x)

    assert_twins(unit, (np.int64([[3, 4]]), False), (np.int64([[3, 4]]), True), (np.int64([[3], [4], [1]]), False))


def test_sum_rounds_as_this_python_does():
    def totals(x):
        tenths = [0.1 * float(x[0])] * 10
        return sum(tenths) == 1, sum(float(v) for v in x), sum([1e100, float(x[0]), -1e100, x[0]]) == 1

    assert_twins(totals, (np.ones(1),), (np.array([1, 1e100, 1, -1e100]),), (np.array([1, np.inf]),))


def test_squeeze_takes_a_size_from_the_data_not_to_be_one():
    fast = assert_twins(lambda x: x[x > 0][None].squeeze(), (X,))
    with pytest.raises(RunError, match="another rank"):
        fast(-X)


def test_the_distributions_of_scipy_are_called():
    from scipy import stats

    def score(x):
        return stats.norm.cdf(x, scale=2), stats.multivariate_normal.logpdf(x, x * 0, np.diag(x * x)), stats.skew(x)

    assert_twins(score, (X,), (X[:3],))
