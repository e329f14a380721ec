"""Expressions over a few named arrays. NumPy says what each gives, or that it is an error."""

import ast
import operator
import warnings
from pathlib import Path

import numpy as np
import scipy.special

from pirx.ir import Builder, assign_names, dims, parse_type
from pirx.ir.structure import flatten
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.tensor import Tensor, as_tensor, building

INPUTS = {
    **{"v": "f32[n]", "w": "f32[n]", "u": "f64[m]", "z": "f64[n]", "h": "f16[n]"},  # z holds NaN and infinities
    **{"a": "f32[n,m]", "b": "f64[m,n]", "s": "f64[n,n]", "t": "f64[n,m,3]", "c": "f64[2,3]"},
    **{"i": "i64[n]", "j": "i32[m]", "p": "u8[n,m]", "q": "bool[n]", "r": "bool[n,m]"},
    **{"k": "i64[]", "d": "i64[]", "f": "f64[]"},
}
SIZES = [(5, 4, 2, 1), (4, 7, -1, 3), (1, 1, 0, -2), (0, 3, 1, 0), (3, 0, 3, -1), (3, 3, -4, 2), (6, 2, 9, -9)]
"""Values for n, m, k and d."""

EXPRESSIONS = Path(__file__).with_suffix(".txt").read_text()
CASES = [expression.strip() for line in EXPRESSIONS.strip().splitlines() for expression in line.split(";")]


def arrays(sizes, seed=0):
    n, m, k, d = sizes
    rng, made = np.random.default_rng(seed), {}
    for name, type_ in ((name, parse_type(text)) for name, text in INPUTS.items()):
        shape = [dims.substitute(dim, {"n": n, "m": m}) for dim in type_.shape]
        low, high = {"b": (0, 2), "u": (0, 256), "i": (-3, 3), "f": (-2, 2)}[type_.dtype.kind]
        draw = rng.uniform if type_.dtype.kind == "f" else rng.integers
        made[name] = np.array(draw(low, high, shape), type_.dtype)[()]
    made["z"][1:4] = [np.inf, np.nan, -np.inf][: len(made["z"][1:4])] if n != 4 else [np.nan, 0, np.nan]
    return made | {"k": np.int64(k), "d": np.int64(d)}


def names_in(expression):
    used = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
    return [name for name in INPUTS if name in used]


def _written(function, target, *args, **options):
    target = target.copy()
    (getattr(type(target), function) if isinstance(function, str) else function)(target, *args, **options)
    return target


def expected(expression, values):
    """NumPy's result, or the exception that it raises."""
    helpers = {"written": _written, "put": lambda *args: _written(operator.setitem, *args)}
    helpers |= {"at": lambda ufunc, *args: _written(ufunc.at, *args), "np": np, "S": np.s_, "special": scipy.special}
    with warnings.catch_warnings(action="ignore"):
        try:
            return eval(expression, helpers | values)
        except Exception as error:
            return error


class Routed:
    """A module whose functions are pirx's composites, as they are to the tracer."""

    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        if isinstance(self.target, np.ufunc):
            return FUNCTIONS[self.target, name].function
        found = getattr(self.target, name)
        if named := FUNCTIONS.get(f"{self.target.__name__}.{name}"):
            return (
                named.function
                if callable(found)
                else type("Subscripted", (), {"__getitem__": staticmethod(named.function)})()
            )
        return Routed(found) if callable(found) or isinstance(found, type(np)) else found

    def __call__(self, *args, **options):
        return FUNCTIONS[self.target].function(*args, **options)

    @property
    def dtype(self):
        return np.dtype(self.target)


def composed(expression, tensors):
    def written(function, target, *args, **options):
        return getattr(target, function)(*args) if isinstance(function, str) else function(target, *args, **options)

    helpers = {"written": written, "put": Routed(operator.setitem), "at": lambda ufunc, *args: ufunc.at(*args)}
    return eval(expression, helpers | {"np": Routed(np), "S": np.s_, "special": Routed(scipy.special)} | tensors)


def as_program(function, types):
    """`function` of a dict of Tensors, as a program whose inputs have these `types`."""
    builder = Builder()
    with building(builder):
        tensors = {name: Tensor(builder.add_input(parse_type(text), name)) for name, text in types.items()}
        builder.program.outputs = [as_tensor(leaf).value for leaf in flatten(function(tensors))[1]]
    assign_names(builder.program)
    builder.program.verify()
    return builder.program


def program_of(expression):
    return as_program(lambda tensors: composed(expression, tensors), {n: INPUTS[n] for n in names_in(expression)})


def assert_agrees(got, want):
    got, want = flatten(got)[1], flatten(want)[1]
    assert len(got) == len(want)
    for ours, theirs in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind in "fc":
            tolerance = {2: 2e-3, 4: 1e-5, 8: 1e-7}[theirs.real.itemsize]
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)
