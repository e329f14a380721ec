"""Turns that run side by side, and elements that pass from turn to turn, give what one turn after another does."""

import random
import runpy

import numpy as np
import pytest

import pirx
from benchmarks import loops
from pirx.native.target import host_target
from pirx.runtime.introspection import compilation_stages
from tests.support.native import assert_agrees
from tests.support.sampling import sample

INTEGER, FLOATS = pirx.Spec((), "int64"), pirx.Spec(("n",), "float64")
needs_lanes = pytest.mark.skipif(host_target().vector_bytes < 32, reason="narrow vectors have no lanes")


def has_lanes(program):
    return "PX_LANES" in compilation_stages(program)[1]


def traced(source, folder, *specs):
    (folder / "loop.py").write_text(source)
    return pirx.trace(runpy.run_path(folder / "loop.py")["loop"], *specs)


def nest_of_loops(seed):
    """The source of a loop around a loop. Its turns are independent, or nearly."""
    rng = random.Random(seed)
    own = rng.choice(["row, i", "row, i", "row, i + c", "row, i + 1"])

    def read():
        others = [
            f"y[{own}]",
            "y[row - 1, i]",
            "y[row - 1, j]",
            "x[i + j]",
            "x[i - c]",
            "x[at]",
            "x[j]",
            "x[c]",
            "x[i]",
        ]
        return rng.choice([*others * 4, "y[row, i - 1]", "y[row, j]", "y[0, i]"])

    def statement():
        return rng.choice(
            [
                f"s += {read()}",
                f"s, t = t, s * 0.5 - {read()}",
                f"y[{own}] += t",
                f"at = at + 3 if {read()} > 0.3 else at // 2",
                "big = big * 3 + c",
                f"if s > {read()}: t = {read()}",
                f"if i > 17: y[{own}] = s",
                "if c > 0: s -= j",
                "assert s < 9",
                "if t > 1: break",
            ]
        )

    header = rng.choice(["for j in range(turns):", "for j in range(turns + i % 2):", "for j in range(1, turns):"])
    return f"""
import numpy as np

def loop(x, row, c, turns, scale):
    y, row, c = np.stack([x, -x]), int(row), int(c)
    for i in range(1, len(x) - 4):
        s, t, at, big, j = x[i], x[0], i // 2, i * int(scale), 0
        if {rng.choice(["True", "True", "x[i] > -1"])}:
            {header}
                {statement()}
                {statement()}
                {statement()}
        y[{own}] {rng.choice(["=", "+="])} s + t + (big + at) % 4 * 0.5
    return y
"""


@pytest.mark.parametrize("seed", sample(range(300), 6))
def test_generated_nests_give_and_fault_as_the_interpreter_does(seed, tmp_path):
    program = traced(nest_of_loops(seed), tmp_path, FLOATS, *[INTEGER] * 4)
    rng = np.random.default_rng(seed)
    settings = [(1, 0, 3, 1), (1, 1, 4, 1), (0, -2, 2, 1), (1, 9, 2, 1), (-1, 0, 0, 1), (2, 0, 1, 1), (1, 1, 3, 2**54)]
    assert_agrees(program, *([rng.normal(size=rng.choice([21, 40])), *numbers] for numbers in settings))


@needs_lanes
def test_lanes_on_any_number_of_threads_give_pythons_result(isa):
    arguments = [np.linspace(-1.6, 0.4, 1203), np.linspace(0, 1, 3), np.int64(60)]
    program = pirx.trace(loops.mandelbrot, FLOATS, pirx.Spec(("m",), "float64"), INTEGER)
    assert has_lanes(program) == (host_target().vector_bytes >= 32)
    expected = loops.mandelbrot(*arguments)
    for threads in (1, 3):
        np.testing.assert_array_equal(pirx.Session(program, "native", threads).run(*arguments), expected)


@needs_lanes
def test_the_plain_loop_takes_over_where_a_group_gives_up():
    def count(x, picks):
        y = x + 1
        for i in range(len(x)):
            left = x[picks[i]]
            while left > 0:
                y[i] += 1
                left -= 1
        return y

    program = pirx.trace(count, FLOATS, pirx.Spec(("n",), "int64"))
    assert has_lanes(program)
    session = pirx.Session(program, "native", threads=3)
    for place in (0, 70, 1500):
        for length, pick in [(3, -1), (5000, place), (300_000, place)]:  # from the end, idle lanes, too many turns
            x, picks = np.full(3000, 300.0), np.arange(3000)
            x[place], picks[place] = length, pick
            np.testing.assert_array_equal(session.run(x, picks), x + 1 + x[picks])
        picks[[place, 2900]] = 3001, 3002
        with pytest.raises(IndexError, match="index 3001"):
            session.run(x, picks)


def recurrence(seed):
    """The source of a loop in which a turn reads what the turn before wrote, or what lies beside it."""
    rng = random.Random(seed)

    def element(*offsets):
        return f"y[{rng.choice(['a', 'a', 'a', 'b'])}, {rng.choice([*offsets * 3, 'i + 2', 'b', 'i - b'])}]"

    step = rng.choice([1, 1, -1, 2])
    written = rng.choice(["i", "i", "b"])
    before = f"i - {step}" if written == "i" else "b"
    return f"""
def loop(x, a, b, first, end):
    y = x.copy()
    for i in range(first, end, {step}):
        if {rng.choice(["True", "i > 0", "x[0, i] > 0"])}:
            {element(written)} = min({element(before)}, {element(before, "i")}) + x[1, i]
        else:
            {rng.choice([f"{element(written)} = {element(before)} - 1", f"{element(written)} = i", "pass"])}
        {rng.choice(["pass", "pass", f"{element(written)} += 2"])}
    return y
"""


@pytest.mark.parametrize("seed", sample(range(200), 8))
def test_generated_recurrences_give_and_fault_as_the_interpreter_does(seed, tmp_path):
    program = traced(recurrence(seed), tmp_path, pirx.Spec(("m", "n"), "int64"), *[INTEGER] * 4)
    rng = np.random.default_rng(seed)
    numbers = (rng.integers([0, -1, 0, 0], [3, 3, 12, 12]) for _ in range(60))
    assert_agrees(program, *([rng.integers(-9, 9, (3, 12)), *each] for each in numbers))
