"""A list whose length depends on the data keeps the class of each number in it."""

import collections
import random

import numpy as np
import pytest

import pirx
from pirx.errors import PirxWarning
from tests.support.twins import difference, module_of

X = np.array([1.5, -2.0, 3.0, 0.0, -4.25])
CALLS = [X, -X, X[:2], np.zeros(3)]
NUMBERS = ["0", "3", "True", "2.5", "v", "float(v)", "int(v)", "bool(v > 1)", "(1 if v > 2 else v)"]


def assert_agrees(function, backend="numpy"):
    jitted = pirx.jit(function, backend=backend)
    for x in CALLS:
        assert difference(jitted(x), function(x)) == ""


def rectified(x):
    return [v if v > 0 else 0 for v in x]


def running_totals(x):
    totals = [0]
    for v in x:
        totals.append(totals[-1] + (float(v) if v > 0 else 2))
    return totals


def table(x):
    rows = [[0] * len(x) for _ in x]
    for i in range(len(x)):
        if x[i] > 0:
            rows[i][i] = float(x[i])
    return rows, rows[-1][0]


def labelled(x):
    return [(i, None if v == 0 else 1 if v < 0 else v) for i, v in enumerate(x)]


def rearranged(x):
    items = rectified(x)
    return sorted(items), items[::-1] + items[1:], min(items), items.pop()


def queued(x):
    queue, by_place = collections.deque([0], maxlen=3), {}
    for i, v in enumerate(x):
        queue.append(float(v) if v > 0 else i)
        by_place[i] = queue[0]
    return queue, by_place


@pytest.mark.parametrize("function", [rectified, running_totals, table, labelled, rearranged, queued])
def test_numbers_come_back_in_their_own_classes(function):
    assert_agrees(function)


def test_natively():
    assert_agrees(table, "native")


def test_an_int_in_the_list_makes_an_int_array():
    def first_as_array(x):
        return np.array([rectified(x)[0]])

    assert difference(pirx.jit(first_as_array)(X), first_as_array(X)) == ""
    with pytest.warns(PirxWarning):
        assert difference(pirx.jit(first_as_array)(-X), first_as_array(-X)) == ""


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture(seed):
    first, second, third = random.Random(seed).choices(NUMBERS, k=3)
    source = (
        "def mixture(x):\n"
        "    items = []\n"
        "    for v in x:\n"
        f"        items.append({first})\n"
        "        if v > 0:\n"
        f"            items.append({second})\n"
        "        elif v < 0:\n"
        f"            items[0] = {third}\n"
        "    return items, items[len(x) // 2]\n"
    )
    assert_agrees(module_of(source).mixture)
