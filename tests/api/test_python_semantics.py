"""Corners of Python's and NumPy's semantics where a trace could differ without any sign."""

import bisect
import collections
import contextlib
import copy
import io
import itertools
import math
import random
import statistics
import sys

import numpy as np
import pytest

import pirx
from pirx.errors import PirxError, TraceError
from tests.support.twins import difference

X = np.array([1.0, -2.0, 3.0, 4.0])
CALLS = [(X,), (-X,), (X[:3],)]


def jit(function):
    return pirx.jit(function, backend="numpy")


def assert_agrees(jitted, function, calls):
    for arguments in calls:
        assert difference(jitted(*copy.deepcopy(arguments)), function(*copy.deepcopy(arguments))) == ""


class Total:
    def __init__(self, value):
        self.value = value

    def __iadd__(self, other):
        return NotImplemented

    def __add__(self, other):
        return Total(self.value + other)

    def __rmul__(self, factor):
        return Total(factor * self.value)


class Row(Total):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return [self.value][index]


class Shape:
    def __new__(cls, side):
        return object.__new__(Square)

    def __init__(self, side):
        self.area = side


class Square(Shape):
    def __init__(self, side):
        self.area = side * side


class Rewinding:
    def __init__(self):
        self.at = 2

    def __iter__(self):
        self.at = 0
        return self

    def __next__(self):
        self.at += 1
        if self.at > 3:
            raise StopIteration
        return self.at


class Indexed:
    def __init__(self, items):
        self.items = items

    def __getitem__(self, index):
        return self.items[index]


def declined_update(x):
    total = Total(x)
    total += 1
    return total.value


def scalar_times_object(x):
    return (x.astype(np.float32)[2] * Total(0.1)).value


def subclass_from_new(x):
    return Shape(x).area


def rewound_iterator(x):
    items = Rewinding()
    return x * next(items), tuple(items), next(again := iter(items)), list(again)


def suppressed_return(x):
    if x.sum() > 0:
        with contextlib.suppress(KeyError):
            return {}["missing"]
    return x + 1


def suppressed_assignment(x):
    y = x
    if x.sum() > 0:
        y = x * 2
    with contextlib.suppress(KeyError):
        y = {}["missing"]
    return y


def endless_loop_in_with(x):
    with np.errstate(all="ignore"):
        while True:
            if abs(x).max() < 1:
                return x
            x = x / 2


def deques_of_two_limits(x):
    total = x.sum()
    recent = collections.deque([total], maxlen=1) if total > 0 else collections.deque([total + 1], maxlen=3)
    recent.append(total)
    return len(recent)


def pythons_own_errors(x):
    caught = 0
    for fail in (lambda: len(x[0]), lambda: len(3), [].pop, lambda: {}[1], lambda: int("x"), lambda: x.missing):
        try:
            fail()
        except Exception:
            caught += 1
    return caught


def cycling(items):
    while True:
        try:
            yield from items
        except KeyError:
            return


def unfinished_generator(x):
    return x * next(cycling([2, 3]))


def mixed_table(x):
    return [1, 2.5, True][len(x) % 3], [1, 2.5, True][int(x[0] > 0)]


def large_int_among_floats(x):
    least = sys.maxsize
    for value in x:
        if value > 3:
            least = min(least, float(value))
    return least


def copy_of_a_traced_dict(x):
    return list(dict(collections.Counter(int(value) % 2 for value in x)).items())


def parts_of_a_bool(x):
    flag = bool(x[0] > 0)
    return flag.real, flag.imag, flag.conjugate()


def iterable_by_index(x):
    return np.iterable(Indexed(x))


def search_to_the_end(x):
    return bisect.bisect_left([1, 2, 3, 4], len(x), 0, -1)


@pytest.mark.parametrize(
    "function",
    [
        declined_update,
        scalar_times_object,
        subclass_from_new,
        rewound_iterator,
        suppressed_return,
        suppressed_assignment,
        endless_loop_in_with,
        deques_of_two_limits,
        pythons_own_errors,
        unfinished_generator,
        mixed_table,
        large_int_among_floats,
        copy_of_a_traced_dict,
        parts_of_a_bool,
        iterable_by_index,
        search_to_the_end,
    ],
)
def test_it_is_traced_as_python_runs_it(function):
    assert_agrees(jit(function), function, CALLS)


def test_a_return_from_an_endless_loop_is_the_only_result():
    assert len(pirx.trace(endless_loop_in_with, pirx.Spec(["n"])).outputs) == 1


def missing_method(x):
    positive = collections.deque(value for value in x if value > 0)
    try:
        return positive.index(3.0)
    except Exception:
        return -1


def missing_parameter(x):
    try:
        return list(x).index(x[2], 1)
    except TypeError:
        return -1


def error_in_a_composite(x):
    try:
        return np.append(x, [None]).size
    except Exception:
        return -1


def two_factories(x):
    total = x.sum()
    counts = collections.defaultdict(int, a=total) if total > 0 else collections.defaultdict(list, a=total + 1)
    return counts["b"]


def equal_keys(x):
    table = {1: x} if x.sum() > 0 else {True: -x}
    return isinstance(next(iter(table)), bool)


def scalar_times_sequence(x):
    return x[0] * Row(2.0)


def next_of_a_list(x):
    try:
        return next([1, 2])
    except TypeError:
        return 0


def one_iterator_twice(x):
    total = x[0]
    for value in (item for item in itertools.chain(x, x)):
        for a, b in itertools.zip_longest(*[iter([1.0, 2.0, 3.0])] * 2, fillvalue=0.0):
            total = total + a * b * value
    return total


def logged(log):
    try:
        yield 1
        yield 2
    finally:
        log.append("closed")


def dropped_generator(x):
    log = []
    if x.sum() > 0:
        for _ in logged(log):
            break
    return len(log)


def transposed_linspace(x):
    grid = np.linspace(x, x + 1, 3, axis=1)
    grid.ravel()[0] = 7
    return grid


def order_in_lower_case(x):
    grid = np.zeros((len(x), 2), float, "f")
    grid.ravel()[0] = 7
    return grid


def read_only_array(x):
    same = np.broadcast_to(np.zeros(1), (4,))
    try:
        same[0] = x[0]
    except ValueError:
        return -1
    return 1


def dtype_of_no_items(x):
    return np.array([1 for value in x if value > 3]).dtype == np.float64


def large_int_in_a_table(x):
    return [2**53 + 1, 2.5][int(x[0] > 0)]


class Loaded(random.Random):
    def random(self):
        return 0.25


LOADED = Loaded(1)


def overridden_draw(x):
    return x + LOADED.expovariate(1.0)


@pytest.mark.parametrize(
    "function",
    [
        missing_method,
        missing_parameter,
        error_in_a_composite,
        two_factories,
        equal_keys,
        scalar_times_sequence,
        next_of_a_list,
        one_iterator_twice,
        dropped_generator,
        transposed_linspace,
        order_in_lower_case,
        read_only_array,
        dtype_of_no_items,
        large_int_in_a_table,
        overridden_draw,
    ],
)
def test_it_is_right_or_refused(function):
    jitted = jit(function)
    for arguments in CALLS:
        with contextlib.suppress(PirxError):
            assert_agrees(jitted, function, [arguments])


def test_arguments_keep_apart_whatever_their_names():
    def numbered(x0, *x):
        return x0 + len(x)

    def positional(a, /, **options):
        return a + len(options)

    assert_agrees(jit(numbered), numbered, [(X, X * 2)])
    assert pirx.trace(numbered, 1.0, 2.0)(1.0, 5.0) == 2
    assert jit(positional)(1.0, a=5.0) == 2


def test_an_argument_keeps_its_subclass():
    def is_mapped(x):
        return isinstance(x, np.memmap), type(x) is np.ndarray

    assert_agrees(jit(is_mapped), is_mapped, [(X,), (X.view(np.memmap),)])


@pytest.mark.parametrize("items", [[1e16, 1, 1e-16], [1e16, 1, -1e-16], [-1e16, -1, -1e-16], [0.1] * 10, [1, -1], []])
def test_fsum_rounds_once(items):
    assert jit(lambda x: math.fsum(x))(np.array(items, float)) == math.fsum(items)


@pytest.mark.parametrize("point", [(3e-200, 4e-200), (3e200, 4e200), (3, 4), (0, 0), (math.inf, math.nan)])
def test_dist_neither_overflows_nor_vanishes(point):
    distance = jit(lambda x: math.dist(x, (0, 0)))(np.array(point, float))
    assert math.isclose(distance, math.dist(point, (0, 0)), rel_tol=1e-15)


def test_redirected_output_is_refused():
    text = io.StringIO()

    def function(x):
        with contextlib.redirect_stdout(text):
            print("inside")
        return x

    with pytest.raises(TraceError, match="also changes `sys`"):
        jit(function)(X)


def test_a_hidden_draw_is_refused_and_undone():
    before = random.getstate()
    with pytest.raises(TraceError, match="freeze one draw"):
        jit(lambda x: x + statistics.NormalDist().samples(1)[0])(X)
    assert random.getstate() == before


def test_writing_a_file_is_not_folded(tmp_path):
    path = str(tmp_path / "numbers")
    with pytest.raises(TraceError, match="not known to be pure"):
        jit(lambda x: np.arange(3).tofile(path))(X)


def test_arrays_of_one_name_are_each_checked_for_overlap():
    def reader(table):
        return lambda: str(table[0])

    shared = np.zeros(2, int)
    first, second = reader(shared), reader(np.zeros(2, int))

    def function(x):
        x[0] = 5
        return first() + second()

    with pytest.raises(PirxError, match="shares memory"):
        jit(function)(shared[:])
