"""Asserts that a function traces exactly, or is refused."""

import inspect
import warnings

import numpy as np
import pytest

import pirx
from pirx.errors import PirxWarning
from tests.support.sampling import sample

VECTORS = [[1, -2, 3.5, 0.25], [], [4], [-1, -3], [0.5, 7, 7, -6, 2, 0, 1]]


def vectors(dtype="float32", shortest=0):
    return [(np.array(items).astype(dtype),) for items in VECTORS if len(items) >= shortest]


def with_each(samples, *numbers, dtype="int64"):
    return [(*given, np.array(number, dtype)[()]) for given in samples for number in numbers]


def matrices(columns=3, dtype="float32", rows=(4, 0, 1, 2)):
    rng = np.random.default_rng(0)
    return [((rng.integers(-8, 9, (count, columns)) / 2).astype(dtype),) for count in rows]


def samples_by_name(function):
    """Each parameter's name says what it is given."""
    samples = []
    for seed, (n, m, count) in enumerate([(5, 4, 2), (4, 6, 3), (1, 1, 0), (0, 3, 1), (3, 0, 1), (7, 2, 5)]):
        rng = np.random.default_rng(seed)
        known = {
            **{name: rng.uniform(-2, 2, shape) for name, shape in (("x", n), ("matrix", (n, m)), ("square", (n, n)))},
            **{
                "points": rng.uniform(-2, 2, (n, 2)),
                "links": rng.random((n, n)) < 0.4,
                "mask": rng.random((n, m)) < 0.4,
            },
            **{
                "ids": rng.integers(0, max(n, 1), n),
                "codes": rng.integers(0, 4, m),
                "edges": rng.integers(0, 4, (m, 2)),
            },
            "count": np.int64(count),
        }
        samples.append(tuple(known[name] for name in inspect.signature(function).parameters))
    return samples


def specs_of(samples):
    """A size is dynamic unless every sample agrees on it. Sizes that are equal in every sample share a name."""
    specs = []
    for column in zip(*samples, strict=True):
        sizes = zip(*(np.shape(argument) for argument in column), strict=True)
        shape = [seen[0] if len(set(seen)) == 1 else "n" + "_".join(map(str, seen[:8])) for seen in sizes]
        specs.append(pirx.Spec(shape, column[0].dtype))
    return specs


def assert_traces(function, samples, backend="numpy"):
    """Returns the program."""
    program = pirx.trace(function, *specs_of(samples))
    pirx.testing.assert_round_trip(program)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*\nno sample reached", PirxWarning)
        report = pirx.check(function, program, samples, backend=backend)
    assert report.compared > len(samples) / 2
    return program


def assert_refused(function, samples, *words):
    with pytest.raises(pirx.PirxError) as caught:
        pirx.trace(function, *specs_of(samples))
    for word in words:
        assert word in str(caught.value)
    assert f"{function.__code__.co_filename.rpartition('/')[2]}:" in str(caught.value)


def count_ops(program, name):
    return sum(op.name == name for op in program.walk())


class Cases(list):
    """`@cases(samples)` collects a function; `cases.parametrize` runs a test on each."""

    def __call__(self, samples, *words):
        def collect(function):
            self.append(pytest.param(function, samples, *[words] * bool(words), id=function.__name__))
            return function

        return collect


def on_both_back_ends(functions):
    """Parametrizes `function` and `backend`: all of them on NumPy, and a few natively."""
    runs = [pytest.param(function, "numpy", id=function.__name__) for function in functions]
    runs += [pytest.param(f, "native", id=f"{f.__name__}-native", marks=pytest.mark.slow) for f in sample(functions, 3)]
    return pytest.mark.parametrize(("function", "backend"), runs)
