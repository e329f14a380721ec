"""An array's `.flat` is an iterator, and it repeats the values that it is assigned."""

import numpy as np
import pytest

from tests.support.traces import Cases, assert_refused, assert_traces, matrices

case, refused = Cases(), Cases()
M = matrices(rows=(4, 2, 3))


@case(M)
def values_are_repeated(m):
    a, b, c = m.copy(), m.copy(), m.copy()
    a.flat[np.array([[0, 1], [2, 3]])] = [[7], [8]]
    b.T.flat[1:] = m[0]
    c.flat[:] = m.T.flat
    c.flat[::2] += 1
    return a, b, c


@case(M)
def it_keeps_its_position(m):
    items = m.flat
    first, second = next(items), next(items)
    return first, second, sum(items), len(m.flat), isinstance(m.flat, np.ndarray), hasattr(m.flat, "shape")


@case(M)
def it_is_indexed_in_a_loop_and_sees_writes(m):
    a = m.copy()
    items = a.flat
    for at in range(1, a.size):
        items[at] = items[at - 1] + a.flat[at]
    return a, [at * item for at, item in enumerate(a.T.flat)], np.sum(a.flat), np.array(a.flat), a.flat.copy()


@refused(M, "used again")
def read_twice(m):
    items = m.flat
    return sum(items) + sum(items)


@refused(M, "`.flat`", "ravel")
def indexed_by_a_bool(m):
    m.flat[True] = 9
    return m


@refused(M, "`.flat`", "ravel")
def rewound_by_an_index(m):
    items = m.flat
    next(items)
    return items[0] + next(items)


@refused(M, "`.flat`", "ravel")
def seen_as_an_array(m):
    np.asarray(m.flat)[0] = 9
    return m


@refused(M, "`.flat`", "share its memory")
def assigned_its_own_elements(m):
    m.flat[1:] = m[0]
    return m


@pytest.mark.parametrize(("function", "samples"), case)
def test_agrees_with_numpy(function, samples):
    assert_traces(function, samples)


@pytest.mark.parametrize(("function", "samples", "words"), refused)
def test_refusals(function, samples, words):
    assert_refused(function, samples, *words)
