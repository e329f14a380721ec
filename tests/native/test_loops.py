"""Scalar loops: what is hoisted, speculated or done in place must behave as the Python did."""

import itertools
import random
import runpy

import numpy as np
import pytest

import pirx
from benchmarks import loops
from pirx.runtime.introspection import compilation_stages
from tests.support.native import assert_agrees
from tests.support.sampling import sample

INTEGER, INTEGERS = pirx.Spec((), "int64"), pirx.Spec(("n",), "int64")
BIG = 2**63 - 1


def test_the_benchmarks_loops_give_what_python_does():
    rng = np.random.default_rng(0)
    chances = [rng.random(shape, np.float32) for shape in ((4, 4), (4, 3))]
    for function, arguments in [
        (loops.edit_distance, list(rng.integers(0, 3, (2, 12)))),
        (loops.edit_distance_in_one_row, list(rng.integers(0, 3, (2, 12)))),
        (loops.longest_common_subsequence, list(rng.integers(0, 3, (2, 12)))),
        (loops.viterbi, [*chances, rng.integers(0, 3, 40)]),
        (loops.histogram, [rng.standard_normal(99, np.float32), np.int64(7)]),
        (loops.collatz, [np.int64(40)]),
    ]:
        specs = [pirx.Spec([f"d{size}" for size in array.shape], array.dtype) for array in arguments]
        session = pirx.Session(pirx.trace(function, *specs), "native")
        np.testing.assert_array_equal(session.run(*arguments), function(*arguments))


def test_indices_that_leave_the_array_still_wrap_or_fault():
    def strided_sum(x, first, end, stride, shift):
        total = x[:0].sum()
        for i in range(first, end):
            total += x[i * stride - shift]
        return total

    program, x = pirx.trace(strided_sum, INTEGERS, *[INTEGER] * 4), 2 ** np.arange(10)
    assert "px_range_count_up" in compilation_stages(program)[1]
    bounds = [(0, 10, 1, 0), (0, 11, 1, 0), (0, 10, 1, 1), (0, 10, 1, 11), (0, 5, 2, -1), (0, 5, 2, -2), (-3, 3, -1, 0)]
    bounds += [(5, 2, 1, 99), (0, 10, -1, -9), (0, 11, -1, -9), (BIG - 2, BIG, 0, 0), (0, 2, BIG, 0), (0, BIG, 1, 0)]
    assert_agrees(program, *([x, *numbers] for numbers in bounds))


def test_a_loop_may_stop_before_its_bad_index():
    def find(x, end):
        i = 0
        while i < end and x[i] != 4:
            i += 1
        return i

    assert_agrees(pirx.trace(find, INTEGERS, INTEGER), [np.arange(6), 99], [np.arange(3), 99], [np.arange(3), 3])


def test_only_the_branch_that_is_taken_may_overflow():
    def walk(start, turns):
        n = int(start)
        for _ in range(turns):
            n = n // 2 if n % 2 == 0 else 3 * n + 1
        return n

    starts = [2**62, 2**62 + 1, BIG // 3 - 1, BIG // 3 + 1, -(BIG // 3) - 1, -(BIG // 3) + 1, -(2**63), 27]
    session = assert_agrees(pirx.trace(walk, INTEGER, INTEGER), *([start, 1] for start in starts))
    assert session.run(2**62, 62) == 1
    with pytest.raises(OverflowError, match=r"test_loops\.py:\d+: a Python int has grown"):
        session.run(2**62 + 1, 1)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_int_of_a_float_faults_as_python_does(dtype):
    def convert(x):
        return int(x), int(np.float32(x))

    with np.errstate(over="ignore"):
        values = np.array([2.9, -2.9, np.nan, np.inf, -np.inf, 2.0**63, -(2.0**63), -1e19, 2**24 + 1.5]).astype(dtype)
    assert_agrees(pirx.trace(convert, pirx.Spec((), dtype)), *([value] for value in values))


def test_writes_and_appends_in_a_loop_copy_nothing():
    """Quadratic copying would move terabytes here."""

    def grow(count):
        table, cache, items = np.zeros(count), np.zeros((2, 0, 2)), []
        for i in range(count):
            if i % 2 == 0:
                table[i] = table[i - 2] + 1
            cache = np.concatenate([cache, np.ones((2, 1, 2)) * i], axis=1)
            items.append(table[i : i + 1] * 2)
        return table.max(), cache[1, -1, 0], len(items)

    assert pirx.Session(pirx.trace(grow, INTEGER), "native").run(10**6) == (500_000, 999_999, 10**6)


def test_integers_that_start_small_still_overflow_on_the_right_turn():
    def grow(start, factor, limit):
        n, turns, factor = int(start), 0, int(factor)
        while n != limit:
            n = n * 9 + factor if n % 4 else n // 4 - 1
            turns += 1
            assert turns != 200
        return n, turns

    program = pirx.trace(grow, INTEGER, INTEGER, INTEGER)
    assert "turn < " in compilation_stages(program)[1]
    starts = [1, 3, 4, -3, *(2**bits + offset for bits in (32, 40, 48, 59) for offset in (-1, 1))]
    assert_agrees(program, *itertools.product(starts, [0, 1, 3, -4, 2**32 - 4, 2**62], [0, 81]))


def generated_loop(seed):
    """The source of a loop with a counter, whose indices are guarded, or not quite."""
    rng = random.Random(seed)

    def term():
        return rng.choice(["i", "i", "i + 1", "i - 1", "i - c", "c - i", "2 * i", "i * c", "c", "0", "len(x)"])

    def test():
        return f"{term()} {rng.choice(['<', '<=', '>', '>='])} {term()}"

    way, relation = rng.choice(["+<", "->", "+<", "->", "+>", "-<"])
    go = f"i {relation}{rng.choice(['', '='])} b"
    condition = rng.choice([test(), f"{test()} and {test()}", f"({test()}) & ({test()})", f"({test()}) | ({test()})"])
    inner = f"for j in range({rng.choice(['2', 'turns'])}): y[{term()} - j] += 2"
    return f"""
def loop(x, a, b, c):
    y, i, b, c, turns = x.copy(), int(a), int(b), int(c), 0
    while {rng.choice([go, go, f"{go} and y[{term()}] != 3"])}:
        if {condition}:
            y[{term()}] += i
        else:
            y[{term()}] -= 1
        {rng.choice(["pass", inner])}
        i {way}= {rng.choice(["1", "1", "2", "c"])}
        turns += 1
        assert turns != 30
    return y, i
"""


@pytest.mark.parametrize("seed", sample(range(300), 12))
def test_generated_scalar_loops_fault_where_the_interpreter_does(seed, tmp_path):
    (tmp_path / "loop.py").write_text(generated_loop(seed))
    program = pirx.trace(runpy.run_path(tmp_path / "loop.py")["loop"], INTEGERS, *[INTEGER] * 3)
    rng, extremes = random.Random(seed), [BIG, BIG - 1, -BIG, -BIG - 1]
    near = ([rng.randint(-2, 7), rng.randint(-2, 7), rng.randint(-1, 3)] for _ in range(150))
    far = ([rng.choice([*extremes, 0, 1]) for _ in range(3)] for _ in range(30))
    assert_agrees(program, *([np.arange(6), *numbers] for numbers in (*near, *far)))
