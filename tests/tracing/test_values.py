"""Numbers, lists, containers and sizes."""

import bisect
import collections
import copy
import dataclasses
import enum
import functools
import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
import scipy.special

import pirx
from tests.support.traces import Cases, assert_traces, matrices, vectors, with_each

case = Cases()
V, SOME, INTS = vectors(), vectors(shortest=1), vectors("int64")
VK = with_each(V, 0, 2, 5)


@case(matrices(rows=(4, 1, 2)))
def number_becomes_array(rows):
    total, scaled = 0, 0.0
    for row in rows:
        total += row
        scaled = scaled * 0.5 + row
    return total, scaled / len(rows), sum(row for row in rows)


@case(V)
def int_becomes_float(x):
    weight = 1
    for _ in x:
        weight = weight / 2
    return x * weight, weight


@case(SOME)
def infinity_meets_float32(x):
    best = math.inf
    for v in x:
        best = min(best, v)
    return best


@case(SOME)
def python_conversions(x):
    v, n = x[0], len(x)
    return (
        int(v),
        float(v),
        bool(v),
        round(v),
        round(float(v) / 3, 2),
        divmod(n, 3),
        abs(-n),
        v.item(),
        pow(n, 2),
        n / 2,
    )


@case([(np.float64(v),) for v in (2.675, 0.285, 1.005, 0.125, -0.375, 2.5e-2, 1e20, 8.345)])
def round_decides_ties_exactly(v):
    return round(float(v), 2) * 1e6


@case(SOME)
def math_module(x):
    v, n = float(abs(x[0])), len(x)
    return (
        *(math.sqrt(v), math.log(v, 2), math.exp(v), math.floor(v), math.ceil(-v), math.hypot(v, n), math.atan2(v, n)),
        *(math.isfinite(v), math.gcd(n, 6), math.lcm(n, 6), math.factorial(n), math.isqrt(n), math.isclose(v, 4)),
    )


@case(V)
def types_of_traced_values(x):
    checks = isinstance(x, np.ndarray), isinstance(len(x), int), isinstance(x.sum(), np.floating), type(x) is np.ndarray
    return x * (1 if all(checks) and hasattr(x, "shape") and not hasattr(x, "columns") and np.isscalar(x.sum()) else 0)


@case(VK)
def sizes_feed_shapes(x, k):
    n = x.shape[0]
    return (
        np.zeros((n, k)),
        np.arange(k, n),
        np.tile(x, k),
        np.repeat(x, k),
        np.pad(x, (k, n)),
        x[-k:],
        np.array([n, k]),
    )


@case(VK)
def index_tricks(x, k):
    return np.r_[0, x, 1.5], np.r_[True, x[1:] != x[:-1]], np.r_[1:k, [7]], np.mgrid[:k, 1 : len(x) + 1]


@case(SOME)
def lists_of_lists(x):
    table = []
    for v in x:
        row = []
        for w in x:
            row.append(v * w)
        table.append(row)
    return np.array(table), np.array([[i - j for j in range(3 + len(x))] for i in range(len(x))]), table[-1][0]


@case([(a, b) for (a,), (b,) in zip(INTS, INTS[::-1])])
def edit_distance_in_lists(a, b):
    previous = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        current = [i]
        for j, right in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (left != right)))
        previous = current
    return previous[-1]


@case(V)
def list_methods(x):
    items = list(x)
    items.sort(key=abs)
    if len(items) > 2:
        del items[0]
        items.remove(items[1])
    return np.array(items, x.dtype)


@case(matrices())
def loops_over_all_indices(m):
    out = np.zeros_like(m)
    for i, j in np.ndindex(m.shape):
        out[i, j] += i
    for (i, j), v in np.ndenumerate(m):
        out[i, j] += v * j
    pairs = sum(i * j for i, j in itertools.product(range(len(m)), repeat=2))
    return out, pairs, sum(abs(a - b) for a, b in itertools.pairwise(m[:, 0]))


@case(VK)
def negative_powers_of_an_int(x, k):
    for i in range(k):
        x = x + 2**-i * (-1) ** i
    return x


@case(matrices(rows=(4, 1, 2)))
def scipy_and_grids(m):
    rows, columns = np.ogrid[: len(m), :3]
    table = np.fromfunction(lambda i, j: i * 2 + j, m.shape)
    return scipy.special.softmax(m, axis=0), scipy.special.erf(m), rows * columns, np.c_[m, m[:, 0]], table


@case(vectors("int64", shortest=1) + vectors("int64")[:2])
def infinity_among_integers(x):
    best, at, low = math.inf, -1, -np.inf
    for i, v in enumerate(x):
        if v < best:
            best, at = v, i
        low = max(low + 1, v)
    return at, np.int64(0) if best == math.inf else best, np.int64(0) if math.isinf(low) else low


@case([(np.array(items, "uint8"),) for items in ([255, 255, 0, 3], [], [7])])
def sentinel_that_the_dtype_cannot_hold(x):
    previous, runs = -1, 0
    for v in x:
        runs += v != previous
        previous = v
    return runs


class Phase(enum.Enum):
    REST, RISE, FALL = range(3)


@case(V)
def labels_as_states(x):
    phase, mode, changes = Phase.REST, None, 0
    for v in x:
        if v > 2:
            changes += phase is not Phase.RISE
            phase, mode = Phase.RISE, "up"
        elif v < 0 and phase in (Phase.RISE, Phase.REST):
            phase, mode = Phase.FALL, "down"
        elif mode == "down":
            phase = Phase.REST
    return changes, phase == Phase.REST, phase == Phase.FALL, mode is None, mode != "up"


@case(V)
def empty_lists_as_positions_and_converted(x):
    keep = [i for i in range(len(x)) if x[i] > 2]
    rows = [[v, -v] for v in x]
    y = x.copy()
    y[keep] = 0
    return (
        x[keep],
        y,
        np.delete(x, keep),
        np.int64(keep),
        np.array(keep).astype("int32"),
        np.array(rows, "float32").reshape(-1, 2),
    )


@case(matrices(rows=(4, 1, 2)))
def online_softmax(blocks):
    top, total = -np.inf, 0.0
    for block in blocks:
        higher = np.maximum(top, block)
        total, top = total * np.exp(top - higher) + np.exp(block - higher), higher
    return top + np.log(total)


@case(matrices())
def beam_search_in_lists(scores):
    beams = [([0], 0.0)]
    for row in scores:
        candidates = [(tokens + [k], total + row[k] + k / 64) for tokens, total in beams for k in range(3)]
        beams = sorted(candidates, key=lambda beam: -beam[1])[:2]
    return np.array(beams[0][0]), beams[0][1]


@case(SOME)
def heaps_and_bisection(x):
    heap, tails, (first, *middle) = [], [], x
    for i, v in enumerate(x):
        heapq.heappush(heap, (v, i))
        at = bisect.bisect_left(tails, v)
        tails[at : at + 1] = [v]
    del middle[:1]
    smallest = heapq.heappop(heap)
    sums = [a + b for a, b in itertools.combinations(itertools.accumulate(x), 2)]
    return (
        smallest,
        np.array([i for _, i in heap], "int64"),
        np.array(tails),
        first,
        len(middle),
        np.array(sums, x.dtype),
    )


class Gain(enum.IntEnum):
    DOUBLE = 2


@dataclasses.dataclass
class Scratch:
    cells: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))


@case(V)
def odds_and_ends(x):
    total, table, n = 0.0, np.array([np.nan, 1]), len(x)
    for v in x:
        scratch, pair = Scratch(), np.r_[1.0, 2.0]
        scratch.cells += v
        pair += scratch.cells
        total += pair.sum()
    if n:
        np.nan_to_num(table, copy=False)
    integers = n.bit_length(), pow(3, n, 5), math.comb(n + 2, 2), (n / 2).is_integer()
    return total, table, x * Gain.DOUBLE, np.iterable(x), integers, math.dist(x, x + 1)


@case(V)
def stack_of_open_brackets(x):
    stack, longest = [], 0
    for i, v in enumerate(x):
        while stack and x[stack[-1]] < v:
            stack.pop()
        stack.append(i)
        longest = max(longest, len(stack))
    return np.array(stack, dtype=np.int64), longest


@case(SOME)
def list_of_different_sizes(x):
    parts = []
    for i in range(len(x)):
        parts.append(x[: i + 1])
    return np.concatenate(parts), np.hstack(parts[1:] + [x]), parts[-1], parts


@case(SOME)
def list_of_tuples(x):
    runs = []
    for i, v in enumerate(x):
        if not runs or v > runs[-1][1]:
            runs.append((i, v))
    return np.array(runs), sum(i * v for i, v in runs)


@case(with_each(INTS, 0, 3))
def table_as_list(x, k):
    table = [0] * (k + 2)
    table[1] = 1
    for i in range(2, len(table)):
        table[i] = table[i - 1] + table[i - 2]
    return table[-1], (10, 20, 30)[len(x) % 3], [x, -x][k % 2]


@case(with_each(V, 1, 6))
def queue_grows_while_it_is_read(x, k):
    queue = [1]
    for node in queue:
        if node < k:
            queue.extend([2 * node, 2 * node + 1])
    head = queue.pop(0)
    queue.insert(1, 9)
    queue.reverse()
    return np.array(queue), head, queue.count(9), queue.index(9), 2 in queue


@case(SOME)
def python_float_in_a_list_of_float32(x):
    losses = [0.5]
    for v in x:
        losses.append(v)
    return np.array(losses), np.mean(losses)


def push(items, v):
    if v > 0:
        items.append(v)


@case(V)
def list_seen_through_aliases(x):
    record = {"kept": []}
    kept = record["kept"]
    for v in x:
        push(record["kept"], v)
    return len(kept), np.array(kept, dtype=x.dtype)


@case(VK)
def fixed_list_of_caches(x, k):
    caches = [x[:0] for _ in range(2)]
    for _ in range(k):
        for layer in range(2):
            caches[layer] = np.concatenate([caches[layer], x + layer])
    return caches


class Point(NamedTuple):
    position: np.ndarray
    steps: int


@dataclasses.dataclass
class State:
    total: np.ndarray
    count: int = 0


class Slotted:
    __slots__ = ("value",)

    def __init__(self):
        self.value = 0


@case(VK)
def records_are_carried(x, k):
    point, state, table, slotted = Point(x, 0), State(x * 0), {"a": x, "b": (0, x)}, Slotted()
    for _ in range(k):
        point = point._replace(position=point.position + 1, steps=point.steps + 1)
        state.total += x
        state = dataclasses.replace(state, count=state.count + 2)
        table = {"a": table["b"][1], "b": (table["b"][0] + 1, -table["a"])}
        slotted.value += 3
    return point, state, table, slotted.value


@case(V)
def dicts_and_deques(x):
    counts, window = collections.defaultdict(int, up=0, down=0), collections.deque([x.sum(), x.sum()], maxlen=2)
    for v in x:
        if v > 0:
            counts["up"] += 1
        else:
            counts.update(down=counts["down"] + 1)
        window.append(v)
    return dict(counts), window[0]


@case(SOME)
def copies_are_apart(x):
    state = {"buffer": np.zeros(2)}
    state["buffer"][0] = x[0]
    saved, shallow = copy.deepcopy(state), copy.copy(state["buffer"])
    state["buffer"] += 1
    return state, saved, shallow


@case(matrices(rows=(4, 1, 2)))
def to_list_and_back(rows):
    return np.array(rows[:, 0].tolist()), np.vstack([row * 2 for row in rows]), np.stack(list(rows), axis=1)


@dataclasses.dataclass
class Summary:
    values: np.ndarray

    def __post_init__(self):
        self.total = self.values.sum() if self.values[0] > 0 else 0

    @functools.cached_property
    def doubled(self):
        return self.values * 2


@case(SOME)
def hooks_of_classes_see_traced_writes(x):
    values = np.zeros(2)
    values[0] = x[0]
    summary = Summary(values)
    first = summary.doubled
    values[1] = 5
    return summary.total, first, summary.doubled, dataclasses.replace(summary).total


@case(matrices(4))
def one_iterator_read_twice(rows):
    columns = iter(rows.T)
    return [a - b for a, b in zip(columns, columns)]


@pytest.mark.parametrize(("function", "samples"), case)
def test_agrees_with_numpy(function, samples):
    assert_traces(function, samples)


def test_structures_of_inputs_and_results_survive_the_file(tmp_path):
    def function(point, options, mode, state):
        return {
            "moved": Point(point.position * options["gain"][1], point.steps),
            "rest": [None, mode, State(state.total)],
        }

    vector, count = pirx.Spec(["n"]), pirx.Spec([], "int64")
    program = pirx.trace(function, Point(vector, count), {"gain": (vector, vector)}, "fast", State(vector, count))
    assert [value.name for value in program.inputs][:3] == ["point.position", "point.steps", "options.gain.0"]
    pirx.serialize_program(program, tmp_path / "m.json")
    x = np.float32([1, 2])
    result = pirx.Session(pirx.load_program(tmp_path / "m.json"), "numpy").run(
        Point(x, 3), {"gain": (x, x)}, "fast", State(x)
    )
    assert result["moved"].position.tolist() == [1, 4] and result["moved"].steps == 3
    assert result["rest"][:2] == [None, "fast"] and result["rest"][2].total.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: 1 / len(x), ZeroDivisionError, "division by zero"),
        (lambda x: math.sqrt(len(x) - 1), ValueError, "math domain"),
        (lambda x: int(x.mean()), ValueError, "NaN"),
        (lambda x: (len(x) + 3) ** 60, OverflowError, "64 bits"),
        (lambda x: np.uint8(1) + (len(x) - 1), OverflowError, "out of bounds for uint8"),
        (lambda x: np.array([v for v in x]), ValueError, "empty list"),
        (lambda x: sum(row for row in x[:, None]), ValueError, "still the number"),
    ],
)
def test_what_a_program_cannot_give_is_a_fault(function, error, message):
    with pytest.raises(error, match=message):
        pirx.Session(pirx.trace(function, pirx.Spec(["n"])), "numpy").run(np.float32([]))
