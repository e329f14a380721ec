import contextlib
import datetime
import functools
import math
import os
import random
import time
import types

import numpy as np
import pytest

import pirx
from pirx.errors import PirxWarning, TraceError
from tests.support.traces import Cases, assert_refused, assert_traces, matrices, vectors, with_each

refused = Cases()
V, M = vectors(), matrices()
LOG = []


@refused(V, "NumPy takes a dict_values for one object")
def size_of_a_view(x):
    return np.size({v: 1 for v in x.tolist()}.values())


@refused(V, "`neg` is not supported on a list")
def negated_list(x):
    return -x.tolist()


@refused(V, "`neg` is not supported on a set")
def negated_set(x):
    return 1 if -set(x.tolist()) else 0


@refused(V, "another result on each call")
def clock(x):
    return x + time.perf_counter()


@refused(V, "another result on each call")
def date(x):
    return x + datetime.datetime.now().second


@refused(V, "not known to be pure")
def touches_files_in_a_branch(x):
    if x.sum() > 0:
        os.listdir()
    return x


@refused(V, "other numbers on each call")
def draws_from_the_system(x):
    return x + random.SystemRandom().random()


@refused(V, "changes its argument")
def library_writes_to_an_old_array(x):
    order = np.zeros(5)
    if len(x):
        np.random.default_rng(0).random(out=order)
    return order


@refused(V, "adds to `LOG`")
def appends_to_outer_list(x):
    LOG.append(1)
    return x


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


@refused(V, "is a label that differs by path")
def label_as_an_array(x):
    mode = "a"
    if len(x):
        mode = "b"
    return np.add(x, mode)


@refused(V, "catches a StopIteration")
def catches_the_end_of_a_generator(x):
    try:
        return next(v for v in x if v > 0)
    except StopIteration:
        return np.float32(0)


@refused(V, "`math.gamma` is not supported on traced values")
def unsupported_function_is_named(x):
    return math.gamma(len(x))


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


@refused(matrices(), "array2string", "not supported")
def refusal_is_not_swallowed(m):
    try:
        return len(np.array2string(m))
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


@refused(V, "iterator is used again")
def pairs_from_one_iterator(x):
    items = iter(x)
    return sum(a * b for a, b in zip(items, items))


@refused(V, "cannot become an array")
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


@refused(V, "order of a set", "sorted")
def loop_over_a_traced_set(x):
    return [v for v in set(x.tolist())]


@refused(V, "returns a dict whose contents")
def returns_a_traced_dict(x):
    return {v: 1 for v in x}


@refused(V, "read after a write")
def table_with_one_row_many_times(x):
    table = [[0, 0]] * (len(x) + 1)
    table[0][1] = 1
    return table[-1][1]


@refused(V, "read after a write")
def row_written_after_its_table_moved(x):
    table = [[v] for v in x]
    row = table[0]
    table.reverse()
    row[0] = 1
    return table[0][0]


@refused(V, "tuple is repeated")
def tuple_times_a_size(x):
    return (1, 2) * len(x)


@refused(V, "read-only")
def writes_to_a_broadcast(x):
    np.broadcast_to(x, (2, len(x)))[0] = 1


@refused(V, "read after a write")
def edges_of_a_histogram_are_its_bins(x):
    bins = np.sort(x)
    np.histogram(x, bins)[1][:] = 0
    return bins


@refused(V, "read after a write")
def difference_of_order_zero_is_the_array(x):
    np.diff(x, 0)[:] = 1


@refused(V, "which object this is")
def id_of_a_chosen_array(x):
    return id(x if len(x) else x.copy()) == id(x)


@refused(V, "not known to be pure")
def library_writes_to_an_old_object(x):
    holder = types.SimpleNamespace(a=0)
    if len(x):
        functools.update_wrapper(holder, types.SimpleNamespace(a=5), assigned=["a"], updated=[])
    return holder.a


@refused(V, "cache of `half`")
def cache_filled_in_a_loop(x):
    @functools.cache
    def half(k):
        return x / k

    return sum(half(2).sum() for _ in x)


@refused(V, "reading its iterator has effects")
def break_from_a_map_with_effects(x):
    seen = []
    for _ in map(seen.append, {1: 0, 2: 0}):
        if len(x):
            break
    return len(seen)


@refused(V, "different kinds of object")
def method_of_a_list_made_in_a_branch(x):
    if len(x):
        items = [1]
        push = items.append
    else:
        items = [2]
        push = items.append
    push(3)
    return len(items)


class Plain:
    def __init__(self, value):
        self.value = value


@refused(V, "one object depends on the inputs")
def object_sought_in_a_traced_list(x):
    objects = [Plain(v) for v in x]
    return objects[0] in objects


@refused(V, "one object depends on the inputs")
def chosen_object_as_a_key(x):
    a, b = Plain(1), Plain(1)
    return (a if len(x) else b) in {a}


@refused(V, "order of a set")
def equal_sets_in_two_orders(x):
    return list({0, 8} if len(x) else {8, 0})


@refused(V, "order of a set")
def effects_in_the_order_of_a_set(x):
    seen = []
    any(seen.append(v) or v > 1 for v in set(x.tolist()))
    return len(seen)


@refused(V, "memoryview")
def uses_memoryview(x):
    return memoryview(np.zeros(2))[0]


@refused(V, "`concatenate` is not supported with `casting=`")
def unsupported_keyword_is_named(x):
    return np.concatenate([x, x], casting="no")


@pytest.mark.parametrize(("function", "samples", "words"), refused)
def test_is_refused_at_the_users_line(function, samples, words):
    assert_refused(function, samples, *words)
    assert LOG == []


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
    with pytest.raises(TraceError, match="adds to `keep`"):
        pirx.trace(eval("lambda x: keep(x) or x", {"keep": leaked.append}), pirx.Spec([1]))
    assert not leaked
    with pirx.static.program_guard(pirx.static.Program()):
        leaked.append(pirx.static.data("x", [1]))
    with pytest.raises(TraceError, match="outside the branch, loop or trace"):
        pirx.trace(lambda y: y + leaked[0], pirx.Spec([1]))
