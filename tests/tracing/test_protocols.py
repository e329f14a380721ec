"""Code that tells a scalar from an array by trying something, and catching the error."""

import copy
from fractions import Fraction

import numpy as np
import pytest

import pirx
from pirx.errors import TraceError
from tests.support.twins import difference, module_of

TRIED = """r = len(x); r = list(x); r = x[0]; r = x[:]; r = x[()]; r = x[...]; r = x[None]; r = x[x > 0]; x[x > 0] = 1
x[...] = 1; x[()] += 1; r = 2 in x; r = float(x); r = int(x); r = complex(x); r = round(x); r = pow(x, 2, 3)
r = math.sqrt(x); r = math.gcd(x, 2); r = operator.index(x); r = len(range(x)); r = [1, 2, 3][x]; r = x.astype(int)"""
VALUES = [2.5, 2, True, np.float64(2.5), np.True_, np.array(2), np.array([2.5]), np.array([1, 2])]
_SOURCE = """
import math, operator

def function(x):
    r = None
    try:
        {}
    except TypeError:
        return 91, x
    except (IndexError, AttributeError):
        return 92, x
    except ValueError:
        return 93, x
    return r, x
"""


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("statement", [each for line in TRIED.splitlines() for each in line.split("; ")])
def test_the_handler_is_the_one_that_python_takes(statement):
    function, right = module_of(_SOURCE.format(statement)).function, 0
    for value in VALUES:
        try:
            found = pirx.jit(function, backend="numpy")(copy.copy(value))
        except pirx.PirxError:
            continue
        assert difference(found, function(copy.copy(value))) == "", value
        right += 1
    assert right >= len(VALUES) - 2


def test_jit_raises_what_python_raises_outside_a_try():
    with pytest.raises(TypeError, match="'float' object is not subscriptable"):
        pirx.jit(lambda x: x[None], backend="numpy")(2.0)


def test_a_failure_on_some_paths_alone_is_refused():
    def largest(x):
        best = 0.0
        for value in x:
            best = max(best, value)
        try:
            return best[()]
        except TypeError:
            return -1.0

    with pytest.raises(TraceError, match="a class that differs by path"):
        pirx.jit(largest, backend="numpy")(np.ones(3))


def test_the_step_of_linspace_is_a_scalar():
    def function(x):
        return np.linspace(0, x[0], len(x), retstep=True)

    assert difference(pirx.jit(function, backend="numpy")(np.ones(3)), function(np.ones(3))) == ""


def test_a_fraction_of_a_traced_number_is_refused():
    with pytest.raises(TraceError, match="a Fraction cannot hold a traced value"):
        pirx.jit(lambda x: Fraction(int(x[0])), backend="numpy")(np.ones(2))
