"""Programs that try to confuse the memory planner: views of what is written in place, across branches and loops.

Every tensor is an integer scalar, a vector of n or a matrix of n by n, so any op fits any operands and is exact.
"""

import random

import numpy as np

from pirx.ir import Builder, parse_type

KINDS = ("scalar", "vector", "matrix", "list", "growing")


class _Generator:
    def __init__(self, seed):
        self.rng, self.b = random.Random(seed), Builder()
        self.size = self.rng.choice(["n", "n", "2", "3", "5"])

    def pick(self, pool, kind):
        candidates = [value for other, value in pool if other == kind]
        return candidates[-1] if self.rng.random() < 0.5 else self.rng.choice(candidates)

    def step(self, pool):
        b, rng, emit = self.b, self.rng, self.b.emit
        s, v, m, items, grown = (lambda kind=kind: self.pick(pool, kind) for kind in KINDS)
        n, zero, one, axis = b.size(self.n), b.size(0), b.size(1), rng.randrange(2)

        def index(value):
            return emit("subtract", emit("remainder", value, emit("add", n, n)), n)

        def combine(x, y):
            return emit(rng.choice(["add", "subtract", "multiply", "bitwise_xor", "maximum"]), x, y)

        def backwards():
            return b.size(self.n - 1), n, b.size(-1)

        def place(value):
            return emit("remainder", s(), emit("list_length", value))

        mode = rng.choice(["set", "add", "maximum"])
        recipes = [
            ("scalar", lambda: combine(s(), s())),
            ("scalar", lambda: emit("gather", m(), index(s()), index(s()), axis=0)),
            ("scalar", lambda: emit("reduce_sum", v(), axes=(0,))),
            ("vector", lambda: combine(v(), rng.choice([v, s])())),
            ("vector", lambda: emit("gather", m(), index(s()), axis=axis)),
            ("vector", lambda: emit("gather", v(), index(v()), axis=0)),
            ("vector", lambda: emit("slice", v(), *backwards(), axes=(0,))),
            ("vector", lambda: emit("slice", emit("reshape", m(), b.size(self.n * self.n)), zero, n, one, axes=(0,))),
            ("vector", lambda: emit("scatter", v(), s(), index(s()), axis=0, mode=mode)),
            ("vector", lambda: emit("scatter", v(), v(), index(v()), axis=0, mode=mode)),
            ("vector", lambda: emit("update_slice", v(), v(), *backwards(), axes=(0,))),
            ("vector", lambda: emit(rng.choice(["reduce_sum", "reduce_min"]), m(), axes=(axis,))),
            ("vector", lambda: emit(rng.choice(["cumsum", "sort", "argsort"]), v(), axis=0)),
            ("vector", lambda: emit("reduce_sum", grown(), axes=(1,))),
            ("vector", lambda: emit("gather", grown(), b.size(-1), axis=1)),
            ("vector", lambda: emit("ensure_shape", emit("list_get", (held := items()), place(held)), n)),
            ("matrix", lambda: combine(m(), rng.choice([m, s])())),
            ("matrix", lambda: emit("transpose", m(), perm=(1, 0))),
            ("matrix", lambda: emit("broadcast_to", rng.choice([v, s])(), n, n)),
            ("matrix", lambda: emit("slice", m(), *backwards(), axes=(axis,))),
            ("matrix", lambda: emit("gather", m(), index(v()), axis=axis)),
            ("matrix", lambda: emit("scatter", m(), v(), index(s()), axis=axis, mode=mode)),
            ("matrix", lambda: emit("scatter", m(), m(), index(v()), axis=axis, mode=mode)),
            ("matrix", lambda: emit("scatter", m(), s(), index(s()), index(s()), axis=0, mode=mode)),
            ("matrix", lambda: emit("update_slice", m(), m(), *backwards(), axes=(axis,))),
            ("matrix", lambda: emit("matmul", m(), m())),
            ("list", lambda: emit("list_append", items(), v())),
            ("list", lambda: emit("list_set", (held := items()), place(held), v())),
            ("list", lambda: emit("list_truncate", (held := items()), emit("add", place(held), one))),
            ("growing", lambda: emit("concatenate", grown(), emit("reshape", v(), n, one), axis=1)),
            ("growing", lambda: emit("concatenate", grown(), m(), axis=1)),
            ("growing", lambda: emit("transpose", emit("list_stack", items(), n), perm=(1, 0))),
        ]
        kind, recipe = rng.choice(recipes)
        return [(kind, recipe())]

    def region(self, pool, depth):
        b, kinds = self.b, self.rng.choices(KINDS, k=self.rng.randint(1, 4))

        def fill(inner):
            inner = self.extend(inner, self.rng.randint(0, 5), depth + 1)
            return [self.pick(inner, kind) for kind in kinds]

        if self.rng.random() < 0.5:
            is_odd = b.emit("cast", b.emit("bitwise_and", self.pick(pool, "scalar"), b.size(1)), dtype="bool")
            return list(zip(kinds, b.build_if(is_odd, lambda: fill(pool), lambda: fill(pool)).results, strict=True))

        def body(args):
            left = b.emit("subtract", args[0], b.size(1))
            return [b.emit("greater", left, b.size(0)), left, *fill([*pool, *zip(kinds, args[1:], strict=True)])]

        turns = b.emit("remainder", self.pick(pool, "scalar"), b.size(4))
        inits = [turns, *(self.pick(pool, kind) for kind in kinds)]
        varying = [(1 + position, 1) for position, kind in enumerate(kinds) if kind == "growing"]
        loop = b.build_while(b.emit("greater", turns, b.size(0)), inits, body, varying)
        return list(zip(kinds, loop.results[1:], strict=True))

    def extend(self, pool, count, depth):
        pool = list(pool)
        for _ in range(count):
            pool += self.region(pool, depth) if depth < 3 and self.rng.random() < 0.25 else self.step(pool)
        return pool

    def program(self):
        b = self.b
        types = ("i64[]", f"i64[{self.size}]", f"i64[{self.size},{self.size}]")
        s, v, m = (b.add_input(parse_type(type_), name) for name, type_ in zip("svm", types, strict=True))
        self.n = v.type.shape[0]
        items = b.emit("list_append", b.emit("list_new", dtype="int64", rank=1), v)
        pool = self.extend(zip(KINDS, (s, v, m, items, m), strict=True), 14, 0)
        b.program.outputs = [value for _, value in pool[-3:]] + [self.pick(pool, kind) for kind in KINDS[1:4]]
        return b.program


def aliasing_program(seed):
    """A program, and some sets of arguments for it."""
    generator, rng = _Generator(seed), np.random.default_rng(seed)
    program = generator.program()
    sizes = (1, 3, 4, 21, 2, 6) if generator.size == "n" else (generator.n,) * 6
    return program, [[rng.integers(-99, 99, (n,) * rank) for rank in range(3)] for n in sizes]
