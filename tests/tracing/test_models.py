"""Runs the samples of every model under `jit`, against the real function."""

import copy
import pkgutil
from collections import abc
from types import CodeType

import numpy as np
import pytest

import pirx
from pirx.ops.dispatch import Composite
from pirx.tracing.core.registry import MODELS, Family
from tests.support.twins import difference, module_of

pirx.jit(len), pirx.grad(len), pirx.with_derivative(len, len), pirx.callback  # which register their models

_SOURCE = """
import collections, dataclasses, functools, logging, operator, random, numpy as np, pirx
from scipy import interpolate, stats
from types import SimpleNamespace

@dataclasses.dataclass
class Pair:
    first: object
    second: object

@functools.singledispatch
def describe(value):
    return 1

describe.register(np.ndarray, lambda value: 2)
jitted, eval_free = pirx.jit(np.tanh, backend="numpy"), eval("lambda v: np.float64(2) * v")
program = pirx.trace(np.tanh, pirx.Spec(["n"], "float64"))
knots = np.arange(4.0)
names = "Akima1DInterpolator", "CubicSpline", "PchipInterpolator", "interp1d"
splines = {{name: getattr(interpolate, name)(knots, knots**2) for name in names}}
splines["CubicHermiteSpline"] = interpolate.CubicHermiteSpline(knots, knots**2, knots)
splines["PPoly"] = interpolate.PPoly(np.eye(3), knots)

def function(x, m, ids, a, b, k, n):
    return {}
"""
_ARGUMENTS = [
    (np.array([0.5, -1.25, 2.0, 0.25]), np.arange(6.0).reshape(2, 3), np.array([2, 0, 1, 2]), 0.75, 1.5, 2, 5),
    (np.array([3.0, 1.0, -2.0, 1.5, -0.5]), np.eye(3) - 2, np.array([1, 1, 3]), 0.25, 2.75, 1, 6),
]
#: Some models of these give no value to compare: they refuse, print, warn or log.
_WITHOUT_A_VALUE = ("builtins", "logging", "warnings", "_warnings", "_py_warnings", "numpy")


def name_of(target):
    if isinstance(target, Family):
        return f"{target.kind}-{name_of(target.cls)}"
    if isinstance(target, str):
        return target
    return target.co_name if isinstance(target, CodeType) else getattr(target, "__qualname__", None) or target.__name__


SAMPLES = [
    pytest.param(target, sample, id=name_of(target)) for target, model in MODELS.items() for sample in model.samples
]


@pytest.mark.parametrize(("target", "sample"), SAMPLES)
def test_a_sample_gives_what_the_real_function_gives(target, sample, monkeypatch):
    def function_for(result):
        module = module_of(_SOURCE.format(result))
        module.f = pkgutil.resolve_name(target) if isinstance(target, str) else target
        return module.function

    function, calls, model = function_for(f"({sample})"), [], MODELS[target]
    if isinstance(function(*copy.deepcopy(_ARGUMENTS[0])), abc.Iterator | range):
        function = function_for(f"list({sample})")

    class Counted(type(model)):
        @property
        def reads_contents(self):
            calls.append(target)
            return model.reads_contents

    monkeypatch.setitem(MODELS, target, Counted(*model))
    jitted = pirx.jit(function, backend="numpy")
    for arguments in _ARGUMENTS:
        plain, traced = copy.deepcopy(arguments), copy.deepcopy(arguments)
        assert difference((jitted(*traced), traced), (function(*plain), plain)) == ""
    assert calls


def test_every_model_that_gives_a_value_has_samples():
    lacking = [target for target, model in MODELS.items() if not model.samples]
    lacking = [t for t in lacking if not str(getattr(t, "cls", t)).startswith(("tqdm.", "numba."))]  # test_libraries.py
    assert {getattr(target, "cls", target).__module__ for target in lacking} <= set(_WITHOUT_A_VALUE)
    assert len(lacking) <= 24 and MODELS[Composite].samples


@pytest.mark.parametrize(
    "call", ["np.ndarray((2,), float, x)", "iter(x.sum, 0)", "type('A', (), {})", "int(a, 10)", "vars()"]
)
def test_an_argument_that_a_model_lacks_is_refused(call):
    with pytest.raises(pirx.errors.TraceError, match="not supported with these arguments"):
        pirx.jit(module_of(_SOURCE.format(call)).function, backend="numpy")(*_ARGUMENTS[0])
