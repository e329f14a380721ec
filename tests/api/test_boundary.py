"""What `jit` does at the edge of what it captures: the fallback, the guards, and the cache of traces."""

import contextlib
import dataclasses
import enum
import functools
import logging
import math
import os
import queue
import sys
import threading
import warnings

import numpy as np
import pytest
import scipy.signal
import scipy.stats

import pirx
from pirx.errors import PirxWarning, TraceError
from pirx.tracing.dispatch import MAX_TRACES
from tests.support import callables, environments
from tests.support.twins import difference

X = np.array([1.0, 2.0, 3.0, 4.0])


def jit(function, **options):
    return pirx.jit(function, backend="numpy", **options)


def assert_agrees(function, *calls):
    jitted = jit(function)
    for arguments in calls or [(X,), (-X[:3],), (X * 100,)]:
        assert difference(jitted(*arguments), function(*arguments)) == ""
    return jitted


@contextlib.contextmanager
def heard():
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("always")
        yield found


@pytest.mark.parametrize(("generator", "count"), [(environments, 120), (callables, 150)])
def test_generated_cases_are_never_wrong(generator, count):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        verdicts = [generator.judge(seed) for seed in range(count)]
    assert [details for verdict, details in verdicts if verdict == "wrong"] == []
    assert sum(verdict == "right" for verdict, _ in verdicts) > count / 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(200, 220))
def test_generated_environments_with_the_default_back_end(seed):
    assert environments.judge(seed, "auto")[0] == "right"


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_each_change_to_a_namespace_is_seen(backend, monkeypatch):
    class Base:
        def scaled(self, x):
            return x * 2

    class Other:
        def scaled(self, x):
            return x * 7

    class Child(Base):
        pass

    def function(thing, x):
        return abs(thing.scaled(x)) + np.sin(x)

    jitted, thing = pirx.jit(function, backend=backend), Child()
    for change in (
        lambda: None,
        lambda: monkeypatch.setattr(Base.scaled, "__code__", (lambda self, x: x * 3).__code__),
        lambda: setattr(Child, "__bases__", (Other,)),
        lambda: monkeypatch.setattr(Child, "scaled", lambda self, x: x * 5, raising=False),
        lambda: monkeypatch.setattr(np, "sin", np.cos),
        lambda: monkeypatch.setitem(globals(), "abs", np.negative),
        monkeypatch.undo,
    ):
        change()
        for _ in range(2):
            np.testing.assert_allclose(jitted(thing, X), function(thing, X))


# Calls


@functools.singledispatch
def doubled(value):
    return value


doubled.register(np.ndarray, lambda value: value * 2)


@dataclasses.dataclass(slots=True)
class Box:
    value: object
    scale: dataclasses.InitVar[float] = 2.0

    def __post_init__(self, scale):
        if isinstance(self.value, np.ndarray):
            self.value = self.value * scale


class Interned:
    def __new__(cls, value):
        made = super().__new__(cls)
        made.value = value + 1 if isinstance(value, np.ndarray) else value
        return made

    def __str__(self):
        return "interned"


class Base:
    def __add__(self, other):
        return 1

    def __radd__(self, other):
        return 2


class Derived(Base):
    def __radd__(self, other):
        return 3


@contextlib.contextmanager
def zeroed(array):
    array[0] = 0
    yield array
    array[1] = -1


def manager_in_a_branch(x):
    w = np.ones(4)
    if x.sum() > 100:
        with zeroed(w) as inner:
            inner[2] = inner[0] + 7
    return w


def patterns(x):
    match Box([v for v in x if v > 2]), {"k": x[0], "n": 1}:
        case Box(value=[first, _]), {"k": k, **rest}:
            return first + k + len(rest)
        case Box([_, *others]), _:
            return np.float64(len(others))
    return x[0]


def class_body(x):
    class Local:
        base = x * 2 if isinstance(x, np.ndarray) else x
        twice = base + 1 if x[0] > 0 else base

        def total(self, extra=x[0]):
            return self.twice + extra

    return Local().total()


def counts_reads_of_a_property(x):
    class Lazy:
        hits = 0

        @property
        def value(self):
            self.hits += 1

    lazy = Lazy()
    lazy.hits = 0
    for _ in x:
        hasattr(lazy, "value")
    return lazy.hits


def imports_a_name(x):
    from math import tau

    return x * tau


UNSOURCED = eval("lambda v: v * 2 if isinstance(v, np.ndarray) else v")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: doubled(x),
        lambda x: Box(x, 3.0).value,
        lambda x: Interned(x).value * len(f"{Interned(x)}"),
        lambda x: x * (Base() + Derived()),
        lambda x: (lambda t: (u := t * 2) + u)(x),
        lambda x: UNSOURCED(x),
        lambda x: x * scipy.signal.firwin(3, 0.5).sum(),
        manager_in_a_branch,
        patterns,
        class_body,
        counts_reads_of_a_property,
        imports_a_name,
    ],
)
def test_implicit_calls_are_followed(function):
    assert_agrees(function)


class Degrees(np.ndarray):
    def __add__(self, other):
        return np.add(self, other) % 360


OUTBOX, RNG, HALTON = queue.Queue(), np.random.default_rng(0), scipy.stats.qmc.Halton(4, seed=0)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if "1.0" in str(Box(x[0])) else -x, "text holds a traced value"),
        (lambda x: OUTBOX.put(x.sum()), "is not known to be pure"),
        (lambda x: x + scipy.stats.norm.rvs(random_state=RNG), "other numbers on each call"),
        (lambda x: x + HALTON.random(1)[0], "is not known to be pure"),
        (lambda x: x + len(os.listdir()), "is not known to be pure"),
        (lambda x: x + np.ones(4).view(Degrees), "a Degrees may compute otherwise"),
        (eval("lambda v: v * 2 if type(v) is np.ndarray else v"), "IS_OP"),
        (lambda x: np.cumprod(x.astype(int), out=np.zeros(len(x))), "the dtype of `out=`"),
    ],
)
def test_what_is_not_known_is_refused_and_has_no_effect(function, words):
    state = RNG.bit_generator.state
    with pytest.raises(TraceError, match=words):
        jit(function)(X)
    assert (OUTBOX.qsize(), RNG.bit_generator.state, HALTON.num_generated) == (0, state, 0)


def test_a_snapshot_runs_an_unknown_call_once(tmp_path):
    np.save(tmp_path / "offset.npy", X)
    program = pirx.trace(lambda x: x + np.load(tmp_path / "offset.npy") * scipy.stats.norm.cdf(0), X)
    assert pirx.Session(program, "numpy").run(X).tolist() == (X * 1.5).tolist()


# Numbers


def below_best(pixels):
    best = 0
    for value in pixels:
        if value > 200:
            best = value
    return best - 1, best + 1


def negated(x):
    level = 0
    if x[0] > 0:
        level = 0.0
    return math.copysign(1, -level), math.copysign(1, level * -2)


def count_turns(start, stop, step):
    turns = 0
    for _ in range(start, stop, step):
        turns += 1
        if turns > 20:
            break
    return turns


def test_a_number_that_never_met_the_array_is_right_or_faults():
    jitted = assert_agrees(below_best, (np.uint8([250]),), (np.uint8([255]),))
    with pytest.raises(TypeError, match="still Python's own"):
        jitted(np.uint8([3]))
    assert_agrees(lambda x: max(0, x[0]) + 1, (np.uint8([0]),), (np.uint8([7]),))
    assert_agrees(negated)
    with pytest.raises(ZeroDivisionError):
        jit(lambda x: sum(x) / len(x))(X[:0])


def test_ranges_near_the_ends_of_64_bits():
    top, bottom = sys.maxsize, -sys.maxsize - 1
    ends = [bottom, bottom + 5, -3, 0, 4, top - 5, top]
    steps = [1, -1, 3, 2**60, -(2**61), top, bottom]
    assert_agrees(count_turns, *[(start, stop, step) for start in ends for stop in ends for step in steps])
    assert_agrees(lambda start: count_turns(start, top, 1), (-3,), (top - 2,), (top,))
    with pytest.raises(OverflowError):
        jit(lambda start: len(range(start, top)))(-3)


def grows_while_it_is_read(ids):
    table = {0: 0, 1: 1}
    for key in table:
        if ids[key] > 0:
            table[key + 5] = 1
    return len(table)


def test_a_dict_that_is_resized_while_it_is_iterated_faults():
    jitted = assert_agrees(grows_while_it_is_read, (np.array([0, 0]),))
    for ids in ([1, 0], [0, 1]):
        with pytest.raises(RuntimeError, match="changed size"):
            jitted(np.array(ids))


def test_results_have_pythons_types_and_identities():
    class Mode(enum.IntEnum):
        ON = 1

    weights = np.ones(2)

    def function(x):
        shared = x * 2
        return len(x), float(x[0]), [v.item() for v in x], Mode.ON, np.array(x[0]), x, weights, shared, shared

    *_, same, outer, first, second = assert_agrees(function)(X)
    assert same is X and outer is weights and first is second


# The fallback


def test_what_is_not_captured_runs_as_python_after_one_warning():
    log = []

    def function(x):
        log.append(len(log))
        return eval("x * 2")

    jitted = pirx.jit(function)
    with heard() as found:
        assert [jitted(X).tolist() for _ in range(3)] == [[2, 4, 6, 8]] * 3
    assert log == [0, 1, 2] and [(each.category, each.filename) for each in found] == [(PirxWarning, __file__)]
    assert f"test_boundary.py:{function.__code__.co_firstlineno + 2}" in str(found[0].message)


def test_a_limit_of_the_program_is_met_by_running_python():
    def power(out, base, exponent):
        out[0] += 1
        return base**exponent

    jitted, out = pirx.jit(power), np.zeros(1)
    with heard() as found:
        assert [jitted(out, *pair) for pair in ((3, 4), (3, 50), (2**70, 1), (2, 3))] == [81, 3**50, 2**70, 8]
    assert out[0] == 4 and {each.category for each in found} == {PirxWarning}


def test_a_fault_is_pythons_own_error_with_pythons_effects():
    class TooLargeError(Exception):
        pass

    @pirx.jit
    def checked(x, at):
        x[0] = 9
        if x[at] > 3:
            raise TooLargeError

    x = X.copy()
    with heard() as found:
        with pytest.raises(TooLargeError):
            checked(x, 3)
        with pytest.raises(IndexError) as caught:
            checked(x, 7)
    assert x[0] == 9 and not found and isinstance(caught.value, pirx.PirxError)


def test_a_written_argument_that_is_also_a_global():
    field = X.copy()

    def step(a):
        a += 1
        return a * field

    assert jit(step)(field).tolist() == ((X + 1) ** 2).tolist()
    with pytest.warns(PirxWarning, match="shares memory"):
        assert pirx.jit(step)(field[:]).tolist() == ((X + 2) ** 2).tolist()


def test_a_logger_that_is_off_costs_nothing_until_it_is_turned_on(caplog):
    logger = logging.getLogger("model")
    jitted = pirx.jit(lambda x: logger.info("called") or x + 1)
    with heard() as found:
        jitted(X)
        assert jitted.program is not None and not found
        with caplog.at_level(logging.INFO, "model"):
            jitted(X), jitted(X)
    assert caplog.messages == ["called"] * 2


# Reads and the cache of traces


class Body:
    def __init__(self, mass, size):
        self.mass, self.steps, self.speed = mass, size, np.ones(size)

    @pirx.jit(backend="numpy")
    def energy(self, x):
        return self.mass * self.speed.sum() * self.steps + x


def test_one_trace_serves_every_object_and_each_has_its_own_program(monkeypatch, tmp_path):
    sessions = []
    monkeypatch.setattr(pirx.api.tracing, "Session", lambda *args: sessions.append(1) or pirx.Session(*args))
    bodies = [Body(1.5 * size, size) for size in range(1, 30)]
    assert [body.energy(X)[0] for body in bodies] == [1.5 * size**3 + 1 for size in range(1, 30)]
    assert len(sessions) == 2  # the int and the size were constants until they changed
    pirx.serialize_program(bodies[2].energy.program, tmp_path / "m.json")
    program = pirx.load_program(tmp_path / "m.json")
    assert {name: array.tolist() for name, array in program.parameters.items()} == {"speed": [1, 1, 1]}
    assert pirx.Session(program, "numpy").run(X).tolist() == bodies[2].energy(X).tolist()


def test_a_guard_costs_what_was_read():
    class Counting(dict):
        reads = 0

        def __iter__(self):
            Counting.reads += 1
            return super().__iter__()

    settings = Counting({f"key{number}": float(number) for number in range(50_000)})
    jitted = assert_agrees(lambda x: x + settings["key7"])
    first = jitted.program
    settings["key8"] = settings["new"] = "other"
    jitted(X)
    assert jitted.program is first and Counting.reads == 0 and len(jitted.latest()[0].guards) < 12


def test_threads_share_the_first_trace(monkeypatch):
    sessions, gate, results = [], threading.Barrier(8), []
    monkeypatch.setattr(pirx.api.tracing, "Session", lambda *args: sessions.append(1) or pirx.Session(*args))
    jitted = jit(lambda x: np.tanh(x) if x[0] > 0 else x)
    threads = [threading.Thread(target=lambda: (gate.wait(), results.append(jitted(X)[0]))) for _ in range(8)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert len(sessions) == 1 and results == [np.tanh(1.0)] * 8


def test_traces_are_bounded_share_weights_and_say_why_they_are_many():
    weight = np.ones((4, 4))
    jitted = jit(lambda x, request: x @ weight)
    with heard() as found:
        for number in range(MAX_TRACES + 10):
            assert jitted(X, f"request {number}")[0] == 10
    assert len(jitted._traces) == MAX_TRACES and not any(trace.program.parameters for trace in jitted._traces)
    assert len(found) == 1 and "each time that `request` changes" in str(found[0].message)


def test_an_option_is_an_input_until_its_value_is_needed():
    assert_agrees(
        lambda m, axis=0, keep=False: m.sum(axis, keepdims=keep),
        *[(np.eye(2, 3), *rest) for rest in ((), (1,), (1, True))],
    )


def test_two_layers_keep_their_arrays_apart():
    student, teacher = pirx.nn.Linear(4, 1), pirx.nn.Linear(4, 1)
    program = pirx.trace(lambda x: student(x) - teacher(x), pirx.Spec([1, 4]))
    assert sorted(program.parameters) == ["student.bias", "student.weight", "teacher.bias", "teacher.weight"]


def test_a_call_that_python_rejects_does_not_leave_the_function_in_python():
    size = 0

    @pirx.jit
    def spread(x):
        if not size:
            raise ValueError("no size")
        return x / size

    with pytest.raises(ValueError, match="no size"):
        spread(X)
    size = 2
    assert spread(X)[0] == 0.5 and spread.program is not None


def test_an_object_with_a_hook_is_iterated_by_its_own_index():
    class Pair:
        gain = 1.5

        def __getattr__(self, name):
            return len(name)

        def __getitem__(self, at):
            return [self.gain, 1][at]

    pair = Pair()
    scaled = jit(lambda x: x * sum(pair))
    assert scaled(1.0) == 2.5
    pair.gain = 3.0
    assert scaled(1.0) == 4


def test_an_array_fills_a_percent_template(capsys):
    def checked(x):
        print("got %r" % x)  # noqa: UP031
        if x.min() < 0:
            raise ValueError("%s has a negative element" % x)  # noqa: UP031
        return np.cross(np.outer(x[:3], x), np.eye(4, 3), axisa=0, axisc=0)

    jitted = jit(checked)
    assert difference(jitted(X), checked(X)) == "" and capsys.readouterr().out == f"got {X!r}\n" * 2
    with pytest.raises(ValueError, match="has a negative element"):
        jitted(-X)


def test_a_read_that_was_refused_in_a_loop_is_guarded_when_the_loop_is_traced_again():
    def step(x, layers):
        layers[0]["w"] = np.ones(len(x) + 1)
        total = x * 0.0
        for _ in x:
            total = total + sum(layer["w"][0] for layer in layers)  # the sum starts as an int, so it is traced twice
        layers.append({"w": np.full(2, 2.0)})
        return total

    ours, pythons = ([{"w": np.full(2, 5.0)}] for _ in range(2))
    jitted = jit(lambda x: step(x, ours))
    for turn in range(4):
        assert difference(jitted(X), step(X, pythons)) == ""
        for layers in (ours, pythons):
            layers[0]["w"][0], layers[-1]["w"][0] = 3.0, turn


def test_a_long_search_for_a_plan_is_given_up_only_where_python_can_take_over(monkeypatch):
    capture = sys.modules["pirx.tracing.capture"]
    monkeypatch.setattr(capture, "_MANY_REFUSALS", 1)
    monkeypatch.setattr(capture, "_LONG_SECONDS", -1.0)

    def named_by_size(x):
        return x * {"2": 2, "4": 3}[str(len(x))]  # it takes a second plan, with fixed sizes

    assert_agrees(named_by_size, (X,))
    with pytest.warns(PirxWarning, match="runs as plain Python"):
        assert difference(pirx.jit(named_by_size)(X), X * 3) == ""
