"""Indices that are checked without a copy, masks, and writes that read the array that they change."""

import itertools

import numpy as np
import pytest

import pirx
from pirx.runtime.introspection import compilation_stages
from tests.support.native import assert_agrees

FLOATS, INTEGERS, INTEGER = pirx.Spec(("n",), "float64"), pirx.Spec(("m",), "int64"), pirx.Spec((), "int64")


def test_masks_of_any_density_and_length(isa):
    session = pirx.Session(pirx.trace(np.flatnonzero, pirx.Spec(("n",), "bool")), "native")
    rng = np.random.default_rng(0)
    for length, share in itertools.product([0, 1, 15, 16, 63, 64, 65, 1000], [0, 0.01, 0.5, 1]):
        mask = rng.random(length) < share
        np.testing.assert_array_equal(session.run(mask), np.flatnonzero(mask))


def test_the_first_bad_index_is_the_one_reported():
    def move(x, i):
        y = x.copy()
        y[i[::-1]] += x[i]
        return y

    rng, cases = np.random.default_rng(0), [[np.zeros(0), np.zeros(count, int)] for count in (0, 1)]
    for bad, place in itertools.product([4, 5, -5, -6, 2**63 - 1, -(2**63)], [0, 1023, 1024, 2500]):
        indices = rng.integers(-5, 5, 3000)
        indices[[place, -1]] = bad, 7 if place % 2 else 0
        cases.append([np.arange(5.0), indices])
    assert_agrees(pirx.trace(move, FLOATS, INTEGERS), *cases)


BOUNDED = {
    "clipped": lambda i: np.clip(i, 0, 3),
    "clipped below zero": lambda i: np.clip(i, -4, 1),
    "remainder": lambda i: i % 4,
    "remainder by a size": lambda i: i % len(i),
    "chosen": lambda i: np.where(i > 0, 3, i % 2),
    "order": np.argsort,
    "nonzero": np.flatnonzero,
    "narrow": lambda i: i.astype(np.uint8),
    "broadcast": lambda i: np.broadcast_to(np.minimum(np.maximum(i, 0), 3), (2, len(i))),
}


@pytest.mark.parametrize("name", BOUNDED)
def test_indices_with_known_bounds_fault_only_if_one_is_outside(name):
    index = BOUNDED[name]

    def use(x, i):
        y = x.copy()
        y[index(i)] = -1
        return x[index(i)], np.stack([x, x], 1)[index(i)], y

    rng = np.random.default_rng(0)
    sizes = itertools.product([0, 1, 3, 4, 300], [0, 1, 4, 5], [1, 9])
    cases = ([rng.random(n), rng.integers(-reach, reach + 1, m)] for n, m, reach in sizes)
    assert_agrees(pirx.trace(use, FLOATS, INTEGERS), *cases)


def test_an_array_may_index_the_write_to_itself():
    def shuffle(i):
        j = i + 0
        j[j] = i[::-1]
        k = np.argsort(i)
        k[k] = i
        return j, k

    assert_agrees(pirx.trace(shuffle, INTEGERS), [np.random.default_rng(0).permutation(100)], [np.zeros(0, int)])


def test_an_update_that_reads_its_own_array_sees_the_old_elements():
    def update(x, a, b):
        y = x + 1
        y[1:] += x[1:] * y[1:]
        y[1:] += y[:-1]
        y[a] = y[a] * y[b] + y[a, ::-1]
        y[:, a] -= y[:, b] * 2
        y[b, 1:] = y[b, 1:] + y[b, :-1]
        y[::-1] += y
        y[a] *= y[a, b]
        return y

    rng, program = np.random.default_rng(0), pirx.trace(update, pirx.Spec(("n", "m"), "float64"), INTEGER, INTEGER)
    shapes = [(0, 0), (1, 1), (2, 40), (300, 300)]
    cases = ([rng.random(shape), a, b] for shape in shapes for a, b in [(0, 0), (1, 0), (-1, 1)])
    assert_agrees(program, *cases, threads=2)


def test_an_update_of_each_element_by_itself_needs_no_temporary():
    def scale(x):
        y = x + 1
        y[1:] *= 2
        return y

    assert compilation_stages(pirx.trace(scale, FLOATS))[1].count("px_provide") == 1
