import contextlib
import functools
import re

import numpy as np
import pytest

import pirx
from pirx.errors import CheckError, PirxWarning
from tests.support import functions
from tests.support.inspected import written

VECTOR = pirx.Spec(["n"])


def check(function, traced, *args, **kwargs):
    return pirx.check(function, pirx.trace(traced, VECTOR), *args, backend="numpy", **kwargs)


def folded(x):
    return -x if x.sum() < 0 else x


def test_made_up_samples_reach_both_branches_with_sizes_0_1_and_more():
    sizes = set()
    report = check(lambda x: sizes.add(len(x)) or folded(x), folded)
    assert {0, 1} < sizes and max(sizes) > 2
    assert report.compared > 20 and report.unreached == []


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (
            lambda x: folded(x) * (2 if len(x) == 1 else 1),
            r"the result\[0\] is .* from the program and .* from the function",
        ),
        (lambda x: folded(x).astype("float64"), r"float64\[0\] from the program and float32\[0\]"),
        (lambda x: folded(x)[:3], r"float32\[3\] from the program"),
        (lambda x: (folded(x),), "the result is"),
        (lambda x: folded(x) + 0 * x[0], "the program faults"),
        (lambda x: [folded(x).copy(), x.fill(0)][0], "the arguments afterwards"),
    ],
)
def test_the_first_difference_is_named(wrong, message):
    with pytest.raises(CheckError, match=message):
        check(folded, wrong)


def test_tolerances():
    with pytest.raises(AssertionError):
        check(folded, lambda x: folded(x) * 1.01)
    assert check(folded, lambda x: folded(x) * 1.01, rtol=0.02).compared


def test_a_branch_that_no_sample_reached_is_reported():
    with pytest.warns(PirxWarning, match=r"no sample reached .* test_check.py:\d+ +return -x"):
        report = check(folded, folded, [np.float32([1]), {"x": np.float32([2])}])
    assert (report.compared, len(report.unreached)) == (2, 1)


def test_samples_that_the_function_rejects():
    assert check(np.max, np.max).rejected > 0
    with pytest.raises(ValueError, match="nothing was compared"):
        check(np.max, np.max, [np.float32([])])
    with pytest.raises(CheckError, match="the function raises"):
        check(np.max, np.sum, [np.float32([])])


DRIFTING = """
settings = {"gain": 1.0, "limit": 9.0, "extra": 0}

def damped(v, i):
    w = v * (settings["gain"] if i == 2 else 1.0)
    return w

def f(x, n):
    count = 0
    for i in range(n + settings["extra"]):
        for j in range(3):
            count += 1
            x = damped(x + 1, i * (j == 1))
        if x[0] > settings["limit"]:
            x = x / 2
    return x, count
"""


def complaint(function, program, *sample, backend="numpy"):
    with pytest.raises(CheckError) as caught:
        pirx.check(function, program, [sample], backend=backend)
    origin = re.search(r"(?ms)^(Only native|The first value).*(?=^The arguments)", str(caught.value))
    return [" ".join(line.split()) for line in origin[0].splitlines()] if origin else []


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    ("change", "line", "difference", "iterations"),
    [
        ({"gain": 2.0}, 5, "w[0] is 8.0 from the program and 16.0 from the function", [(2, 10), (1, 11)]),
        ({"limit": 5.0}, 14, "the condition is False from the program and True from the function", [(1, 10)]),
        ({"extra": 1}, 10, "the program leaves the loop, but the function goes on", [(4, 10)]),
        ({"extra": -1}, 10, "the program goes on, but the function leaves the loop", [(3, 10)]),
    ],
)
def test_the_first_line_and_iteration_that_differ_are_named(tmp_path, is_saved, change, line, difference, iterations):
    function = written(tmp_path, DRIFTING)
    program = pirx.trace(function, VECTOR, 1)
    if is_saved:
        pirx.serialize_program(program, tmp_path / "m.json")
        program = pirx.load_program(tmp_path / "m.json")
    function.__globals__["settings"].update(change)
    where, what, *when = complaint(function, program, np.zeros(1, np.float32), 4)
    assert where.startswith(f"The first value that differs is at user.py:{line} ") and what == difference
    assert [tuple(map(int, re.findall(r"\d+", text)[:2])) for text in when] == iterations


def test_another_version_of_the_function_is_matched_statement_by_statement():
    def before(x, n):
        for i in range(n):
            x = x + min(i, 2)
        return x

    def after(x, n):
        for i in range(n):
            x = x + min(i, 3)
        return x

    where, _, when = complaint(after, pirx.trace(before, 1, 1), 0, 5)
    assert where.endswith("x = x + min(i, 2)") and when.startswith("in iteration 3 ")


def test_a_difference_in_native_code_alone_is_followed_there():
    def chaos(x, n):
        for _ in range(n):
            if x[0] < 9:
                x = np.sin(x * 9)
        return x

    program, x = pirx.trace(chaos, VECTOR, 1), np.linspace(0, 1, 64, dtype=np.float32)
    session = pirx.Session(program, "native")
    first = next(n for n in range(40) if not np.allclose(session.run(x, n + 1), chaos(x, n + 1), 1e-4, 1e-5))
    note, where, _, when = complaint(chaos, program, x, 40, backend="native")
    assert note.startswith("Only native code differs") and where.endswith("x = np.sin(x * 9)")
    assert when.startswith(f"in iteration {first} ")


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(20), 69, 112, 126, 127, 195])
def test_no_line_is_blamed_for_a_difference_that_comes_after_them_all(seed):
    _, function, specs, samples = functions.generate(seed)
    program = pirx.trace(function, *specs)
    lines = complaint(functools.wraps(function)(lambda *args: suppressed(function, args)), program, *samples[0])
    assert lines == []


def suppressed(function, args):
    with contextlib.suppress(AssertionError):
        function(*args)
