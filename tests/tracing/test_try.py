"""A `try` catches a program's faults as it would catch Python's."""

import contextlib
import math

import numpy as np
import pytest

import pirx
from pirx.errors import PirxWarning, RunError, TraceError
from tests.support.twins import difference

SPECS = pirx.Spec(["n"], "float64"), 1
INPUTS = [(np.array(x), k) for x in ([4.0, 1.0, 0.0], [-1.0, 2.0], [0.0], [3.0, 5.0, 2.0, 7.0]) for k in (0, 1, 3)]


class NegativeError(ValueError):
    pass


def root(value):
    if value < 0:
        raise NegativeError(f"{value} has no root")
    return value**0.5


def inverse_or_identity(x, k):
    try:
        return np.linalg.inv(np.diag(x))
    except np.linalg.LinAlgError:
        return np.eye(len(x))


def is_positive_definite(x, k):
    try:
        np.linalg.cholesky(np.diag(x))
    except np.linalg.LinAlgError:
        return False
    return True


def keeps_what_came_before_the_fault(x, k):
    seen, step = np.zeros(3), 0
    try:
        seen[0], step = 1, 1
        seen[1] = x[k]
        step = 2
        seen[2] = 6 // k
    except IndexError:
        step += 10
    except ZeroDivisionError:
        step += 20
    else:
        step = -1
    finally:
        seen += 1
    return seen, step


def tells_subclasses_apart(x, k):
    try:
        return root(float(x[0])) + math.log(k) + (x + np.ones(3)).sum()
    except NegativeError:
        return np.float64(-1)
    except ValueError as unused:  # noqa: F841
        return np.float64(-2)


def skips_turns(x, k):
    total = 0.0
    for at in range(6):
        try:
            total += float(x[at * k]) / float(x[at])
        except ZeroDivisionError:
            continue
        except IndexError:
            break
        total *= 2
    return total


def nests(x, k):
    try:
        first = x[k]
    except IndexError:
        try:
            first = x[k - 2]
        except IndexError:
            first = x.sum()
    return first


@pytest.mark.parametrize(
    "function",
    [
        inverse_or_identity,
        is_positive_definite,
        keeps_what_came_before_the_fault,
        tells_subclasses_apart,
        skips_turns,
        nests,
    ],
)
def test_a_caught_fault_is_a_branch(function):
    fast, session = pirx.jit(function, backend="numpy"), pirx.Session(pirx.trace(function, *SPECS), "numpy")
    for arguments in INPUTS:
        assert difference(fast(*arguments), function(*arguments)) == ""
        np.testing.assert_equal(session.run(*arguments), function(*arguments))


def inside_a_loop(x, k):
    total = 0.0
    try:
        for at in range(k):
            total += float(x[at])
    except IndexError:
        total = -total
    return total


def past_a_context_manager(x, k):
    log = np.zeros(1)

    @contextlib.contextmanager
    def noting():
        try:
            yield
        finally:
            log[0] += 1

    try:
        with noting():
            log[0] = x[k]
    except IndexError:
        log[0] *= 5
    return log


@pytest.mark.parametrize("function", [inside_a_loop, past_a_context_manager])
def test_any_other_fault_is_refused_or_left_to_python(function):
    with pytest.raises(TraceError, match="whether this `try` catches a IndexError"):
        pirx.trace(function, *SPECS)
    with pytest.warns(PirxWarning):
        for arguments in INPUTS:
            assert difference(pirx.jit(function)(*arguments), function(*arguments)) == ""


def test_a_limit_of_pirxs_is_never_caught():
    def mean_of_large(x):
        try:
            return np.array([int(value) for value in x if value > 9]).sum()
        except ValueError:
            return np.int64(-1)

    with pytest.raises(RunError, match="empty list"):
        pirx.jit(mean_of_large, backend="numpy")(np.ones(2))


def unit(x):
    if (norm := np.abs(x).sum()) > 0:
        return x / norm
    else:
        raise NegativeError("it has no direction")


def unit_or_ones(x):
    try:
        return unit(x)
    except ValueError:
        return np.ones_like(x)


def test_jit_leaves_a_raise_in_an_inner_branch_to_the_run():
    with pytest.raises(TraceError, match="whether this `try` catches a NegativeError"):
        pirx.trace(unit_or_ones, SPECS[0])
    compiled, falling_back = pirx.jit(unit_or_ones, backend="numpy"), pirx.jit(unit_or_ones)
    for x in (np.array([1.0, 3.0]), np.array([2.0, -1.0, 1.0])):
        assert difference(compiled(x), unit_or_ones(x)) == ""
    assert compiled.program.inputs[0].tensor_type.shape != (3,)
    with pytest.warns(PirxWarning, match="was run again as plain Python"):
        assert difference(falling_back(np.zeros(2)), np.ones(2)) == ""
