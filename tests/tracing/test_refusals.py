import collections
import contextlib
import datetime
import functools
import logging
import math
import random
import time

import numpy as np
import pytest

import pirx
from pirx.errors import PirxWarning, TraceError
from tests.support.traces import Cases, assert_refused, assert_traces, matrices, vectors, with_each

refused = Cases()
V, M = vectors(), matrices()
RNG, WEIGHTS, LOG, CALLS = np.random.default_rng(0), np.ones(3, np.float32), [], 0


@refused(V, "other numbers on each call")
def global_random(x):
    return x + np.random.rand()


@refused(V, "other numbers on each call")
def standard_random(x):
    return x + random.random()


@refused(V, "other numbers on each call")
def outer_generator(x):
    return x + RNG.normal()


@refused(V, "other numbers on each call")
def unseeded_generator(x):
    return x + np.random.default_rng().normal()


@refused(V, "other numbers on each call")
def seeded_generator_in_a_loop(x):
    rng = np.random.default_rng(0)
    for _ in x:
        x = x + rng.normal()
    return x


@refused(V, "another result on each call")
def clock(x):
    return x + time.perf_counter()


@refused(V, "another result on each call")
def date(x):
    return x + datetime.datetime.now().second


@refused(V, "not known to be pure")
def logs_in_a_branch(x):
    if x.sum() > 0:
        logging.info("positive")
    return x


@refused(V, "writes to `WEIGHTS`")
def writes_outer_array(x):
    WEIGHTS[0] = 2
    return x


@refused(V, "writes to `WEIGHTS`")
def writes_outer_array_on_some_paths(x):
    w = WEIGHTS if len(x) else WEIGHTS * 2
    w += 1
    return w


@refused(V, "writes to `LOG`")
def appends_to_outer_list(x):
    LOG.append(1)
    return x


@refused(V, "writes to `CALLS`")
def counts_calls(x):
    global CALLS
    CALLS += 1
    return x * CALLS


@refused(M, "`y` is read after a write", ".copy()")
def reshape_may_or_may_not_be_a_view(m):
    y = m * 1
    y.reshape(-1)[:1] = 9
    return y


@refused(V, "read after a write")
def list_holds_the_array_itself(x):
    path, position = [], np.zeros(2)
    for v in x:
        position += v
        path.append(position)
    return np.stack(path)


@refused(V, "read after a write")
def list_chosen_by_a_branch(x):
    a, b = [1], [2]
    chosen = a if len(x) else b
    chosen[0] = 5
    return a[0]


@refused(V, "`x` changes rank")
def rank_by_branch(x):
    if len(x):
        x = x[None]
    return x


@refused(vectors("int32"), "on some paths", "0.0")
def int_or_float_meets_integers(x):
    scale = 0.5 if len(x) else 1
    return x * scale


@refused(V, "Pass `dtype=`")
def array_of_ints_or_floats(x):
    return np.array([0.5 if v > 0 else 0 for v in x])


@refused(V, "Pass `dtype=`")
def array_that_may_have_lost_its_python_float(x):
    items = [1.0, *[x.sum()]]
    for v in x:
        items.append(v)
    items.pop(0)
    return np.array(items)


@refused(V, "can only be compared")
def label_as_a_key(x):
    mode = "a"
    if len(x):
        mode = "b"
    return x * len(mode)


@refused(V, "different kinds of object")
def function_by_branch(x):
    return (np.tanh if len(x) else np.abs)(x)


@refused(M, "catches a LinAlgError")
def catches_a_subclass(m):
    try:
        return np.linalg.inv(m.T @ m)
    except np.linalg.LinAlgError:
        return m[:3]


@refused(V, "catches a StopIteration")
def catches_the_end_of_a_generator(x):
    try:
        return next(v for v in x if v > 0)
    except StopIteration:
        return np.float32(0)


@refused(V, "`math.lgamma` does not take traced values")
def unsupported_function_is_named(x):
    return math.lgamma(len(x))


@refused(V, "different kinds of object")
def dict_gains_a_key(x):
    found = {}
    if len(x):
        found["some"] = 1
    return len(found)


@refused(V, "key of a dict or a set")
def traced_key(x):
    return {1: x}[len(x)]


@refused(V, "can only be the message")
def text_as_a_key(x):
    return {"1": x}[f"{len(x)}"]


@refused(V, "iterator is advanced")
def iterator_in_a_loop(x):
    gains = iter(range(100))
    for _ in x:
        x = x * next(gains)
    return x


@refused(V, "catches a IndexError")
def suppressed_fault(x):
    with contextlib.suppress(IndexError):
        return x[5]
    return np.float32(0)


@refused(V, "catches a ValueError")
def own_raise_caught_outside_the_branch(x):
    try:
        if len(x) > 2:
            raise ValueError
    except ValueError:
        return -x
    return x


@refused(matrices(), "numpy.linalg.svd", "not supported")
def refusal_is_not_swallowed(m):
    try:
        return np.linalg.svd(m)[1]
    except Exception:
        return m[0]


@refused(V, "ambiguous", ".any()")
def array_as_condition(x):
    return x if np.ones(3) * x.sum() > 0 else -x


@refused(with_each(V, 1, 2), "write a loop")
def recursion(x, k):
    return x if k <= 0 else recursion(x * 2, k - 1)


@refused(V, "number of items here depends on the inputs")
def star_arguments(x):
    return np.add(*x)


@refused(V, "reaches variables by name")
def uses_eval(x):
    return eval("x")


@refused(V, "cannot raise on floating-point errors")
def floating_point_traps(x):
    with np.errstate(all="raise"):
        return 1 / x


@refused(V, "changes its argument")
def library_writes_to_an_old_array(x):
    order = np.arange(5)
    if len(x):
        np.random.default_rng(0).shuffle(order)
    return order


@refused(V, "iterator is used again")
def pairs_from_one_iterator(x):
    items = iter(x)
    return sum(a * b for a, b in zip(items, items))


@refused(V, "number of items here depends on the inputs")
def traced_list_into_a_deque(x):
    return len(collections.deque([v for v in x]))


@refused(V, "items of different kinds")
def comprehension_of_strings(x):
    return np.array([["a" for _ in x]]).size


@refused(V, "read after a write")
def dict_changed_after_it_was_appended(x):
    log = []
    for v in x:
        entry = {"v": v}
        log.append(entry)
        entry["v"] = v * 2
    return log[-1]["v"]


@refused(V, "np.zeros((n, m))")
def table_of_lists(x):
    table = [[0] * len(x) for _ in x]
    table[0][0] = 1
    return table[0][0]


@refused(V, "changes its argument")
def real_array_as_a_positional_out(x):
    table = np.array([1.5, 2.5])
    if len(x):
        np.round(table, 0, table)
    return table


@refused(V, "np.ndindex")
def uses_nditer(x):
    return sum(np.nditer(np.ones(2)))


@refused(V, "one object depends on the inputs")
def identity_of_a_flag(x):
    flag = False
    for v in x:
        flag = v > 0
    return flag is False


@refused(V, "type of this value differs")
def type_of_a_number_that_joined_an_array(x):
    return isinstance(sum(x), int)


@refused(vectors("int64"), "on some paths")
def int_or_float_in_a_pair_of_results(x):
    return np.divmod(x, 1 if len(x) else 0.5)


@refused(M, "read after a write")
def fortran_order_by_position(m):
    y = np.zeros(m.shape, "float32", "F")
    y.reshape(-1)[:] = 1
    return y


@refused(V, "returns a set")
def returns_a_set(x):
    return {1}


@pytest.mark.parametrize(("function", "samples", "words"), refused)
def test_is_refused_at_the_users_line(function, samples, words):
    assert_refused(function, samples, *words)
    assert (WEIGHTS.tolist(), LOG, CALLS) == ([1, 1, 1], [], 0)


def solver(step):
    total = np.zeros(3, np.float32)
    while total.sum() < step.max():
        total = total + step
    return total


def test_a_message_shows_both_lines_and_a_way_out():
    with pytest.raises(TraceError) as caught:
        pirx.trace(solver, pirx.Spec([3], "float64"))
    line = solver.__code__.co_firstlineno
    assert str(caught.value).splitlines() == [
        "`total` changes dtype inside a loop",
        f"  test_refusals.py:{line + 1}   total = np.zeros(3, np.float32)    enters as f32[3]",
        f"  test_refusals.py:{line + 3}   total = total + step    becomes f64[3]",
        "A variable keeps one dtype. Start it as the wider one, or convert the other with `.astype`.",
    ]


def test_print_warns_once():
    def noisy(x):
        for v in x:
            print(v, f"{v:.2f}")
        print(x)
        return x

    with pytest.warns(PirxWarning, match="pirx.debug") as seen:
        pirx.trace(noisy, pirx.Spec(["n"]))
    assert len(seen) == 1 and seen[0].filename == __file__


def test_the_users_own_error_passes_through():
    def picky(x):
        if x.ndim != 2:
            raise ValueError("needs a matrix")

    with pytest.raises(ValueError, match=r"^needs a matrix$"):
        pirx.trace(picky, pirx.Spec([3]))


def test_a_seeded_generator_and_a_cache_are_fine():
    @functools.cache
    def table(size):
        return np.linspace(0, 1, size)

    class Lazy:
        window = None

        def __call__(self, m):
            if self.window is None:
                self.window = np.hanning(3)
            return m * self.window + table(3) + np.random.default_rng(1).normal(size=3)

    assert sorted(pirx.trace(Lazy(), pirx.Spec(["n", 3])).parameters) == ["table", "window"]
    assert_traces(Lazy(), M)


def test_a_value_cannot_outlive_its_trace():
    leaked = []
    pirx.trace(eval("lambda x: keep(x) or x", {"keep": leaked.append}), pirx.Spec([1]))
    with pytest.raises(TraceError, match="outside the branch, loop or trace"):
        pirx.trace(lambda y: y + leaked[0], pirx.Spec([1]))
