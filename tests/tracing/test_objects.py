"""Users' special methods, labels and functions that differ by path, and where Python's numbers are not NumPy's."""

import collections
import enum
import functools
import heapq
import itertools
import logging
import math
import typing
from dataclasses import astuple, dataclass

import numpy as np
import pytest

import pirx
from tests.support.traces import assert_traces, on_both_back_ends, samples_by_name

CASES = []
case = CASES.append


@case
def setattr_hook(x):

    class C:
        def __init__(s):
            object.__setattr__(s, "log", [])

        def __setattr__(s, k, v):
            s.log.append(1)

    c = C()
    for _ in x:
        c.a = 1
    return len(c.log)


@case
def getattr_hook(x):

    class C:
        def __init__(s):
            s.n = 0

        def __getattr__(s, k):
            if k.startswith("_"):
                raise AttributeError(k)
            s.n += 1
            return 1

    c = C()
    for _ in x:
        assert c.anything
    return c.n


@case
def missing_hook(x):

    class D(dict):
        def __missing__(s, k):
            s["n"] += 1
            return 0

    d = D(n=0)
    for _ in x:
        d["q"]
    return d["n"]


@case
def float_hook(x):

    class V:
        def __init__(s, v):
            s.v = v

        def __float__(s):
            return float(s.v[0])

    b = np.zeros(1)
    o = V(b)
    b[0] = len(x)
    return float(o)


@case
def frozen_dataclass(x):

    @dataclass(frozen=True)
    class C:
        a: float

        def __post_init__(self):
            object.__setattr__(self, "a", self.a * 2)

    return sum(C(v).a for v in x)


@dataclass(order=True, frozen=True)
class Od:
    a: float
    b: int


@case
def ordered_dataclass(x):
    return min((Od(v, at) for at, v in enumerate(x))).b


@case
def dataclass_as_a_tuple(x):
    b = np.zeros(1)
    b[0] = len(x)
    return astuple(Od(b, 1))


class St(enum.IntEnum):
    A = 0
    B = 1


@case
def int_enum(x):
    s = St.A
    out = []
    for v in x:
        s = St.B if v > 0 else s
        out.append(int(s))
    return out


class Ph(enum.Enum):
    A = 1
    B = 2


@case
def attribute_of_an_enum(x):
    s = Ph.A
    for v in x:
        if v > 1:
            s = Ph.B
    return (s.value, {Ph.A: 1.0, Ph.B: 2.0}[s])


@case
def function_by_branch(x):
    fn = np.tanh if x.sum() > 0 else np.abs
    return fn(x)


@case
def labels_in_a_heap(x):
    ev = [(abs(v), at, "arrive") for at, v in enumerate(x)]
    ev.sort()
    n = 0
    while ev:
        t, at, kind = heapq.heappop(ev)
        if kind == "arrive":
            heapq.heappush(ev, (t + 1, at, "leave"))
            n += 1
    return n


@case
def match_binds_a_name(count):
    match count:
        case 0:
            return 1
        case n if n > 2:
            return n
        case _:
            return 7


@case
def diagonal_indices_are_one_array(x):
    a, b = np.diag_indices(len(x))
    a += 1
    return b


@case
def reduce_from_none(x):
    return functools.reduce(lambda a, b: 1 if a is None else a + 1, x, None) or 0


@case
def search_in_a_tuple(count):
    return ((1, 2, 2).count(count), (1, 2, 3, 0, 5).index(count))


class Vector(typing.NamedTuple):
    x: float
    y: float

    def __truediv__(self, k):
        return Vector(self.x / k, self.y / k)

    def __rsub__(self, k):
        return Vector(k - self.x, k - self.y)


class Settings(collections.UserDict):
    def __init__(self, **given):
        super().__init__({"gain": 2.0} | given)

    def __mul__(self, k):
        return self["gain"] * k


SETTINGS = Settings(offset=np.ones(1))


@case
def containers_with_operators_of_their_own(x):
    total = Settings(gain=x.sum()) * len(x)
    for v in x:
        total += SETTINGS.get("gain") * v + SETTINGS["offset"][0] + Settings() * v + ("gain" in SETTINGS)
    return tuple(len(x) - Vector(x.sum(), 1.0) / (len(x) + 1)), total


class Poses(collections.UserList):
    def __new__(cls, *_):
        return super(Poses, cls).__new__(cls)  # noqa: UP008

    def __init__(self, rows):
        super(Poses, self).__init__(rows)  # noqa: UP008

    def __getitem__(self, at):
        return Poses([self.data[at]])

    def __neg__(self):
        return Poses([-pose.data[0][0] for pose in self])


@case
def a_sequence_with_items_of_its_own_and_a_spelt_out_super(x):
    return tuple((-Poses([np.append(x, 1), np.append(2, x)])).data)


@on_both_back_ends(CASES)
def test_gives_what_python_gives(function, backend):
    assert_traces(function, samples_by_name(function), backend)


def run(function, *arguments):
    specs = (argument if type(argument) in (int, float) else pirx.Spec(["n"], argument.dtype) for argument in arguments)
    return pirx.Session(pirx.trace(function, *specs), backend="numpy").run(*arguments)


@pytest.mark.parametrize("n", [2**53 + 1, 2**63 - 1, -(2**63), -(2**53) - 1, 3])
def test_an_int_is_compared_with_a_float_exactly(n):
    def compare(n, f):
        return n == f, n < f, f <= n, n != 2.0**53, f > 2**53 + 1

    assert run(compare, n, float(n)) == compare(n, float(n))


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda n: pow(n, 5, 2**61 - 1), 2**40 + 1),
        (lambda n: pow(n, -1, 7), 3),
        (lambda n: (round(n, -1), round(n + 10, -1), round(-n, -1)), 25),
        (lambda n: math.comb(66, n), 33),
        (lambda f: math.fsum([1e16, f, -1e16]), 0.75),
        (lambda f: next(t for t in itertools.count(0.1, 0.1) if t > f), 2.25),
        (lambda h: float(h[0] if len(h) > 1 else 1e9), np.float16([1])),
    ],
)
def test_numbers_are_exactly_pythons(function, argument):
    assert run(function, argument) == function(argument)


@pytest.mark.parametrize(
    ("function", "argument", "error", "words"),
    [
        (sorted, np.array([1, np.nan, 0]), ValueError, "NaN is among the items to sort"),
        (lambda x: np.nan in x.tolist(), np.array([np.nan]), ValueError, "decides by identity"),
        (lambda n: max(n, 0.5), 2**53 + 1, OverflowError, "a float cannot hold it"),
        (lambda n: (n if n else 0.5) * n, 2**30 + 1, OverflowError, "has passed 2..53"),
        (lambda n: math.log(2, n), 0, ValueError, "math domain"),
        (lambda f: math.pow(10, f), 400.0, OverflowError, "range error"),
    ],
)
def test_what_a_program_cannot_give_is_a_fault(function, argument, error, words):
    with pytest.raises(error, match=words):
        run(function, argument)


def test_logging_under_a_traced_condition_warns_and_does_nothing():
    with pytest.warns(pirx.errors.PirxWarning, match="`debug` is not part of the program"):
        assert run(lambda n: logging.getLogger().debug("positive") or 1 if n > 0 else 0, 1) == 1
