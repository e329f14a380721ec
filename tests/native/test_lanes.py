"""Turns that run side by side, and elements that pass from turn to turn, give what one turn after another does."""

import random
import runpy

import numpy as np
import pytest

import pirx
from benchmarks import loops
from pirx.errors import RunError
from pirx.ir import parse_program
from pirx.native.target import host_target
from pirx.runtime.introspection import compilation_stages, how_lines_run
from tests.support.native import assert_agrees
from tests.support.sampling import sample

INTEGER, FLOATS = pirx.Spec((), "int64"), pirx.Spec(("n",), "float64")
needs_lanes = pytest.mark.skipif(host_target().vector_bytes < 32, reason="narrow vectors have no lanes")


def has_lanes(program):
    return "PX_LANES" in compilation_stages(program)[1]


def defined(source, path):
    path.write_text(source)
    return runpy.run_path(path)["loop"]


def assert_as_in_python(function, program, argument_sets):
    """Native code gives Python's result bit for bit, or faults where the interpreter does."""
    native, reference = pirx.Session(program, "native", threads=3), pirx.Session(program, "numpy")
    for arguments in argument_sets:
        try:
            actual = native.run(*arguments)
        except RunError as error:
            with pytest.raises(RunError) as expected:
                reference.run(*arguments)
            assert repr(error) == repr(expected.value)
            if not isinstance(error, OverflowError):  # Python's own ints have no limit
                with pytest.raises((IndexError, AssertionError)) as plain, np.errstate(all="ignore"):
                    function(*arguments)
                assert isinstance(error, plain.type)
        else:
            with np.errstate(all="ignore"):
                np.testing.assert_equal(actual, function(*arguments))


def nest_of_loops(seed):
    """The source of a loop around a loop. Its turns are independent, or nearly."""
    rng = random.Random(seed)
    own = rng.choice(["row, i", "row, i", "row, i + c", "row, i + 1"])

    def read():
        apart = [f"y[{own}]", "y[row - 1, i]", "y[row - 1, j]", "x[i + j]", "x[i - c]", "x[at]", "x[j]", "x[c]", "x[i]"]
        return rng.choice([*apart * 8, "y[row, i - 1]", "y[row, j]", "y[0, i]"])

    def statement():
        return rng.choice(
            [
                f"s += {read()}",
                f"s, t = t, s * 0.5 - {read()}",
                f"s = np.maximum(s, np.sqrt(abs(t)) / {read()})",
                f"y[{own}] += t",
                f"at = at + 3 if {read()} > 0.3 else at // 2",
                "big = big * 3 + c",
                "big = big * big - j",
                f"if s > {read()}: t = {read()}",
                f"if i > 17: y[{own}] = s",
                f"if not t <= {read()}: counts[i] += 100",
                "counts[i] = counts[i] * 3 ^ 5",
                "if c > 0: s -= j",
                "while 0.01 < t < 1: t = t * 3",
                "for k in range(turns): s = s * 0.5 + x[k]",
                "assert not 9 < s < 9.5",
                "if t > 1: break",
                "if s < 0: continue",
            ]
        )

    header = rng.choice(["for j in range(turns):", "for j in range(turns + i % 2):", "for j in range(1, turns):"])
    return f"""
import numpy as np

def loop(x, row, c, turns, scale):
    y, counts, row, c = np.stack([x, -x]), np.ones(len(x), np.int8), int(row), int(c)
    for i in range(1, len(x) - 4):
        s, t, at, big, j = x[i], x[0], i // 2, i * int(scale), 0
        if {rng.choice(["True", "True", "x[i] > -1"])}:
            {header}
                {statement()}
                {statement()}
                {statement()}
        y[{own}] {rng.choice(["=", "+="])} s + t + (big + at) % 4 * 0.5
    return y, counts
"""


def test_generated_nests_give_and_fault_as_python_does(tmp_path):
    seeds, in_lanes = sample(range(300), 8), 0
    settings = [(1, 0, 3, 1), (1, 1, 4, 1), (0, -2, 2, 1), (1, 9, 2, 1), (-1, 0, 0, 1), (2, 0, 1, 1), (1, 1, 3, 2**54)]
    for seed in seeds:
        print(source := nest_of_loops(seed))
        rng, function = np.random.default_rng(seed), defined(source, tmp_path / f"loop{seed}.py")
        dtype = rng.choice(["float64", "float32"])
        program = pirx.trace(function, pirx.Spec(("n",), dtype), *[INTEGER] * 4)
        cases = [[rng.normal(size=rng.choice([21, 40, 110])).astype(dtype), *np.int64(each)] for each in settings * 2]
        for x, *_ in cases[len(settings) :]:
            x[rng.integers(len(x), size=3)] = np.nan, np.inf, 0
        assert_as_in_python(function, program, cases)
        in_lanes += has_lanes(program)
    assert in_lanes >= len(seeds) / 3 or host_target().vector_bytes < 64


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
    (notes,) = (notes for notes in map(str, how_lines_run(program, True).values()) if "lanes" in notes)
    assert "one turn at a time" not in notes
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
    function = defined(recurrence(seed), tmp_path / "loop.py")
    program = pirx.trace(function, pirx.Spec(("m", "n"), "int64"), *[INTEGER] * 4)
    rng = np.random.default_rng(seed)
    numbers = (rng.integers([0, -1, 0, 0], [3, 3, 12, 12]) for _ in range(60))
    assert_agrees(program, *([rng.integers(-9, 9, (3, 12)), *each] for each in numbers))


def two_arrays_become_one(a):
    x, y = a.copy(), a + 1
    for i in range(1, len(a)):
        x[i] = x[i - 1] + y[i - 1]
        y = x.copy()
    return x, y


def the_earlier_write_is_kept(a):
    y = a.copy()
    for i in range(1, len(a)):
        z = y.copy()
        z[i] = y[i - 1] + 1
        y[i] = y[i - 1] - 1
        if a[i] > 3:
            y = z
    return y


@pytest.mark.parametrize("function", [two_arrays_become_one, the_earlier_write_is_kept])
def test_a_turn_reads_the_element_of_the_array_that_the_turn_before_kept(function):
    assert_as_in_python(function, pirx.trace(function, FLOATS), [[np.arange(8.0)], [np.arange(8.0)[::-1]]])


def test_a_product_of_two_constants_overflows_in_a_lane_too():
    program = parse_program("""
        program(%x: f64[n]) {
          %zero = constant(value=i64[]{0}) : i64[]
          %one = constant(value=i64[]{1}) : i64[]
          %n = dim(%x, axis=0) : i64[]
          %any = less(%zero, %n) : bool[]
          %end, %result = while(%any, %zero, %x) : i64[], f64[n] { (%i: i64[], %y: f64[n])
            %big = constant(value=i64[]{1099511627776}) : i64[]
            %product = checked_multiply(%big, %big) : i64[]
            %start = cast(%product, dtype="float64") : f64[]
            %turns, %total = while(%any, %zero, %start) : i64[], f64[] { (%j: i64[], %sum: f64[])
              %item = gather(%x, %j, axis=0) : f64[]
              %more = add(%sum, %item) : f64[]
              %j.1 = add(%j, %one) : i64[]
              %again = less(%j.1, %n) : bool[]
              yield(%again, %j.1, %more)
            }
            %y.1 = scatter(%y, %total, %i, axis=0, mode="set") : f64[n]
            %i.1 = add(%i, %one) : i64[]
            %go = less(%i.1, %n) : bool[]
            yield(%go, %i.1, %y.1)
          }
          return %result
        }""")
    assert has_lanes(program) == (host_target().vector_bytes == 64)
    with pytest.raises(OverflowError):
        pirx.Session(program, "native").run(np.ones(32))
