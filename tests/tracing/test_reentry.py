"""Reading what is being consumed or overwritten: an iterator inside its own loop, and an array during a write to it."""

import numpy as np
import pytest

import pirx
from tests.support.traces import Cases, assert_refused, assert_traces, matrices, vectors

case, refused = Cases(), Cases()
SIX, V, M = [(np.arange(6.0) ** 2,), (-np.arange(6.0),)], vectors(), matrices(rows=(4, 2, 3))


def _pairs(items):
    return [first - next(items) for first in items]


@case(SIX)
def a_loop_advances_its_own_iterator(x):
    items, total = iter(x), 0.0
    for head in items:
        for item in items:
            total = total * 2 + head - item
            break
    return total, _pairs(iter(x)), _pairs(reversed(x)), len(list(items))


@case(M)
def a_list_of_own_rows_is_stored_in_turn(m):
    a, b, c = m[:2].copy(), m[:2].copy(), m.copy()
    a[:] = [a[1], a[0]]
    b[[0, 1]] = [b[1], b[0]]
    c[:] = [row * 2 for row in c[::-1]]
    return a, b, c


@refused(V, "iterator")
def nested_loops_of_traced_length(x):
    items = iter(x)
    return sum(1 for _ in items for _ in items)


@refused(SIX, "loop over itself")
def nested_loops_over_a_generator(x):
    items = (item for item in x)
    return sum(1 for _ in items for _ in items)


@refused(M, "share its memory")
def a_growing_list_of_own_rows(m):
    m[:] = list(m[::-1])
    return m


@refused(V, "`concatenate`", "share its memory")
def concatenated_into_its_source(x):
    return np.concatenate([x[1:], x[:1]], out=x)


@refused(M, "`fill_diagonal`", "share its memory")
def a_diagonal_filled_from_a_column(m):
    np.fill_diagonal(m, m[::-1, 0])
    return m


@refused(V, "`place`", "share its memory")
def placed_from_itself(x):
    np.place(x, x > 0, x)
    return x


@pytest.mark.parametrize(("function", "samples"), case)
def test_agrees_with_numpy(function, samples):
    assert_traces(function, samples)


@pytest.mark.parametrize(("function", "samples", "words"), refused)
def test_refusals(function, samples, words):
    assert_refused(function, samples, *words)


def test_a_source_of_another_stride_is_read_first():
    def spread(x):
        x[::2] = x[:3]
        return x

    assert pirx.Session(pirx.trace(spread, pirx.Spec((6,)))).run(np.arange(6, dtype="f")).tolist() == [0, 1, 1, 3, 2, 5]
