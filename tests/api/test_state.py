"""A jitted function leaves every object as plain Python would."""

import collections
import copy
import functools
import logging
import types
import warnings

import numpy as np
import pytest

import pirx
from pirx.errors import UnsupportedError
from tests.support.twins import difference

VECTORS = [
    np.array([1.0, 2.0, 3.0]),
    np.array([-1.0, 5.0, -3.0]),
    np.array([100.0, 2.0, 3.0]),
    np.array([0.5, 0.0, 4.0]),
]


class Tracker:
    def __init__(self):
        self.mean, self.spread, self.steps, self.best = np.zeros(3), np.eye(3), 0, None
        self.history, self.recent, self.seen, self.totals = [], collections.deque(maxlen=2), set(), {"sum": 0.0}

    def filters(self, x):
        gain = self.spread @ np.linalg.inv(self.spread + np.eye(3))
        self.mean = self.mean + gain @ (x - self.mean)
        self.spread -= gain @ self.spread
        self.steps += 1
        return self.mean

    def starts_as_none(self, x):
        if self.best is None or x.sum() > self.best:
            self.best = x.sum()

    def appears_on_some_paths(self, x):
        if x[0] > 50:
            self.late = x[0]

    def counts_in_a_loop(self, x):
        for value in x:
            self.totals["sum"] += value
            if value > 1:
                self.steps += 1
                self.history.append((value, len(self.history)))
        return len(self.history), self

    def adds_to_containers(self, x):
        self.recent.append(float(x[0]))
        self.seen.add(int(x[1]))
        self.history += [x[2], x[2] * 2]
        return self.history[-1]

    def updates_each_entry(self, x):
        view = self.totals.values()
        self.totals["count"] = self.totals.get("count", 0.0) + 1
        for name in self.totals:
            self.totals[name] = self.totals[name] / 2 + x[0]
        for name, total in self.totals.items():
            if x[1] > 1:
                self.totals[name] = total * 3
        return sum(view), list(self.totals)

    def keeps_its_argument(self, x):
        self.last, self.tail = x, x[1:]

    def keeps_one_of_two_arrays(self, x):
        self.last = x if x[0] > 0 else self.mean

    @functools.cached_property
    def doubled(self):
        return self.mean * 2

    def caches(self, x):
        self.mean = self.mean + x
        return self.doubled.sum()


METHODS = [name for name, member in vars(Tracker).items() if callable(member) and name != "__init__"]


@pytest.mark.parametrize(("name", "backend"), [*((name, "numpy") for name in METHODS), ("filters", "native")])
def test_objects_end_as_python_leaves_them(name, backend):
    plain, traced = Tracker(), Tracker()
    jitted = pirx.jit(getattr(Tracker, name), backend=backend)
    for vector in VECTORS * 2:
        x, y = vector.copy(), vector.copy()
        assert difference(jitted(traced, x), getattr(plain, name)(y)) == ""
        x *= 3  # what an object has kept of its argument changes too
        y *= 3
        assert difference(vars(traced), vars(plain)) == ""
    assert len(jitted._traces) <= 3


def test_in_place_changes_keep_their_objects():
    tracker = Tracker()
    spread, history, mean = tracker.spread, tracker.history, tracker.mean
    assert pirx.jit(tracker.filters, backend="numpy")(VECTORS[0]) is tracker.mean is not mean
    pirx.jit(tracker.counts_in_a_loop, backend="numpy")(VECTORS[0])
    assert tracker.spread is spread and tracker.history is history and len(history) == 2 and not mean.any()


COUNT = 0


def test_globals_closures_and_the_callers_containers():
    total = 0.0

    def add(value):
        nonlocal total
        total += value

    def function(x, seen, table):
        global COUNT
        for value in x:
            COUNT += 1
            add(value)
        seen.append(total)
        table["calls"] += 1

    jitted, seen, table, before = pirx.jit(function, backend="numpy"), [0.5], {"calls": 0}, COUNT
    for vector in VECTORS[:2]:
        jitted(vector, seen, table)
    assert (COUNT - before, total, seen, table) == (6, 7, [0.5, 6, 7], {"calls": 2})


def test_a_fault_leaves_the_objects_as_they_were():
    def step(tracker, x):
        tracker.steps += 1
        tracker.spread += 1
        return x[5]

    tracker = Tracker()
    before = copy.deepcopy(vars(tracker))
    with pytest.raises(IndexError):
        pirx.jit(step, backend="numpy")(tracker, VECTORS[0])
    assert difference(vars(tracker), before) == ""


def test_a_function_with_state_has_no_program_of_its_own():
    jitted = pirx.jit(Tracker().filters, backend="numpy")
    jitted(VECTORS[0])
    with pytest.raises(UnsupportedError, match="changes objects outside itself"):
        _ = jitted.program


def test_print_happens_on_each_call_and_in_order(capsys):
    def report(x):
        print("start", len(x))
        for at, value in enumerate(x):
            if value > 2:
                print(f"large: {value:.1f}", at, x[:2], sep="|")
            else:
                print("small %5.2f" % value, end="!\n")  # noqa: UP031
            x[0] += 1
        for turn in range(2):
            print(turn, [turn, x[0]])

    printed = []
    for function in (report, pirx.jit(report, backend="numpy")):
        for vector in VECTORS:
            function(vector.copy())
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]


def test_warnings_and_log_calls_happen_on_each_call_and_in_order(caplog):
    logger, x = logging.getLogger("model"), np.array([1.0, -2.0, 3.0, -4.0])

    def complain(value, level):
        if value < 0:
            warnings.warn(f"{value:.1f} is negative", RuntimeWarning, stacklevel=level)

    def function(x):
        for at, value in enumerate(x):
            logger.warning("%d of %s", at, x)
            x[at] *= 2
            complain(value, 1)
            complain(value, 2)
            complain(value, 3)
        logging.error(f"{x.sum()} in all")

    def story(function):
        caplog.clear()
        with warnings.catch_warnings(record=True, action="always") as found:
            function(x.copy()), function(-x[1:])
        logged = [(each.name, each.levelname, each.lineno, each.funcName, each.message) for each in caplog.records]
        return logged, [(str(each.message), each.category, each.filename, each.lineno) for each in found]

    assert story(pirx.jit(function, backend="numpy")) == story(function)
    jitted = pirx.jit(function)
    story(jitted)
    with warnings.catch_warnings(action="ignore"), pytest.raises(RuntimeWarning):
        warnings.simplefilter("error", RuntimeWarning)
        jitted(x)
    assert x.tolist() == [2, -4, 3, -4]


# Large arrays, which are updated in place


def swap_and_decay(x, y, rate):
    old = x.copy()
    x *= rate
    x += 1
    y[...] = np.maximum(old, 0) * np.float32(2)


def update_and_use(x, y, rate):
    x -= rate
    y *= 2
    return x.sum() + y[0, 0]


def update_after_a_small_one(x, y, rate):
    x += y[0, 0]
    y[0, 0] = rate


def rotate(x, y, rate):
    x[...], y[...] = np.cos(x) * rate, x.copy()


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("function", [swap_and_decay, update_and_use, update_after_a_small_one, rotate])
def test_updates_of_large_arrays_agree(function, backend):
    jitted, rng = pirx.jit(function, backend=backend), np.random.default_rng(0)
    for rows, step in ((200, 1), (200, 2), (3, 1)):
        ours, theirs = (whole := rng.normal(size=(2, rows, 100 * step))), whole.copy()
        for _ in range(2):
            got, want = jitted(*ours[..., ::step], 0.5), function(*theirs[..., ::step], 0.5)
            assert difference(got, want) == ""
            np.testing.assert_allclose(ours, theirs, rtol=1e-12)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_an_update_in_place_still_broadcasts_and_checks_sizes(backend):
    def step(x, v, force):
        v *= 0.9
        v += force
        x += v * force

    jitted, rng = pirx.jit(step, backend=backend), np.random.default_rng(0)
    for sizes in ((20_000,) * 3, (20_000, 20_000, 1), (20_000, 1, 1), (0, 0, 1), (5, 5, 5)):
        ours = [rng.normal(size=size) for size in sizes]
        theirs = copy.deepcopy(ours)
        jitted(*ours), step(*theirs)
        assert difference(ours, theirs) == ""
    assert "overwrite(" in jitted._traces[-1].action
    with pytest.raises(ValueError):
        jitted(ours[0][:4], *ours[1:])
    assert difference(ours, theirs) == ""


def test_an_optimizer_writes_large_weights_in_place_and_only_after_every_check():
    def step(optimizer, weights, table, index):
        optimizer.step({name: weight * weight + weight.max() for name, weight in weights.items()})
        return table[index]

    jitted, table = pirx.jit(step, backend="native"), np.arange(3.0)
    ours, theirs = ({name: np.linspace(-1, 1, 100_000) for name in "ab"} for _ in range(2))
    our_optimizer, their_optimizer = pirx.nn.AdamW(ours), pirx.nn.AdamW(theirs)
    for _ in range(3):
        jitted(our_optimizer, ours, table, 1), step(their_optimizer, theirs, table, 1)
        with pytest.raises(IndexError):
            jitted(our_optimizer, ours, table, 7)
    for got, want in ((ours, theirs), (our_optimizer.state_dict(), their_optimizer.state_dict())):
        for name in want:
            np.testing.assert_allclose(got[name], want[name], rtol=1e-9)
    assert "overwrite(" in jitted._traces[-1].action


def test_an_argument_that_an_object_also_holds_is_one_array():
    def step(holder, x):
        holder.values += 1
        x *= 2
        return holder.values.sum(), holder.values is x

    jitted, ours, theirs = pirx.jit(step, backend="numpy"), *(types.SimpleNamespace() for _ in range(2))
    for size, is_shared in ((3, True), (4, True), (4, False), (5, True)):
        calls = []
        for function, holder in ((jitted, ours), (step, theirs)):
            holder.values = np.arange(float(size))
            x = holder.values if is_shared else np.ones(size)
            calls.append((function(holder, x), x, holder.values))
        assert difference(*calls) == ""


def test_only_arrays_that_truly_overlap_are_refused():
    def add_all(x, y, z):
        x += y + z

    jitted, whole = pirx.jit(add_all, backend="numpy"), np.arange(12.0)
    jitted(whole[0:6:2], whole[1:7:2], whole[1:4:1] * 0)
    np.testing.assert_array_equal(whole[:6], [1, 1, 5, 3, 9, 5])
    jitted(whole[:3], whole[3:6], whole[4:7])
    with pytest.raises(pirx.PirxError, match="`x`, which shares memory with `z`"):
        jitted(whole[5:8], whole[:3], whole[3:6])
