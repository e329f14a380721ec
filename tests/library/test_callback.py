import copy
import functools
import pickle
import statistics

import numpy as np
import pytest

import pirx
from pirx.errors import TraceError, UnsupportedError
from tests.support.numerics import BACKENDS, agrees, assert_same, normal

NUMBER, VECTOR = pirx.Spec([], "float64"), pirx.Spec(["n"], "float64")


def spread(x):
    return pirx.callback(lambda v: statistics.pstdev(v.tolist()), NUMBER, x * 2) + 1


def test_a_lambda_runs_as_plain_python():
    agrees(spread, (normal(4),), (normal(2),))


def test_several_results_and_the_kinds_of_argument():
    def split(x, count):
        scale = 3

        def parts(values, number, text, pair):
            assert (type(number), text, type(pair[0])) == (int, "text", np.float64)
            return values[:number] * scale, values[:number] > 0, number

        specs = pirx.Spec(["k"], "float64"), pirx.Spec(["k"], "bool"), pirx.Spec([], "int32")
        head, mask, number = pirx.callback(parts, specs, x, count, "text", (x[0], None))
        return head * mask, number

    agrees(split, (normal(5), 2), (normal(3), 3))


def test_lambdas_on_one_line_are_told_apart():
    pair = lambda x: (pirx.callback(lambda v: v + 1, VECTOR, x), pirx.callback(lambda v: (lambda: v * 2)(), VECTOR, x))  # noqa: E731
    agrees(pair, (normal(3),), backends=["numpy"])


def logging_to(log):
    def logged(x):
        for _ in range(len(x)):
            pirx.callback(log.append, None, 1)
            pirx.callback(lambda: log.append("same") or 0.0, NUMBER)
            pirx.callback(lambda: log.append("same") or 0.0, NUMBER)
        if x[0] > 0:
            pirx.callback(functools.partial(list.append, log), None, x[0])
        return x[3]

    return logged


@pytest.mark.parametrize("backend", [*BACKENDS, "auto"])
def test_each_effect_happens_once_and_in_order_even_before_a_fault(backend):
    ours, theirs = [], []
    for function in (pirx.jit(logging_to(ours), backend=backend), logging_to(theirs)):
        assert function(np.arange(4.0)) == 3
        with pytest.raises(IndexError):
            function(np.ones(2))
    assert ours == theirs


def test_a_trace_does_not_keep_calling_another_objects_method():
    class Sink:
        def __init__(self):
            self.seen = []

        def note(self, value):
            self.seen.append(value)

    fast, sinks = pirx.jit(lambda sink, x: pirx.callback(sink.note, None, x), backend="numpy"), [Sink(), Sink()]
    for number, sink in enumerate(sinks):
        fast(sink, number)
    assert [sink.seen for sink in sinks] == [[0], [1]]


@pytest.mark.parametrize("backend", BACKENDS)
def test_what_a_callback_keeps_raises_or_returns(backend):
    kept = []

    def picky(v):
        kept.append(v)
        if len(v) == 1:
            raise KeyError("one")
        if len(v) == 2:
            v[0] = 0
        return v.astype(np.float32) if len(v) == 3 else v[:4]

    fast = pirx.jit(lambda x: pirx.callback(picky, pirx.Spec([5], "float64"), x + 1), backend=backend)
    for size, error, message in [
        (1, KeyError, "one"),
        (2, ValueError, "read-only"),
        (3, TypeError, r"`.*picky` should give f64\[\?\], not float32\[3\]"),
        (6, ValueError, "should give a size of 5, not 4"),
    ]:
        with pytest.raises(error, match=message):
            fast(np.zeros(size))
    assert [array.tolist() for array in kept] == [[1.0] * size for size in (1, 2, 3, 6)]


def test_a_callback_may_call_the_same_function():
    @pirx.jit(backend="native")
    def depth(n):
        return pirx.callback(lambda k: depth(k - 1), pirx.Spec([], "int64"), n) + 1 if n > 0 else np.int64(0)

    assert depth(5) == 5


def captures_an_array(x):
    y = x * 2
    return pirx.callback(lambda: y, VECTOR)


def captures_a_list(x):
    seen = []
    pirx.callback(seen.append, None, x)
    return len(seen)


def sets_a_variable(x):
    count = 0

    def bump():
        nonlocal count
        count += 1

    pirx.callback(bump, None)
    return x * count


def catches(x):
    try:
        return pirx.callback(lambda: 1 / 0, NUMBER)
    except ZeroDivisionError:
        return x[0]


def prints_too(x):
    print(x)
    pirx.callback(abs, None, x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (captures_an_array, "uses `y`, which each call"),
        (captures_a_list, "which each call"),
        (sets_a_variable, "sets a variable"),
        (catches, "catches a ZeroDivisionError"),
        (prints_too, "too late for its `pirx.callback`"),
    ],
)
def test_what_a_callback_could_not_see_is_refused(function, message):
    with pytest.raises(TraceError, match=message):
        pirx.jit(function, backend="numpy")(normal(2))


def test_it_is_refused_by_name_wherever_python_is_left_behind(tmp_path):
    program = pirx.trace(spread, VECTOR)
    assert_same(pirx.Session(copy.deepcopy(program), "numpy").run(normal(3)), spread(normal(3)))
    for leave in (
        lambda: pirx.serialize_program(program, tmp_path / "m.json"),
        lambda: pirx.export(program, file_name=tmp_path / "m", file_format="LITE"),
        lambda: pickle.dumps(program),
        lambda: pirx.grad(program, ["x"]),
    ):
        with pytest.raises(UnsupportedError, match=r"`pirx\.callback` of `.*lambda"):
            leave()
    assert not list(tmp_path.iterdir())
