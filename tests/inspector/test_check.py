import numpy as np
import pytest

import pirx
from pirx.errors import CheckError, PirxWarning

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
