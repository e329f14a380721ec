"""Lists, deques, dicts and sets that outlive a call of `jit`, and that it changes freely."""

import heapq
import types
from collections import Counter, defaultdict, deque

import numpy as np
import pytest

import pirx
from pirx.errors import TraceError
from tests.support.twins import difference


def moving_mean(held, x):
    held.append(x[0])
    if len(held) > 3:
        held.pop(0)
    return np.mean(held)


def bounded_mean(held, x):
    held.append(float(x[0]))
    return sum(held) / len(held)


def mean_frame(held, x):
    held.append(x * 2)
    return np.mean(held, axis=0)


def count_classes(held, x):
    label = int(x.argmax())
    held[label] = held.get(label, 0) + 1
    return held[label]


def count_signs(held, x):
    for value in x:
        held[int(value > 0), int(value > 1)] += 1
    return len(held)


def keep_largest(held, x):
    heapq.heappush(held, (float(x[0]), len(held)))
    return heapq.heappop(held) if len(held) > 3 else (0.0, 0)


def ring(held, x):
    held[int(x.argmax())] += 1
    return max(held)


def retire_oldest(held, x):
    for track in held:
        track.age += 1
    held.append(types.SimpleNamespace(place=x.copy(), age=0))
    if len(held) > 2:
        del held[0]
    return sum(track.place.sum() for track in held)


def is_new(held, x):
    label = int(x.argmax())
    was_there = label in held
    held.add(label)
    return not was_there


def log_by_name(held, x):
    held["loss"].append(x.sum())
    held.pop("stale", None)


CASES = [
    (moving_mean, list),
    (bounded_mean, lambda: deque(maxlen=3)),
    (mean_frame, lambda: deque(maxlen=3)),
    (count_classes, dict),
    (count_signs, Counter),
    (keep_largest, list),
    (ring, lambda: [0.0] * 4),
    (retire_oldest, list),
    (is_new, set),
    (log_by_name, lambda: defaultdict(list, stale=[1])),
]


@pytest.mark.parametrize("route", ["argument", "attribute"])
@pytest.mark.parametrize(("function", "make"), CASES, ids=[function.__name__ for function, _ in CASES])
def test_a_container_ends_as_python_leaves_it(function, make, route):
    def method(owner, x):
        return function(owner.held, x)

    backend = "native" if route == "attribute" and function in (moving_mean, count_signs) else "numpy"
    jitted = pirx.jit(function if route == "argument" else method, backend=backend)
    ours, theirs, rng = make(), make(), np.random.default_rng(0)
    for x in rng.normal(size=(12, 4)):
        got = jitted(ours if route == "argument" else types.SimpleNamespace(held=ours), x)
        assert difference((got, ours), (function(theirs, x), theirs)) == ""
    assert len(jitted.explain().variants) <= 5


def test_items_and_the_container_keep_their_identity():
    def rotate(held):
        held.insert(0, held.pop())
        return held

    first, second = np.zeros(2), object()
    held = [first, second]
    assert pirx.jit(rotate, backend="numpy")(held) is held and held[0] is second and held[1] is first


def test_the_end_of_a_long_history_is_read_without_a_copy():
    history = [float(at) for at in range(100_000)]

    @pirx.jit(backend="numpy")
    def smooth(value):
        history.append(value)
        return sum(history[-3:]) + history[-2]

    assert [smooth(1.0), smooth(2.0)] == [99_998 + 2 * 99_999 + 1, 99_999 + 4]
    assert len(smooth.explain().variants) == 1


def test_a_fault_leaves_the_container_alone():
    held = [1.0, 2.0]
    with pytest.raises(IndexError):
        pirx.jit(lambda x: (held.pop(), x[len(held) + 5]), backend="numpy")(np.ones(3))
    assert held == [1.0, 2.0]


def test_a_container_that_is_also_seen_through_a_view_is_refused():
    table = {1: 2.0, 3: 4.0}
    keys = table.keys()
    with pytest.raises(TraceError, match="outlives it"):
        pirx.jit(lambda key: (len(keys), table.pop(key), len(keys)), backend="numpy")(1)


@pytest.mark.parametrize(
    ("held", "cause"), [([0] * 4, "several classes"), ([0.0] * 5000, "4,096")], ids=["ints and floats", "long"]
)
def test_what_a_copy_cannot_do_is_refused(held, cause):
    def store(at, value):
        held[at] = value

    with pytest.raises(TraceError, match=cause):
        pirx.jit(store, backend="numpy")(np.int64(1), 0.5)


def test_a_choice_of_array_may_be_another_argument():
    with pytest.raises(TraceError, match="one object"):
        pirx.jit(lambda x, y: (x if x[0] > 0 else -x) is y, backend="numpy")(*[np.ones(2)] * 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: Counter((x > 0).astype(int).tolist()),
        lambda x: {at for at in range(len(x)) if x[at] > 0},
        lambda x: {label: x[(x > 0) == label] for label in np.unique(x > 0)},
        lambda x: deque((value for value in x if value > 0), maxlen=2),
        lambda x: defaultdict(float, ((int(value), value) for value in x)),
    ],
)
def test_a_container_with_traced_content_is_returned(function):
    jitted = pirx.jit(function, backend="numpy")
    for x in (np.random.default_rng(size).normal(size=size) for size in (7, 3, 0)):
        got, want = jitted(x), function(x)
        assert difference(got, want) == ""
        assert all(getattr(got, name, 0) == getattr(want, name, 0) for name in ("maxlen", "default_factory"))


@pytest.mark.parametrize("make", [list, deque])
def test_numbers_that_are_only_read_become_inputs_once_they_change(make):
    held = make([1.0])
    jitted = pirx.jit(lambda x: x * sum(held) + np.mean(held), backend="numpy")
    for turn in range(30):
        held[0] = turn / 2
        held.extend([turn / 3] * (turn > 9))
        assert np.allclose(jitted(np.ones(2)), sum(held) + np.mean(held))
    assert len(jitted.explain().variants) <= 3 and jitted.program is not None


def test_a_class_counts_its_objects():
    class Track:
        count = 0

        def __init__(self):
            Track.count += 1
            self.number = self.count

    class Late(Track):
        pass

    def start(old, x):
        if x[0] > 0:
            Late()
        return Track().number, old.count, Late.count

    jitted, old = pirx.jit(start, backend="numpy"), Track()
    assert [jitted(old, np.array([sign])) for sign in (1, -1, 1)] == [(3, 3, 3), (4, 4, 4), (6, 6, 6)]
    old.count = -1
    assert jitted(old, np.zeros(1, int)) == (7, -1, 7) and Track.count == 7


def test_an_empty_list_has_what_was_just_appended_when_it_is_written_at_a_traced_place():
    def push(held, x):
        held.append(0.0)
        try:
            held[int(x.argmax())] = float(x.max())
        except IndexError:
            return -1
        return len(held)

    ours, pythons = (types.SimpleNamespace(items=[]) for _ in range(2))
    jitted = pirx.jit(lambda owner, x: push(owner.items, x), backend="numpy")
    for x in np.array([[2.0, 1.0, 0.0], [0.0, 1.0, 3.0], [0.0, 4.0, 1.0]]):
        assert (jitted(ours, x), ours.items) == (push(pythons.items, x), pythons.items)


def test_a_counter_lets_a_missing_key_be_deleted():
    def without_b(x):
        counts = Counter(a=1)
        try:
            del counts["b"], counts["a"]
        except KeyError:
            return -x
        return x + len(counts)

    assert pirx.jit(without_b, backend="numpy")(2.0) == 2.0


def test_an_empty_set_raises_a_key_error_for_a_traced_key():
    def without(held, x):
        held.discard(0)
        held.remove(int(x[0]))

    held = set()
    with pytest.raises(KeyError):
        pirx.jit(lambda x: without(held, x), backend="numpy")(np.ones(2))
