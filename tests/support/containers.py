"""Random functions that share, nest and change containers, compared with Python.

python -m tests.support.containers FIRST_SEED COUNT
"""

import collections
import copy
import linecache
import random
import sys

import numpy as np

import pirx

_HEAD = """
import collections

import numpy as np


class Box:
    def __init__(self, value):
        self.value, self.parts = value, np.zeros(2, np.int64)


def function(x):
    n, total = len(x), 0
"""
#: For each kind of item: how to make one, the writes to one, and a number that shows all of its content.
_ITEMS = {
    "list": (
        "[{v}, 1]",
        ["{r}[{v} % 2] = {v}", "{r}[0] += {v}", "{r}.append({v})", "{r}.reverse()"],
        "sum({r}) + {r}[0]",
    ),
    "array": ("np.full(2, {v})", ["{r}[{v} % 2] = {v}", "{r} += {v}", "{r}[1:] *= 2"], "int({r}.sum() + {r}[0])"),
    "dict": (
        "{{'a': {v}, 'b': [1]}}",
        ["{r}['a'] += {v}", "{r}['b'].append({v})", "{r}['b'] = s['b']"],
        "{r}['a'] + sum({r}['b'])",
    ),
    "box": (
        "Box({v})",
        ["{r}.value += {v}", "{r}.parts += {v}", "{r}.parts = s.parts", "{r}.parts = {r}.parts + 1"],
        "{r}.value + int({r}.parts[0])",
    ),
    "table": (
        "[[{v}, 0], [1, 2]]",
        ["{r}[{v} % 2][0] = {v}", "{r}[0][1] += {v}", "{r}[0] = s[1]", "{r}[1] = [{v}, 3]"],
        "sum({r}[0]) + 2 * sum({r}[1])",
    ),
}
_ON_LISTS = [
    *["{l}.append({new})", "{l}[{i}] = {new}", "r = {l}[{i}]", "s = {l}[{i}]", "total += {shown}"] * 2,
    *["{write}", "{write_in_place}"] * 5,
    *[
        "{l}.append(r)",
        "{l}[{i}] = s",
        "r = {new}",
        "r, s = s, r",
        "{l}.reverse()",
        "b = a.copy()",
        "b = a",
        "b = a[::-1]",
    ],
    *["{l}.append({new}); r = {l}.pop()", "{l}.append({new}); s = {l}.pop(0)", "{l}.insert(1, {new})", "b = a + b"],
    *["for r in {l}: {write}", "a = [r for r in a if {shown} != 3] + [{new}]", "{l}.sort(key=lambda r: {shown} % 3)"],
]
_ON_TABLES = [
    *["d[{v}] = {v}", "d[{v}] = d.get({v}, 0) + 1", "total += d.pop({v}, 7)", "total += d.setdefault({v}, 2)"],
    *[
        "e.add({v})",
        "e.discard({v})",
        "total += {v} in e",
        "e ^= {{{v}, 2}}",
        "e = e - {{{v}}} | set(d)",
        "e &= set(q)",
    ],
    *["q.append({v})", "q.appendleft({v})", "total += q.popleft() if q else 1", "total += q.pop() if q else 1"],
    *["q.rotate({v})", "q.extend(d.values())", "g[{v} % 3].append({v})", "total += len(g[{v}])", "c[{v}] += 2"],
    *["c.update(q)", "total += sum(k * v for k, v in d.items())", "d = {{k + 1: v for k, v in d.items() if v != 2}}"],
    "for k in range(3 * n): d[k * {v}] = k",
]
_SAMPLES = [[], [2], [0, 3, 1], [4, 4, 1, 0, 2], [1, 2]]


class _Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.kind = self.rng.choice([*_ITEMS, None])

    def number(self, depth):
        return self.rng.choice(["n", "1", "2", "(total % 5)", *["v"] * 4 * depth])

    def statement(self, depth):
        v, name = self.number(depth), self.rng.choice("aab")
        if self.kind is None:
            return self.rng.choice(_ON_TABLES).replace("{v}", "{}", 1).format(self.number(depth), v=v)
        new, writes, shown = _ITEMS[self.kind]
        index, write = self.rng.choice(["0", "-1", f"{self.number(depth)} % len({name})"]), self.rng.choice(writes)
        return self.rng.choice(_ON_LISTS).format(
            l=name,
            i=index,
            new=new.format(v=v),
            write=write.format(r="r", v=v),
            write_in_place=write.format(r=f"{name}[{index}]", v=v),
            shown=shown.format(r="r"),
        )

    def block(self, count, nesting=0, in_loop=False):
        for _ in range(count):
            draw = self.rng.random() if nesting < 2 else 1
            if draw < 0.3:
                is_loop = draw < 0.2 and not in_loop
                yield "for v in x.tolist():" if is_loop else f"if {self.number(in_loop)} % 2 != n % 3:"
                yield from (
                    "    " + line for line in self.block(self.rng.randint(1, 3), nesting + 1, in_loop or is_loop)
                )
            else:
                yield self.statement(in_loop)

    def source(self):
        if self.kind is None:
            limit = self.rng.choice([None, 3])
            start = ["d, e, c = {}, {1}, collections.Counter()", f"q = collections.deque([2], {limit})"]
            start += ["g = collections.defaultdict(list)"]
            end = "list(d.items()), sorted(e), list(q), list(g.items()), c.most_common()"
        else:
            new, _, shown = _ITEMS[self.kind]
            count = self.rng.choice(["2", "n + 1", "n + 1"])
            start = [f"{name} = [{new.format(v='k')} for k in range({count})]" for name in "ab"]
            start += [f"r, s = {new.format(v=5)}, {new.format(v=6)}"]
            ends = [
                shown.format(r="r"),
                shown.format(r="s"),
                *(f"[{shown.format(r='r')} for r in {name}]" for name in "ab"),
            ]
            end = ", ".join([ends[2], *(text for text in (ends[0], ends[1], ends[3]) if self.rng.random() < 0.4)])
        lines = [*start, *self.block(self.rng.randint(2, 5)), f"return total, {end}"]
        return _HEAD + "".join(f"    {line}\n" for line in lines)


def judge(seed, backend="numpy"):
    """Whether function `seed` is "right" or "refused". A wrong answer raises, with the source."""
    source, path, scope = _Writer(seed).source(), f"<containers {seed}>", {}
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    exec(compile(source, path, "exec"), scope)
    try:
        program = pirx.trace(scope["function"], pirx.Spec(["n"], "int64"))
    except pirx.errors.TraceError as error:
        assert "read after a write" in str(error), f"{source}\n{error}"
        return "refused"
    session = pirx.Session(program, backend=backend)
    for x in (np.array(sample, np.int64) for sample in _SAMPLES):
        want, got = scope["function"](copy.copy(x)), session.run(x)
        assert got == want, f"{source}\nOn {x}, the program gives {got}, and Python {want}"
    return "right"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(dict(collections.Counter(map(judge, range(first, first + count)))))
