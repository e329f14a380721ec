"""Random programs with nested regions, changing sizes and lists. None of them faults or runs for long."""

import random

import numpy as np
from hypothesis import strategies as st

from pirx.ir import Builder, Location, assign_names, dims, parse_type
from pirx.ir.types import F64
from pirx.ops import basic
from pirx.ops.control import TensorList, branch, counted_loop, loop
from pirx.ops.tensor import Tensor, apply, building

NAMES = ("", "", "", "total", "x", "two words", 'quo"te', "Δt", "a.1", "7", "</script>")
INPUTS = {"x": "f64[n]", "rows": "f64[m,3]", "k": "i64[]"}


class _Generator:
    def __init__(self, rng, builder, smooth):
        self.random, self.builder, self.smooth = rng, builder, smooth

    def pick(self, pool, rank):
        return self.random.choice([tensor for tensor in pool if tensor.ndim == rank and tensor.dtype == F64])

    def count(self, pool):
        return self.random.choice([tensor for tensor in pool if tensor.dtype != F64]) % 4

    def total(self, tensor):
        return basic.reduce("reduce_sum", tensor, range(tensor.ndim))

    def condition(self, pool):
        if self.random.random() < 0.3:
            return self.count(pool) < 2
        return self.total(self.pick(pool, self.random.randrange(3))) > self.random.choice([-0.3217, 0.1234, 0.8765])

    def plain(self, pool):
        scalar, vector, matrix = (self.pick(pool, rank) for rank in range(3))
        some, count = self.random.choice([scalar, vector, matrix]), self.count(pool)
        short = basic.take_window(vector, {0: (0, apply("minimum", vector.shape[0], 6), 1)})
        weights = np.linspace(-1, 1, 9).reshape(3, 3) + 0.03
        choices = [
            lambda: apply(self.random.choice(["tanh", "sin", "negative", "erf"]), some),
            lambda: apply("tanh", some * scalar) + 0.25,
            lambda: some - apply("cos", some) * count,
            lambda: basic.select(some > 0.2345, some, scalar * 0.5),
            lambda: apply("sin", self.total(some)),
            lambda: basic.reduce("reduce_sum", matrix, [self.random.randrange(2)]) * 0.3,
            lambda: apply("matmul", matrix, Tensor(self.builder.parameter("weights", weights))),
            lambda: apply("concatenate", short, basic.reshape(scalar, [1]), axis=0),
            lambda: basic.pad(short, {0: (count, 1)}, scalar),
            lambda: basic.flip(vector, [0]),
            lambda: apply("cumsum", short, axis=0) * 0.5,
            lambda: apply("gather", vector, apply("nonzero", vector > 0.0123), axis=0),
            lambda: apply("scatter", matrix, scalar, count % 3, axis=1, mode=self.random.choice(["set", "add"])),
            lambda: basic.expand_dims(short, [1]) * weights[0],
            lambda: count * 3 + vector.shape[0],
        ]
        if not self.smooth:
            choices.append(lambda: apply("sort", vector, axis=0))
            choices.append(lambda: basic.select(some < 1e300, some, np.array([np.nan, -np.inf, -0.0]).sum()))
        return [self.random.choice(choices)()]

    def region(self, pool, ranks, depth):
        pool = self.extend(pool, self.random.randint(1, 3), depth + 1)
        return [next(t for t in reversed(pool) if t.ndim == rank and t.dtype == F64) for rank in ranks]

    def control(self, pool, depth):
        ranks = [self.random.randrange(3) for _ in range(self.random.randint(1, 2))]
        inits = [self.pick(pool, rank) for rank in ranks]
        kind = self.random.choice(["if", "if", "while", "list"])
        if kind == "if":
            return branch(self.condition(pool), lambda: self.region(pool, ranks, depth), lambda: inits)
        state = self.random.getstate()  # a body is built again until its sizes settle, and must come out the same

        def body(index, *carried):
            self.random.setstate(state)
            inner = [*pool, index, *carried]
            return [(index < 2) & self.condition(inner), index + 1, *self.region(inner, ranks, depth)]

        def collect(index, items):
            self.random.setstate(state)
            return [items.appended(self.region([*pool, index], [1], depth)[0])]

        if kind == "while":
            return loop(self.count(pool) > 0, [np.int64(0), *inits], body)
        return [counted_loop(self.count(pool), [TensorList.of(F64, 1)], collect)[0].concatenate(0)]

    def extend(self, pool, steps, depth):
        pool = list(pool)
        for _ in range(steps):
            self.builder.location = Location("model.py", self.random.randint(1, 99))
            is_control = depth < 3 and self.random.random() < 0.35
            for tensor in self.control(pool, depth) if is_control else self.plain(pool):
                tensor.value.name = tensor.value.name or self.random.choice(NAMES)
                pool.append(tensor)
        return pool


def random_program(seed, smooth=False):
    """With `smooth`, it has one output, a float scalar that finite differences can follow."""
    builder = Builder()
    generator = _Generator(random.Random(seed), builder, smooth)
    with building(builder):
        pool = [Tensor(builder.add_input(parse_type(type_), name)) for name, type_ in INPUTS.items()]
        for tensor in pool[:2]:
            tensor.value.needs_gradient = True
        pool = generator.extend([*pool, generator.total(pool[0])], 6, 0)
        outputs = pool[-4:]
        if smooth:
            outputs = [sum(generator.total(apply("sin", basic.cast(tensor, F64))) for tensor in outputs)]
        builder.program.outputs = [tensor.value for tensor in outputs]
    assign_names(builder.program)
    return builder.program


def programs(smooth=False):
    return st.integers(0, 2**32).map(lambda seed: random_program(seed, smooth))


def input_sets(program, seed=0):
    """Arguments for a generated program, with sizes 0, 1 and larger."""
    rng = np.random.default_rng(seed)
    for sizes, k in (({"n": 5, "m": 2}, 3), ({"n": 0, "m": 1}, 2), ({"n": 1, "m": 0}, -3), ({"n": 19, "m": 4}, 0)):
        shapes = [[dims.substitute(dim, sizes) for dim in value.type.shape] for value in program.inputs[:2]]
        yield [*(rng.uniform(-1, 1, shape) for shape in shapes), np.int64(k)]
