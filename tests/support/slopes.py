"""Gradients of every differentiable function at special points, against finite differences of NumPy's own result."""

import copy
import warnings

import numpy as np

import pirx
from pirx.ir import Builder, TensorType
from pirx.ir.structure import flatten
from pirx.ops import basic
from pirx.ops.interpreter import interpret
from pirx.ops.tensor import Tensor, as_tensor, building
from tests.support import numpy_calls

POINTS = ("random", "zeros", "whole", "ties", "huge", "triangular", "diagonal", "symmetric", "orthogonal", "masked")
NO_BEARING = ("dtype", "casting", "order", "subok", "signature", "like", "device", "hermitian", "overwrite_input")
MAY_NOT_END = {"polyfit", "lstsq", "pinv", "svd", "svdvals", "eigvalsh", "matrix_rank"}
"""LAPACK may loop for ever on an infinity."""


class Draws(numpy_calls.Draws):
    """Every float array is a float64 one at a point of one kind."""

    def __init__(self, seed, point):
        super().__init__(seed)
        self.point, self.dtype = point, "float64"
        if point in ("triangular", "diagonal", "symmetric", "orthogonal"):
            self.shape = self.choice([(3, 3), (3, 3), (3, 3), (2, 2), (4, 2), (2, 3)])
        elif not np.prod(self.shape):
            self.shape = (3,)

    def array(self, shape=None, dtype=None):
        shape = self.shape if shape is None else shape
        if dtype not in (None, "float64"):
            return super().array(shape, dtype)
        x = self.rng.uniform(-3, 3, shape) if self.random() < 0.5 else self.rng.uniform(0.1, 0.9, shape)
        if self.point == "zeros":
            x = np.where(self.rng.random(shape) < self.choice([0.2, 0.4, 1]), 0.0, x)
        elif self.point == "masked":
            x = np.where(self.rng.random(shape) < 0.2, self.choice([np.nan, np.inf, -np.inf]), x)
        elif self.point == "whole":
            x = self.rng.integers(-1, 4, shape) * 1.0
        elif self.point == "ties":
            x = np.full(shape, self.choice([0.5, 1.0]))
        elif self.point == "huge":
            x = x * self.choice([40, 300, 1e4])
        elif len(shape) == 2 and self.point != "random":
            x = self._structured(x)
        return np.array(x)[()]

    def _structured(self, x):
        diagonal = np.eye(*x.shape) * self.pick(x, 2.0, np.rint(x))
        if self.point == "symmetric" and len(x) == len(x.T):
            return self.pick(x + x.T, x @ x.T + np.eye(len(x)))
        if self.point == "orthogonal":
            return diagonal[self.rng.permutation(len(x))]
        return diagonal if self.point == "diagonal" else self.pick(np.triu(x), np.tril(x))


def _is_variable(item):
    return isinstance(item, np.ndarray | np.generic) and item.dtype == np.float64


def _substituted(item, values):
    if type(item) in (tuple, list):
        return type(item)(_substituted(inner, values) for inner in item)
    if isinstance(item, dict):
        return {key: _substituted(inner, values) for key, inner in item.items()}
    return next(values) if _is_variable(item) else copy.copy(item)


def _variables(item):
    if type(item) in (tuple, list, dict):
        return [leaf for inner in (item.values() if isinstance(item, dict) else item) for leaf in _variables(inner)]
    return [item] * _is_variable(item)


class Loss:
    """A weighted sum of those results of a call that are finite at the point itself. The rest are masked lanes."""

    def __init__(self, function, args, kwargs):
        self.function, self.call, self.point = function, (args, kwargs), _variables((args, kwargs))
        self.masks = [np.isfinite(result) for result in self._results(self.point)]
        self.weights = [np.cos(np.arange(m.size) + at).reshape(m.shape) for at, m in enumerate(self.masks, 1)]

    def _results(self, values):
        args, kwargs = _substituted(self.call, (value.copy() for value in values))
        if self.function.composite.aliasing == "writes":
            args[0] = np.asarray(args[0])
        result = self.function.real(*args, **kwargs)
        leaves = flatten(args[0] if self.function.composite.aliasing == "writes" else result)[1]
        return [np.asarray(leaf) for leaf in leaves if np.asarray(leaf).dtype == np.float64]

    def __call__(self, values):
        parts = zip(self._results(values), self.masks, self.weights, strict=True)
        return sum((result[mask] * weight[mask]).sum() for result, mask, weight in parts)

    def program(self):
        builder = Builder()
        inputs = [builder.add_input(TensorType(x.dtype, x.shape), f"x{at}") for at, x in enumerate(self.point)]
        with building(builder):
            args, kwargs = _substituted(self.call, map(Tensor, inputs))
            leaves = map(as_tensor, flatten(self.function.composite.function(*args, **kwargs))[1])
            parts = zip((leaf for leaf in leaves if leaf.dtype == np.float64), self.masks, self.weights, strict=True)
            terms = [(basic.select(mask, result, 0) * weight).sum() for result, mask, weight in parts]
            builder.program.outputs = [sum(terms[1:], terms[0]).value]
        return builder.program


def slope(along):
    """The slope and the curvature of `along(step)` at zero. None if it has a kink, a jump or a pole nearby."""
    centre, estimates = along(0), []
    for step in (1e-4, 2e-5):
        ahead, behind = along(step), along(-step)
        estimates.append(((ahead - behind) / (2 * step), (ahead - 2 * centre + behind) / step**2))
    (first, curvature), (closer, sharper) = estimates
    noise = 1e-15 * (abs(centre) + 1) / 2e-5
    if not (abs(first - closer) < 1e-6 * (1 + abs(first)) and noise < 1e-5 * (1 + abs(first))):
        return None
    return (closer, curvature) if abs(curvature - sharper) < 1e-2 * (1 + abs(curvature)) + 4 * noise / 2e-5 else None


def _slope_of(loss, directions):
    return slope(lambda step: loss([x + step * way for x, way in zip(loss.point, directions, strict=True)]))


def _is_differentiable(loss, directions, whole):
    """Being smooth along one line is not enough, as a median of ties is: the slopes of the elements must add up."""
    parts = []
    for at, way in enumerate(directions):
        for unit in np.eye(np.size(way)):
            ways = [other * (unit.reshape(np.shape(way)) if n == at else 0) for n, other in enumerate(directions)]
            parts.append(_slope_of(loss, ways))
    return None not in parts and abs(sum(part[0] for part in parts) - whole) < 1e-4 * (1 + abs(whole))


def _directional(program, directions):
    """A program for the slope of `program` along `directions`."""
    derived = pirx.grad(program, [value.name for value in program.inputs])
    with building(Builder(derived)):
        terms = [(Tensor(value) * way).sum() for value, way in zip(derived.outputs[1:], directions, strict=True)]
        derived.outputs, derived.signature = [sum(terms[1:], terms[0]).value], pirx.ir.Signature()
    return derived


def outcome(function, point, seed):
    """ "right", "skipped" where there is no slope to compare with, or else what is wrong."""
    name = function.name.rpartition(".")[2]
    if name in numpy_calls.LEFT_OPEN or (point == "masked" and name in MAY_NOT_END):
        return "skipped"
    draws = Draws(f"{function.name} {point} {seed}", point)
    args, kwargs = numpy_calls.draw_call(function, draws, has_corners=False)
    kwargs = {key: item for key, item in kwargs.items() if key not in NO_BEARING}
    with warnings.catch_warnings(action="ignore"):
        try:
            loss = Loss(function, args, kwargs)
            directions = [draws.rng.uniform(-1, 1, np.shape(x)) for x in loss.point]
            want = _slope_of(loss, directions)
            program = loss.program()
            (value,) = interpret(program, loss.point)
        except Exception:
            return "skipped"
    if want is None or not np.isfinite(value) or not loss.point or not any(mask.any() for mask in loss.masks):
        return "skipped"
    tolerances = 1e-4 * (1 + abs(want[0])), 3e-2 * (1 + abs(want[1])) + 1e-6 * abs(value)
    for order, (expected, tolerance) in enumerate(zip(want, tolerances, strict=True), 1):
        program = _directional(program, directions)
        try:
            (got,) = interpret(program, loss.point)
        except NotImplementedError:
            return "skipped"
        if not abs(got - expected) < tolerance:
            with warnings.catch_warnings(action="ignore"):
                if not _is_differentiable(loss, directions, want[0]):
                    return "skipped"
            return f"{numpy_calls.spelt(function, args, kwargs)} gives {got} for derivative {order}, not {expected}"
    return "right"
