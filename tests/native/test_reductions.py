"""The kernels and the short cuts of reductions, dots and sorts, at the lengths where they change their way."""

import itertools

import numpy as np
import pytest

import pirx
from tests.support.native import assert_agrees
from tests.support.numerics import agrees, normal

LENGTHS = [0, 1, 3, 7, 8, 9, 33, 64, 65, 511, 513, 2100, 9000]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dots_and_extremes_of_any_length_and_step(isa, dtype):
    def measure(x):
        row, column = x[0, 1:], x.reshape(-1, 3)[1:, 2]
        return row @ x[1, 1:], row @ column, row[::-1] @ row, x[2].argmax(), x[2].argmin(), x[2].max()

    rng, cases = np.random.default_rng(0), []
    for length, special in itertools.product(LENGTHS, [0, 9, -np.inf, np.nan]):
        x = rng.integers(-5, 5, (3, length + 1)).astype(dtype)
        x[2, rng.integers(0, length + 1, 2)] = special
        cases.append([x])
    assert_agrees(pirx.trace(measure, pirx.Spec((3, "n"), dtype)), *cases)


def test_any_and_all_find_a_lone_element_anywhere():
    def decide(x):
        return (
            x.any(1),
            (~x).all(1),
            (x * 1.0 > 0).any(),
            x.argmax(1),
            (~x).argmin(1),
            x.max(1),
            (~x).min(),
            (~x).sum(),
            x.T.any(1),
        )

    cases = [[np.eye(3, n, k, bool)] for n in LENGTHS for k in (0, n // 2, n - 2, n)]
    assert_agrees(pirx.trace(decide, pirx.Spec(("m", "n"), "bool")), *cases)


def test_runs_of_any_length_are_sorted_stably(isa):
    def order(i, x):
        return np.argsort(i, kind="stable"), np.argsort(x, kind="stable")

    rng, values = np.random.default_rng(0), [np.nan, -np.inf, -0.0, 0.0, 1, np.inf]
    cases = ([rng.choice([-(2**63), -1, 0, 2**63 - 1], (2, n)), rng.choice(values, n)] for n in range(0, 140, 3))
    long = (
        [rng.integers(-reach, reach, (2, 700)), rng.choice(values, 700)] for reach in (1, 300, 2**53, 2**53 + 2**50)
    )
    assert_agrees(pirx.trace(order, pirx.Spec((2, "n"), "int64"), pirx.Spec(("n",), "float64")), *cases, *long)


def test_operands_that_are_broadcast_only_at_run_time():
    def combine(a, b):
        return a * 2 + b, (a * b).sum(1), (a - b).sum(0), np.max(a + b, 1, initial=-1), (a * b) @ np.ones(1).repeat(7)

    shapes = [(5, 7), (1, 7), (5, 1), (1, 1)]
    pairs = [pair for pair in itertools.product(shapes, shapes) if 7 in (pair[0][1], pair[1][1])] + [((0, 7), (1, 7))]
    agrees(combine, *((normal(*a), normal(*b, seed=1)) for a, b in pairs), backends=["native"])


def test_integers_find_their_first_extreme_and_wrap_in_sums():
    def measure(x):
        return x.argmax(1), (x // 2).argmin(1), x.astype("uint8").argmax(), x.sum(1, "int16")

    rng = np.random.default_rng(0)
    cases = ([rng.integers(-reach, reach, (2, n + 1), "int16")] for n in LENGTHS for reach in (2, 900, 2**15))
    assert_agrees(pirx.trace(measure, pirx.Spec((2, "n"), "int16")), *cases)


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64"])
def test_integer_division_is_exact(dtype):
    def divide(a, b):
        return a // b, a % b, a // 7, a // a[::-1], a % a[::-1]

    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    edges = np.array([2**bit + step for bit in range(limits.bits) for step in (-1, 0, 1)], "uint64").astype(dtype)
    edges = np.concatenate([edges, -edges, rng.integers(limits.min, limits.max, 50, dtype)])
    session = pirx.Session(pirx.trace(divide, pirx.Spec(("n",), dtype), pirx.Spec((), dtype)), "native")
    with np.errstate(all="ignore"):
        for b in edges:
            a = np.concatenate([edges, edges // b * b, edges // b * b - 1])
            np.testing.assert_array_equal(session.run(a, b), divide(a, b))


def test_a_matrix_by_its_own_transpose():
    calls = [(normal(*shape),) for shape in [(0, 70), (3, 97), (40, 401), (300, 130)]]
    agrees(lambda x: (x.T @ x, x @ x.T, x.T[:, ::2] @ x[: (len(x) + 1) // 2]), *calls, backends=["native"])


def test_tiny_and_narrow_products():
    sizes = itertools.product([0, 2], [1, 2, 4, 5], [0, 1, 4, 5, 70], [1, 2, 4])
    calls = [(normal(batch, m, k), normal(batch, k, n)) for batch, m, k, n in sizes]
    agrees(lambda a, b: (a @ b, b.mT @ a.mT, a.sum(0)[:1] @ (b.sum(0) * 2)), *calls, backends=["native"])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_are_exact(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    special = np.array([0, -0.0, 1, -3, 0.1, np.inf, np.nan, limits.max, limits.smallest_subnormal], dtype)
    b = (rng.normal(size=40_000) * 2.0 ** rng.integers(-30, 30, 40_000)).astype(dtype)
    near = b * rng.integers(0, 2 ** rng.integers(1, 56, b.size)).astype(dtype)
    a = np.concatenate([near, np.nextafter(near, 0), rng.permutation(b), special.repeat(len(special))])
    b = np.concatenate([b, b, b, np.tile(special, len(special))])

    def divide(a, b):
        return np.fmod(a, b), a % b, a // b

    with np.errstate(all="ignore"):
        for ours, theirs in zip(pirx.jit(divide, backend="native")(a, b), divide(a, b), strict=True):
            np.testing.assert_array_equal(ours, theirs)
            np.testing.assert_array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0]))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_a_value_on_the_edge_of_a_bin_is_counted_where_numpy_counts_it(dtype):
    def count(x, bins):
        return np.histogram(x, bins), np.histogram(x, bins, (-0.7, 30.1), weights=x)[0]

    calls = []
    for bins in (1, 7, 100):
        edges = np.concatenate([np.linspace(-0.7, 30.1, bins + 1), np.linspace(-9, 91, bins + 1)]).astype(dtype)
        calls.append((np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, 90)]).astype(dtype), bins))
    agrees(count, *calls, (np.zeros(0, dtype), 3), (np.ones(5, dtype), 3), backends=["native"])


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_large_integer_just_outside_the_range_of_a_histogram_is_not_counted(dtype):
    low, high = 1_700_000_000 * 10**9, 1_700_000_060 * 10**9
    times = np.array([low - 1, low, low + 1, high - 1, high, high + 1], dtype)
    agrees(lambda x: np.histogram(x, 4, (low, high))[0], (times,))


@pytest.mark.parametrize("dtype", ["float64", "int32", "bool"])
def test_columns_past_one_block_with_any_rows_left_over(dtype):
    def down_columns(x):
        return x.sum((0, 1)), x.max(1), x.all(1)

    session = pirx.Session(pirx.trace(down_columns, pirx.Spec([2, "n", "m"], dtype)), backend="native")
    for rows in range(1, 10):
        x = np.random.default_rng(rows).integers(-9, 9, (2, rows, 2051)).astype(dtype)
        for found, wanted in zip(session.run(x), down_columns(x), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_points_of_few_coordinates_meet_a_small_matrix(isa, dtype):
    def moved(points, matrix):
        return (
            points @ matrix.T,
            matrix @ points.T,
            points @ matrix[0],
            points.reshape(2, -1, *matrix[0].shape) @ matrix.T,
        )

    rng, sizes = np.random.default_rng(0), itertools.product([2, 26, 1030], [1, 3, 4], range(1, 15))
    cases = ([rng.integers(-9, 9, (n, depth)).astype(dtype) for n in (count, few)] for count, few, depth in sizes)
    program = pirx.trace(moved, pirx.Spec(("n", "d"), dtype), pirx.Spec(("m", "d"), dtype))
    assert_agrees(program, *cases, threads=2)
