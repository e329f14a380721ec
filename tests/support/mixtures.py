"""One operator, method or function on two of Python's kinds of value, perhaps under a traced condition or loop.

`python -m tests.support.mixtures FIRST COUNT` compares that many with Python.
"""

import array
import collections
import linecache
import random
import sys
import warnings
from collections import abc

import numpy as np

import pirx

_HEAD = "import array, copy, heapq, operator, numpy as np\nfrom collections import *\nfrom collections import abc\n"
_TABLE = "{v: v % 2 for v in K.tolist()}"
_VALUES = [
    *("K.copy()", "K.sum()", "len(K)", "len(K) > 2", "range(1, len(K))", "(v for v in K.tolist())", "K.tolist()"),
    *("[len(K), 2]", "(len(K), 1)", "{1: len(K)}", "[(v, 1) for v in K.tolist()]", "deque(K.tolist(), 2)"),
    *(f"{name}(K.tolist())" for name in ("set", "deque", "Counter")),
    *(_TABLE, f"OrderedDict({_TABLE})", f"defaultdict(int, {_TABLE})"),
    *(f"{_TABLE}.{part}()" for part in ("keys", "values", "items")),
    *("0", "1", "-1", "None", "[3, 1]", "(1, 2)", "{1, 2}", "frozenset({1})", "{1: 2}", "range(3)", "iter([3, 1])"),
    *("np.array([1, 2])", "deque([1, 2])", "Counter([1, 1])", "UserList([3, 1])", "UserDict({1: 2})"),
    *("ChainMap({1: 2}, {2: 3})", "bytearray([3, 1])", "array.array('q', [3, 1])"),
]
_ARITHMETIC = ["+", "-", "*", "//", "|", "&", "^"]
_STATEMENTS = [
    *(f"r = a {sign} b" for sign in (*_ARITHMETIC, "==", "!=", "<", ">=", "in")),
    *(f"r = a; r {sign}= b" for sign in _ARITHMETIC),
    *(f"r = {name}(a)" for name in ("len", "bool", "list", "sorted", "sum", "max", "dict", "set", "Counter", "next")),
    *(f"r = {name}(a)" for name in ("-", "+", "np.array", "np.size", "copy.copy", "heapq.heapify")),
    *(f"r = isinstance(a, abc.{name})" for name in ("Iterable", "Sequence", "Set", "Mapping", "Hashable")),
    *(f"r = operator.{name}(a, b)" for name in ("iadd", "imul", "ior", "delitem", "contains")),
    *("r = a[b]", "a[b] = 9", "a[b] += 1", "del a[b]", "a[:1] = b", "r = {**a, 1: 5}", "np.asarray(a)[0] = 9"),
    *("r = hasattr(a, '__len__')", "operator.methodcaller('append', b)(a)"),
    *["r = a.METHOD()", "r = a.METHOD(b)"] * 8,
]
_SAMPLES = [([1, 2, 1, 0], [2, 1]), ([], []), ([2], [2]), ([1, 2], [1, 2]), ([3, 0, 1], [1]), ([1], [0, 1, 1])]


def function_of(a, b, statement, header="if True:", shown="r, a"):
    source = f"{_HEAD}def function(k, m):\n    a, b, r = {a}, {b}, 0\n    alias = a\n    {header}\n"
    source += f"        {statement}\n    a = alias\n    return {shown}\n"
    path, scope = f"<mixture {len(linecache.cache)}>", {}
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    exec(compile(source, path, "exec"), scope)
    return source, scope["function"]


def _outcome(function, sample):
    try:
        return function(*(np.array(items, np.int64) for items in sample))
    except Exception as error:
        return error


def _as_result(name, value):
    if isinstance(value, abc.Mapping):
        return f"list({name}.items())"
    if isinstance(value, set | frozenset):
        return f"sorted({name})"
    listed = collections.deque, collections.UserList, range, bytearray, array.array, abc.MappingView, abc.Iterator
    return f"list({name})" if isinstance(value, listed) else name


def _agrees(got, want):
    if isinstance(want, abc.Mapping):
        return got == dict(want)
    if isinstance(want, list | tuple):
        return type(got) is type(want) and len(got) == len(want) and all(map(_agrees, got, want))
    return not isinstance(got, list | tuple) and np.array_equal(got, want)


def judge(a, b, statement, header="if True:"):
    """Whether it is "right", "refused" or "faults". None if Python rejects it. A wrong answer raises."""
    plain = _outcome(function_of(a, b, statement, header)[1], _SAMPLES[3])
    if isinstance(plain, Exception):
        return None
    shown = ", ".join(map(_as_result, "ra", plain)) if header == "if True:" else _as_result("a", plain[1])
    source, function = function_of(a, b, statement, header, shown)
    try:
        session = pirx.Session(pirx.trace(function, pirx.Spec(["n"], "int64"), pirx.Spec(["p"], "int64")), "numpy")
    except pirx.PirxError:
        return "refused"
    verdict = "right"
    for sample in _SAMPLES:
        want, got = _outcome(function, sample), _outcome(session.run, sample)
        if isinstance(got, pirx.PirxError):
            verdict = verdict if isinstance(want, Exception) else "faults"
        else:
            assert _agrees(got, want), f"{source}\nOn {sample}, the program gives {got!r}, and Python {want!r}"
    return verdict


def judge_random(seed):
    rng = random.Random(seed)
    while True:
        a, b = rng.choice(_VALUES).replace("K", "k"), rng.choice(_VALUES).replace("K", "m")
        first = _outcome(function_of(a, 0, "pass")[1], _SAMPLES[0])[1]
        methods = [] if isinstance(first, np.ndarray | np.generic) else [name for name in dir(first) if name[0] != "_"]
        methods = [name for name in methods if name != "buffer_info"]  # it gives an address
        statement = rng.choice(_STATEMENTS).replace("METHOD", rng.choice(methods or ["copy"]))
        if verdict := judge(a, b, statement, rng.choice(["if True:", "if True:", "if len(m) > 1:", "for _ in m:"])):
            return verdict


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    first, count = map(int, sys.argv[1:])
    print(dict(collections.Counter(map(judge_random, range(first, first + count)))))
