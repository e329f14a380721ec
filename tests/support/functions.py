"""Writes random Python functions, and judges their traces against NumPy.

    python -m tests.support.functions FIRST COUNT [BACKEND]

The functions have nested branches and loops, early exits, aliases, views, lists, closures, mixed dtypes and dynamic
sizes. Floats stay small multiples of a half, so that every sum is exact and no rounding can flip a branch.
"""

import collections
import linecache
import random
import sys
import warnings

import numpy as np

import pirx

DTYPES = ("float32", "float64", "int64", "int32", "uint8")


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.dtype, self.other = self.pick(DTYPES[:4]), self.pick(DTYPES)
        self.lines, self.indices, self.loops, self.names = [], [], 0, 0
        self.budget = self.random.randint(6, 16)

    def one_of(self, *makers):
        maker = self.pick(makers)
        return maker if isinstance(maker, str) else maker()

    # Expressions. `a`, `b` and `c` have the size of `x`; `g` has any size; `m` is a matrix with that many rows.

    def same_size(self):
        return self.pick("abcabcx")

    def integer(self, depth=0):
        plain = ["p", "q", "len(x)", "len(g)", "len(items)", "int(k)", str(self.random.randint(-2, 4)), *self.indices]
        if depth > 1 or self.random.random() < 0.5:
            return self.pick(plain)
        a, b = self.integer(depth + 1), self.integer(depth + 1)
        return self.one_of(
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} * {b} % 7)",
            f"({a} // 2)",
            f"{self.pick(['min', 'max'])}({a}, {b})",
            f"abs({a})",
            lambda: f"int({self.scalar(depth + 1)})",
            lambda: f"({a} if {self.condition(depth + 1)} else {b})",
            lambda: f"sum(1 for v in {self.same_size()} if v > 1)",
        )

    def scalar(self, depth=0):
        if depth > 1 or self.random.random() < 0.4:
            return self.pick("st")
        a, b, array = self.scalar(depth + 1), self.scalar(depth + 1), self.pick([self.same_size(), "g"])
        return self.one_of(
            f"({a} + {b}) % 9",
            f"({a} * {b} * 2 // 2 % 5)",
            f"{self.pick(['min', 'max'])}({a}, {b})",
            f"({array}.sum() % 8).astype(D)",
            lambda: f"({a} + {self.integer(depth + 1)} % 4)",
            lambda: f"({array}[{self.integer(depth + 1)} % len({array})] if len({array}) else {b})",
            f"({array}.max() if {array}.size else {a})",
            f"(items[-1] if items else {a})",
            "box['value']",
            f"bump({a})",
        ).join("()")

    def array(self, depth=0):
        if depth > 1 or self.random.random() < 0.25:
            return self.same_size()
        a, b = self.array(depth + 1), self.array(depth + 1)
        return self.one_of(
            f"(({a} + {b}) % 9)",
            lambda: f"({a} - {self.scalar(depth + 1)})",
            f"np.where({a} > {b}, {a}, 1)",
            f"np.maximum({a}, {b})",
            f"{a}.copy()",
            f"{a}[::-1].copy()",
            f"np.roll({a}, p)",
            f"(np.cumsum({a}) % 6).astype(D)",
            f"(({a} + y) % 7).astype(D)",
            "(m.sum(axis=1) % 5).astype(D)",
            lambda: f"({a} if {self.condition(depth + 1)} else {b})",
            f"np.array([v + s for v in {a}], dtype=D)",
            f"halved({a})",
        )

    def resized(self):
        return self.one_of(
            lambda: f"np.concatenate([g[:5], {self.array(1)}])",
            lambda: f"g[{self.integer(1)}:].copy()",
            lambda: f"g[g > {self.scalar(1)}]",
            lambda: f"np.append(g[-4:], {self.scalar(1)})",
            lambda: f"np.full({self.integer(1)} % 4, {self.scalar(1)})",
            lambda: f"np.pad(g[:3], (0, {self.integer(1)} % 3))",
            "np.array(items, dtype=D)",
            "np.unique(g)",
            self.same_size,
        )

    def condition(self, depth=0):
        relation = self.pick(["<", "<=", ">", "==", "!="])
        simple = (
            lambda: f"{self.scalar(depth + 1)} {relation} {self.scalar(2)}",
            lambda: f"{self.scalar(depth + 1)} {relation} {self.random.randint(0, 4)}",
            lambda: f"{self.integer(depth + 1)} {relation} {self.integer(2)}",
            lambda: f"({self.same_size()} {relation} y).{self.pick(['any', 'all'])}()",
            lambda: f"{self.integer(depth + 1)} % 2",
            lambda: f"0 <= {self.integer(2)} < {self.integer(2)}",
            lambda: self.pick(["items", "not items", "best is None", "p in (0, 2)", "any(v > t for v in g)"]),
        )
        if depth or self.random.random() < 0.7:
            return self.one_of(*simple)
        return f"({self.condition(1)} {self.pick(['and', 'or', 'and not'])} ({self.condition(1)}))"

    # Statements

    def simple(self):
        array, other, name = self.pick("abcabcx"), self.pick("abc"), self.pick("st")
        at = f"{self.integer(1)} % len(x)"
        return self.one_of(
            lambda: f"{other} = {self.array()}",
            lambda: f"{other} = {self.same_size()}",
            lambda: "{0}, {1} = {1}, {0}".format(*self.random.sample("abc", 2)),
            lambda: f"{array} += {self.one_of(self.scalar, self.array)}; {array} %= 8",
            lambda: f"if len(x): {array}[{at}] {self.pick(['=', '-='])} {self.scalar()}",
            lambda: f"{array}[{self.pick(['1:', ':-1', '::2', 'p:', ':q'])}] {self.pick(['=', '+='])} {self.scalar()}",
            lambda: f"{array}[1:] = {self.same_size()}[:-1]",
            lambda: f"{array}[{self.same_size()} > {self.scalar(1)}] = {self.random.randint(0, 3)}",
            lambda: f"np.minimum({self.array()}, 3, out={array})",
            lambda: f"scale({array}, {self.integer(1)})",
            lambda: f"if len(x): m[{at}, {self.integer(1)} % 2] = {self.scalar()}",
            lambda: f"m[:, {self.random.randint(0, 1)}] = {self.array()}",
            lambda: f"column += {self.scalar(1)}",
            lambda: f"{other} = column.copy()",
            lambda: f"{name} = {self.scalar()}",
            lambda: f"{name} += {self.scalar()}; {name} %= 6",
            lambda: f"{self.pick('pq')} = {self.integer()} % 6 - 1",
            lambda: f"{self.pick('pq')} += 1",
            lambda: f"g = {self.resized()}",
            lambda: f"items.append({self.scalar()})",
            "if items: s = items.pop()",
            lambda: f"box['value'] = {self.scalar()}",
            lambda: f"counts[{self.integer(1)} % 3] += 1",
            f"if best is None or {name} > best: best = {name}",
            lambda: f"assert {self.integer(1)} != 5, 'five'",
        )

    def result(self):
        return (
            "return a, b, c, g, m, s, t, p, q, calls, counts, box['value'], len(items), (t if best is None else best)"
        )

    def emit(self, depth, line):
        self.lines.append("    " * (depth + 1) + line)

    def loop_header(self, depth):
        self.names += 1
        index = f"i{self.names}"
        kind = self.random.randrange(8)
        if kind < 2:
            self.emit(depth, f"{index} = 0")
            test = f"{index} < 3 and ({self.condition()})" if kind else "True"
            return (
                f"while {test}:",
                [f"{index} += 1", *[f"if {index} > {self.integer(1)} % 4: break"] * (not kind)],
                index,
            )
        headers = [
            f"{index} in range({self.integer(1)} % 4)",
            f"{index} in reversed(range(1, len(x)))",
            f"{index}, s in enumerate({self.same_size()})",
            f"{index}, (s, t) in enumerate(zip({self.same_size()}, g), 1)",
            f"{index} in {self.pick(['(1, 2)', 'range(3)', 'range(40)' if depth == 0 else '[0]'])}",
            f"{index} in range({self.integer(1)} % 5, -1, -2)",
        ]
        return f"for {headers[kind - 2]}:", [], index

    def block(self, depth):
        for _ in range(self.random.randint(1, 3) if depth else self.budget):
            if depth == 0 and self.budget <= 0:
                return
            self.budget -= 1
            draw = self.random.random() if depth < 3 and self.budget > 0 else 1
            if draw < 0.22:
                for keyword in ("if", *self.pick([(), (), ("else",), ("else",), ("elif", "else"), ("elif",)])):
                    self.emit(depth, "else:" if keyword == "else" else f"{keyword} {self.condition()}:")
                    self.block(depth + 1)
                    if self.random.random() < 0.3:
                        self.emit(
                            depth + 1, self.pick([self.result(), *["break", "continue"] * min(self.loops, 1) * 2])
                        )
            elif draw < 0.42:
                header, start, index = self.loop_header(depth)
                self.emit(depth, header)
                for line in start:
                    self.emit(depth + 1, line)
                self.indices.append(index)
                self.loops += 1
                self.block(depth + 1)
                self.loops -= 1
                self.indices.pop()
                if self.random.random() < 0.2:
                    self.emit(depth, "else:")
                    self.block(depth + 1)
            else:
                self.emit(depth, self.simple())

    def source(self):
        self.block(0)
        self.emit(0, self.result())
        start = {name: self.pick(["x.copy()", "x + 1", "np.zeros_like(x)", "x"]) for name in "abc"}
        start["c"] = self.pick([start["c"], "a"])
        return _TEMPLATE.format(dtype=self.dtype, body="\n".join(self.lines), **start)


_TEMPLATE = """\
import numpy as np
D = np.{dtype}

def halved(v):
    while (v > 3).any():
        v = v // 2
    return v

def scale(v, n):
    if n % 2:
        return
    v *= 2
    v %= 5

def function(x, y, g, k):
    a = {a}
    b = {b}
    c = {c}
    m = np.zeros((len(x), 2), D)
    column = m[:, 0]
    counts = np.zeros(3, np.int64)
    s, t, p, q, calls, best = D(1), D(2), 0, 1, 0, None
    items, box = [], {{"value": s}}

    def bump(v):
        nonlocal calls
        calls += 1
        return v + 1 if v < 3 else v

{body}
"""


def generate(seed):
    """The source, the function, its Specs and samples for it."""
    writer = _Writer(seed)
    source, name, namespace = writer.source(), f"<generated {seed}>", {}
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), namespace)
    dtypes = writer.dtype, writer.other, writer.dtype, "int64"
    specs = [pirx.Spec(shape, dtype) for shape, dtype in zip((["n"], ["n"], ["m"], []), dtypes, strict=True)]
    rng = np.random.default_rng(seed)
    samples = [
        [(rng.integers(0, 12, shape) / 2).astype(dtype)[()] for shape, dtype in zip((n, n, m, ()), dtypes, strict=True)]
        for n, m in ((4, 3), (0, 2), (1, 0), (3, 1), (5, 5), (2, 2))
    ]
    return source, namespace["function"], specs, samples


def _outcome(run, sample):
    arguments = [argument.copy() for argument in sample]
    try:
        with np.errstate(all="ignore"):
            return [*run(*arguments), *arguments]
    except AssertionError:
        return "assertion"


def _agrees(got, want):
    if isinstance(want, str) or isinstance(got, str):
        return type(got) is type(want)
    return all(
        np.array_equal(a, b) and (not hasattr(b, "dtype") or a.dtype == b.dtype) for a, b in zip(got, want, strict=True)
    )


def judge(seed, backend="numpy"):
    """ "right", "refused" or "wrong", and the details."""
    source, function, specs, samples = generate(seed)
    try:
        program = pirx.trace(function, *specs)
    except (pirx.PirxError, AssertionError) as error:
        return "refused", f"{error}\n{source}"
    program.verify()
    session = pirx.Session(program, backend)
    for sample in samples:
        want = _outcome(function, sample)
        try:
            got = _outcome(session.run, sample)
        except pirx.PirxError as error:
            got = error
        if isinstance(got, Exception) or not _agrees(got, want):
            return "wrong", f"{sample}\n got {got}\nwant {want}\n{source}"
    return "right", source


def main(first, count, backend="numpy"):
    warnings.simplefilter("ignore")
    tally = collections.Counter()
    for seed in range(int(first), int(first) + int(count)):
        verdict, details = judge(seed, backend)
        tally[verdict] += 1
        if verdict != "right":
            print(seed, verdict, details.partition("\n")[0][:150], flush=True)
        if tally.total() % 500 == 0 or tally.total() == int(count):
            print(dict(tally), flush=True)
    return tally["wrong"]


if __name__ == "__main__":
    sys.exit(bool(main(*sys.argv[1:])))
