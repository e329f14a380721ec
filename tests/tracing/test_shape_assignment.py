"""Assigning `.shape` reshapes an array in place, where NumPy is sure to allow it and nothing else could tell."""

import numpy as np
import pytest

from tests.support.traces import Cases, assert_refused, assert_traces, matrices

case, refused = Cases(), Cases()
M = matrices(rows=(4, 2, 3))


@case(M)
def every_alias_sees_it(m):
    a = np.zeros(m.shape) + m[0]
    same = a
    a.shape = m.size
    same[1] = 7
    return a, same


@case(M)
def a_view_still_writes_through(m):
    grid = np.mgrid[0 : len(m), 0:2]
    rows, columns = grid
    picked = m[:, 0][rows] * 2
    rows.shape = columns.shape = picked.shape = -1
    rows[1] = 9
    return grid, rows, columns, picked


@refused(M, "`.shape` is assigned")
def of_an_argument(m):
    m.shape = m.size


@refused(M, "`.shape` is assigned")
def of_another_layout(m):
    a = np.zeros(m.shape).T * 2
    a.shape = m.size


@refused(M, "`.shape` is assigned")
def with_a_view(m):
    a = np.zeros(m.shape)
    row = a[0]
    a.shape = m.size
    return row


@refused(M, "`.shape` is assigned")
def in_a_branch(m):
    a = np.zeros(m.shape)
    if m[0, 0] > 0:
        a.shape = m.shape[::-1]
    return a


@pytest.mark.parametrize(("function", "samples"), case)
def test_agrees_with_numpy(function, samples):
    assert_traces(function, samples)


@pytest.mark.parametrize(("function", "samples", "words"), refused)
def test_refusals(function, samples, words):
    assert_refused(function, samples, *words)
