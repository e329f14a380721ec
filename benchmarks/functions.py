"""The samples of every supported NumPy function, under `jit`, beside NumPy: time at three sizes, and peak memory."""

import ctypes
import functools
import re
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pirx
from benchmarks.timing import Row, duration, load_module, mean_row, table
from pirx.ir import dims, parse_type
from pirx.ir.structure import flatten
from tests.support.numpy_cases import CASES, INPUTS, names_in

SIZES = {"small": 0, "middle": 1 << 12, "large": 1 << 19}
"""The elements in the largest argument or result. An axis has 8 at least."""
_LONGEST_CALL, _TURN, _ROUNDS = 0.01, 0.0005, 3
_MEMORY_NOISE = 1 << 20
_SHOWN = 25
_HELPERS = """\
import numpy as np
from numpy import s_ as S
from scipy import special

def written(function, target, *args, **options):
    target = target.copy()
    if isinstance(function, str):
        getattr(target, function)(*args, **options)
    else:
        function(target, *args, **options)
    return target

def put(target, index, value):
    target = target.copy()
    target[index] = value
    return target

def at(ufunc, *args):
    return written(ufunc.at, *args)
"""


class Timing(NamedTuple):
    expression: str
    size: str
    length: int
    ours: float
    theirs: float
    is_view: bool
    """Whether NumPy gives a view of an argument, where `jit` gives a copy."""
    memory: tuple[int, int] | None
    peer = "NumPy"

    @property
    def ratio(self):
        return self.theirs / self.ours

    @property
    def excess(self):
        """The bytes past twice NumPy's peak."""
        return self.memory[0] - 2 * self.memory[1]


@functools.lru_cache(maxsize=64)
def _argument(name, length):
    """As the tests' arguments, but indices reach the whole axis."""
    type_, rng = parse_type(INPUTS[name]), np.random.default_rng(ord(name))
    if name in "kd":
        return np.int64(2 if name == "k" else 1)
    low, high = {"b": (0, 2), "u": (0, 256), "i": (-length + 1, length), "f": (-2, 2)}[type_.dtype.kind]
    shape = [dims.substitute(dim, {"n": length, "m": length}) for dim in type_.shape]
    array = np.array((rng.uniform if type_.dtype.kind == "f" else rng.integers)(low, high, shape), type_.dtype)
    if name == "z":
        array[1:4] = np.inf, np.nan, -np.inf
    return array[()]


def _seconds(function, arguments, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        function(*arguments)
    return (time.perf_counter() - start) / calls


def _lengths(function, names):
    """For each size that NumPy accepts, the length of an axis."""
    length, previous = 8, None
    for size, elements in SIZES.items():
        while True:
            arguments = [_argument(name, length) for name in names]
            try:
                count = max(map(np.size, [*arguments, *flatten(function(*arguments))[1]]))
            except Exception:
                return
            if count >= elements or length >= elements or _seconds(function, arguments) > _LONGEST_CALL:
                break
            length *= 2
        if count != previous:
            yield size, length
        previous = count


def _peak_memory(function, arguments):
    """How far one call raises the resident memory. It needs Linux and its C library."""

    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = resident("VmRSS"), function(*arguments)
    peak = resident("VmHWM")
    del result
    return peak - before


def _timings(expression, plain):
    names, fast = names_in(expression), pirx.jit(plain, backend="native")
    for size, length in _lengths(plain, names):
        arguments = [_argument(name, length) for name in names]
        memory = tuple(_peak_memory(each, arguments) for each in (fast, plain)) if size == "large" else None
        found, expected = (flatten(each(*arguments))[1] for each in (fast, plain))
        for ours, theirs in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), expression
        calls = max(1, int(_TURN / max(_seconds(each, arguments) for each in (fast, plain))))
        rounds = [[_seconds(each, arguments, calls) for each in (fast, plain)] for _ in range(_ROUNDS)]
        is_view = any(np.may_share_memory(leaf, given) for given in arguments for leaf in expected)
        yield Timing(expression, size, length, *map(min, zip(*rounds, strict=True)), is_view, memory)


def timings(folder, expressions=CASES):
    """A sample that is there to raise an error has none."""
    definitions = (f"def f{at}({', '.join(names_in(text))}):\n    return {text}" for at, text in enumerate(expressions))
    (path := folder / "numpy_samples.py").write_text("\n\n".join([_HELPERS, *definitions]))
    module = load_module(path)
    with warnings.catch_warnings(action="ignore"):
        for at, expression in enumerate(expressions):
            yield from _timings(expression, getattr(module, f"f{at}"))


def measure(folder):
    """A row for each size, and tables of the worst in time and in memory."""
    found, rows, slowest = list(timings(folder)), [], []
    for size in SIZES:
        group = sorted((each for each in found if each.size == size and not each.is_view), key=lambda each: each.ratio)
        slow = [each for each in group if each.ratio < 0.8]
        note = f"{len(slow)} below 0.8, of which NumPy does {sum(each.theirs < 1e-6 for each in slow)} in under 1 µs"
        rows.append(mean_row(f"{len(group)} NumPy samples, {size}, geometric mean", group, note=note))
        rows.append(Row(f"The worst of them: `{group[0].expression}`", "NumPy", group[0].ours, group[0].theirs, 0.8))
        slowest += [each for each in slow if each.theirs >= 1e-6][:_SHOWN]
    views = [each for each in found if each.is_view]
    rows.append(
        mean_row(f"{len({each.expression for each in views})} samples that give a view, at all sizes", views, 0.8)
    )
    greedy = [each for each in found if each.memory and not each.is_view and each.excess > _MEMORY_NOISE]
    greedy.sort(key=lambda each: -each.excess)
    times = (
        [f"`{each.expression}`", each.length, duration(each.ours), duration(each.theirs), f"{each.ratio:.2f}"]
        for each in slowest
    )
    peaks = ([f"`{each.expression}`", *(f"{peak / 1e6:.1f} MB" for peak in each.memory)] for each in greedy[:_SHOWN])
    tables = [
        table(["The worst that take NumPy 1 µs or more", "Length of an axis", "pirx", "NumPy", "Ratio"], times),
        table([f"The worst of {len(greedy)} past twice NumPy's peak memory", "pirx", "NumPy"], peaks),
    ]
    return rows, "\n\n".join(tables)
