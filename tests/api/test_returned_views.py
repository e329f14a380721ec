"""What `jit` returns shares memory with its arguments, and with its other results, just as in Python."""

import itertools
import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import pirx

VIEWS = [
    lambda x: x.T,
    lambda x: x[1:],
    lambda x: x[..., ::-2],
    lambda x: x[len(x) // 2 :][None],
    lambda x: x.reshape(-1),
    lambda x: x.reshape(x.size, 1, order="F"),
    lambda x: np.reshape(x, (1, x.size)),
    lambda x: x.ravel(),
    lambda x: np.ravel(a=x),
    lambda x: np.flip(x, 0),
    lambda x: np.swapaxes(x, 0, -1),
    lambda x: np.expand_dims(x, -1),
    lambda x: np.atleast_3d(x),
    lambda x: np.atleast_2d(x, x + 1)[0],
    lambda x: np.array_split(x, 2)[1],
    lambda x: np.split(x, [len(x) // 2])[0],
    lambda x: np.broadcast_to(x, (2, *x.shape)),
    lambda x: np.diagonal(x[None], 0, 0, 1),
    lambda x: sliding_window_view(x, 1, axis=0),
    lambda x: np.ascontiguousarray(x),
    lambda x: np.asarray(x),
    lambda x: x.view(np.int64).view(np.float64),
    lambda x: x.real,
    lambda x: np.einsum("...i->i...", x),
]
LAYOUTS = [np.copy, np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2]]


def assert_as_in_python(function, make, backend="numpy"):
    """The values, who shares memory with whom, and where a write to each result lands."""
    jitted = pirx.jit(function, backend=backend)
    for _ in range(2):
        seen = []
        for each in (function, jitted):
            arguments = make()
            results = each(*arguments)
            arrays = [*(results if isinstance(results, tuple | list) else [results]), *arguments]
            values = [array.tolist() for array in arrays]
            sharing = [np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2)]
            for number, array in enumerate(arrays[: -len(arguments)]):
                if array.flags.writeable:
                    array[...] = -1 - number
            seen.append((values, sharing, [argument.tolist() for argument in arguments]))
        assert seen[1] == seen[0]


def table(layout=np.copy):
    return lambda: [layout(np.arange(24.0).reshape(4, 6))]


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_of_an_argument(view):
    for layout in LAYOUTS:
        assert_as_in_python(view, table(layout))


@pytest.mark.parametrize("seed", range(40))
def test_views_of_views(seed):
    rng = random.Random(seed)
    first, second, third = rng.choices(VIEWS, k=3)

    def function(x):
        shared = first(x)
        return second(shared), shared, third(shared)

    assert_as_in_python(function, table(rng.choice(LAYOUTS)))


def view_before_its_base(x):
    y = x * 2
    return y.T, y


def view_after_its_base(x):
    y = x * 2
    return y, y.reshape(-1)[::5]


def views_of_an_array_that_is_not_returned(x):
    y = x + 1
    return y[1:], x[0], y[:-1], y.T


def view_of_either_argument(x, y):
    chosen = x if x[0, 0] > y[0, 0] else y
    return chosen[1:].T


def view_of_a_written_argument(x):
    turned = x.T
    x += 1
    return turned


def at_a_place_that_the_data_gives(x):
    return np.split(x, [x[0].argmax() - 3])


def parts_of_complex_numbers(x):
    return x.real, x.imag, x.view(np.float64)


def windows(x):
    return as_strided(x, (len(x) - 1, 2), (x.strides[0], x.strides[0]), writeable=False)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    ("function", "make"),
    [
        (view_before_its_base, table()),
        (view_after_its_base, table()),
        (views_of_an_array_that_is_not_returned, table()),
        (view_of_either_argument, lambda: [np.ones((3, 2)), np.zeros((3, 2))]),
        (view_of_either_argument, lambda: [np.zeros((3, 2)), np.ones((3, 2))]),
        (view_of_a_written_argument, table()),
        (at_a_place_that_the_data_gives, table()),
        (parts_of_complex_numbers, lambda: [np.arange(3) + 2j]),
        (windows, table()),
    ],
)
def test_results_share_what_they_do_in_python(function, make, backend):
    assert_as_in_python(function, make, backend)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_view_that_cannot_be_made_faults_before_any_write(backend):
    def function(x, rows):
        x += 1
        return x.reshape(rows, -1)

    x, jitted = np.zeros(6), pirx.jit(function, backend=backend)
    assert jitted(x, np.int64(2)).shape == (2, 3)
    with pytest.raises(ValueError):
        jitted(x, np.int64(4))
    assert x.tolist() == [1] * 6


def test_an_object_keeps_views_of_its_own_array():
    class Grid:
        def reset(self, x):
            self.cells = x * 2
            self.flat, self.columns = self.cells.reshape(-1), self.cells.T

    grid = Grid()
    pirx.jit(Grid.reset, backend="numpy")(grid, np.ones((2, 3)))
    grid.cells[0, 1] = 7
    assert grid.flat[1] == grid.columns[1, 0] == 7
