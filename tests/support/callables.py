"""Sends traced values through randomly chosen callables of the standard library, NumPy and SciPy.

`python -m tests.support.callables FIRST COUNT [BACKEND]` compares that many with plain Python. The callables are pure
computation: none touches a file, a process or the network.
"""

import collections
import functools
import importlib
import random
import re
from collections import abc

import numpy as np

import pirx
from tests.support.twins import difference, module_of, run_seeds

_STANDARD = "builtins math cmath operator functools itertools statistics collections heapq bisect copy fractions"
_MODULES = [
    *f"{_STANDARD} decimal colorsys dataclasses types reprlib".split(),
    *("numpy", "numpy.linalg", "numpy.fft", "numpy.polynomial.polynomial", "numpy.ma", "numpy.lib.scimath"),
    *("scipy.special", "scipy.linalg", "scipy.fft", "scipy.spatial.distance", "scipy.constants"),
]
_WEIGHTS = {"builtins": 6, "math": 3, "operator": 4, "itertools": 3, "numpy": 16, "numpy.linalg": 2, "scipy.special": 2}
#: Not pure computation; or what it gives is an address, memory that was never set, or left open by its library.
#: SciPy's `squareform` of an object, and its `jnjnp_zeros`, can corrupt memory in plain Python.
_LEFT_OUT = re.compile(
    r"open|input|print|exit|quit|help|breakpoint|copyright|credits|license|compile|eval|exec|globals|locals|vars|dir|"
    r"id|hash|ascii|unique_values|object|super|memoryview|call|.*(save|load|file|txt|regex|memmap|test|show|info$|config|seterr|bufsize|"
    r"printoptions|empty|masked_all|partition|backend|workers|context|include|set_|fromstring|_iters|Type$).*|ndarray|recarray|"
    r"new_class|make_dataclass|ellip_harm_2|ellip_normal|.*_cv|.*_ang1.*|.*_rad[12].*|clarkson_woodruff_transform|find|"
    r"squareform|jnjnp_zeros"
)
_ARGUMENTS = [
    *(
        "x",
        "x",
        "x",
        "m",
        "m",
        "ids",
        "a",
        "a",
        "k",
        "k",
        "x[0]",
        "ids[1]",
        "a > 0",
        "x > 0",
        "x[::-1]",
        "x.astype('f4')",
    ),
    *(
        "[a, 2.0]",
        "(k, 2)",
        "list(x)",
        "x.tolist()",
        "{1: a}",
        "[x, x]",
        "range(k)",
        "(v for v in x)",
        "Box(a)",
        "m[0, :1]",
    ),
    *("0", "1", "2", "-1", "0.5", "None", "True", "'ab'", "float", "abs", "(lambda v: v * a)", "np.ones(3)", "len(x)"),
]
#: A list of traced length gives its numbers the widest of their types, as the manual says.
_ONE_TYPE = re.compile(r"a (int|float|u?int\d+|float\d+) for a (bool|int|float)")
_SOURCE = """
import dataclasses, {module}, numpy as np

@dataclasses.dataclass
class Box:
    v: object

def function(x, m, ids, a, k):
    return {result}
"""


@functools.cache
def _names(module):
    members = vars(importlib.import_module(module))
    names = (name for name in members.get("__all__", members) if name[0] != "_" and not _LEFT_OUT.fullmatch(name))
    is_error = lambda member: isinstance(member, type) and issubclass(member, BaseException)  # noqa: E731
    return sorted(name for name in names if callable(members.get(name)) and not is_error(members[name]))


def _samples():
    yield np.array([0.5, -1.25, 2.0]), np.array([[2.0, 1, 0], [1, 3, 0.5], [0, 0.5, 4]]), np.array([2, 0, 1]), 0.75, 2
    yield np.array([3.0, 0.25, 1.5]), np.array([[5.0, -1, 2], [0, 2, 0.25], [1, 1, -3]]), np.array([1, 1, 0]), -1.5, 1
    yield np.array([1.0, 1.0]), np.array([[1.0, 2], [3, 5]]), np.array([0, 1]), 2.0, 3


def _outcomes(function):
    for sample in _samples():
        try:
            yield function(*sample), sample
        except Exception as error:
            yield error


def generate(seed):
    """A call that Python accepts on the first sample, and the function that makes it."""
    rng = random.Random(seed)
    while True:
        (module,) = rng.choices(_MODULES, [_WEIGHTS.get(name, 1) for name in _MODULES])
        name = rng.choice(_names(module))
        for _ in range(12):
            arguments = rng.choices(_ARGUMENTS, k=rng.choice([1, 1, 2, 2, 3]))
            call = f"{module}.{name}({', '.join(arguments)})"
            first = next(_outcomes(module_of(_SOURCE.format(module=module, result=call)).function))
            if not isinstance(first, Exception) and re.search(r"\b(x|m|ids|a|k)\b", call.partition("(")[2]):
                if isinstance(first[0], collections.ChainMap):  # it takes anything for a mapping, until it is read
                    break
                if isinstance(first[0], abc.Iterator):
                    call = f"list(itertools.islice({call}, 6))"
                return call, module_of(_SOURCE.format(module=f"{module}, itertools", result=call)).function


def judge(seed, backend="numpy"):
    """ "right", "refused" or "wrong", and the details. Where Python raises, pirx must too."""
    with np.errstate(all="ignore"):
        call, function = generate(seed)
        jitted, verdict = pirx.jit(function, backend=backend), "right"
        for want, again, got in zip(*map(_outcomes, (function, function, jitted)), strict=True):
            if isinstance(got, Exception):
                if not isinstance(want, Exception):
                    verdict = "refused"
                    if not isinstance(got, pirx.PirxError):
                        return "wrong", f"{call}: {got!r}"
            elif isinstance(want, Exception):
                return "wrong", f"{call}: Python raises {want!r}"
            elif (why := difference(got, want)) and not difference(again, want):
                if not (isinstance(want[0], list) and _ONE_TYPE.fullmatch(why) and got[0] == want[0]):
                    return "wrong", f"{call}: {why}"
                verdict = "equal, in a list of one type"
    return verdict, call


if __name__ == "__main__":
    run_seeds(judge)
