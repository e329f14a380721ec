"""Compares a function under `jit` with the same function as plain Python."""

import copy
import warnings

import numpy as np

import pirx

BACKENDS = ("numpy", "native")


def normal(*shape, dtype="float64", seed=0):
    rng = np.random.default_rng([seed, *shape])
    data = rng.normal(size=shape)
    return np.asarray(data + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else data, dtype)


def op_names(program):
    return {op.name for op in program.walk()}


def assert_same(got, want):
    """In class, dtype, shape and value, up to rounding."""
    assert type(got) is type(want) or (isinstance(want, tuple) and got._fields == want._fields)
    if isinstance(want, dict):
        assert list(got) == list(want)
        got, want = list(got.values()), list(want.values())
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif want is not None and np.asarray(want).dtype.kind in "fc":
        tolerance = float(np.finfo(np.asarray(want).dtype).eps) ** 0.65
        for part in (np.real, np.imag):
            np.testing.assert_allclose(part(got), part(want), tolerance, tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def agrees(function, *calls, backends=BACKENDS):
    for backend in backends:
        fast = pirx.jit(function, backend=backend)
        for args in calls:
            ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
            with warnings.catch_warnings(action="ignore"):
                want = function(*theirs)
            assert_same((fast(*ours), list(ours)), (want, list(theirs)))
