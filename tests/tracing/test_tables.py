"""Dicts, sets and deques whose contents depend on the inputs."""

import collections
import itertools
import types
from collections import Counter, abc, deque

import numpy as np
import pytest

import pirx
from tests.support.traces import assert_traces, on_both_back_ends, samples_by_name

CASES = []
case = CASES.append
STOP, TABLE, NAMES = {1, 3}, {0: 0.5, 1: 1.5}, {"lo": 0.1, "hi": 0.9}


@case
def breadth_first_search(links):
    n = len(links)
    dist = np.full(n, -1)
    if n == 0:
        return dist
    dist[0] = 0
    todo = deque([0])
    while todo:
        a = todo.popleft()
        for b in np.flatnonzero(links[a]):
            if dist[b] < 0:
                dist[b] = dist[a] + 1
                todo.append(b)
    return dist


@case
def depth_first_search(links):
    seen = set()
    stack = [0]
    order = []
    while stack:
        a = stack.pop()
        if a in seen:
            continue
        seen.add(a)
        order.append(a)
        stack.extend(b for b in range(len(links)) if links[a][b])
    return np.array(order)


@case
def maximum_of_each_window(x, count):
    dq = deque()
    out = []
    for at, v in enumerate(x):
        while dq and x[dq[-1]] <= v:
            dq.pop()
        dq.append(at)
        if dq[0] <= at - count - 1:
            dq.popleft()
        out.append(x[dq[0]])
    return np.array(out)


@case
def mean_of_a_bounded_deque(x):
    d = deque(maxlen=2)
    out = []
    for v in x:
        d.append(v)
        out.append(np.mean(d))
    return out


@case
def delay_line(x):
    line = deque([0.0] * 3)
    out = []
    for v in x:
        line.appendleft(v)
        out.append(line.pop())
        line.rotate(1)
    return np.asarray(out)


@case
def most_frequent_by_a_dict(ids):
    counts = {}
    for v in ids.tolist():
        counts[v] = counts.get(v, 0) + 1
    return max(counts, key=counts.get) if counts else -1


@case
def most_common(ids):
    return Counter(ids).most_common(1)[0][0]


@case
def jaccard(ids, codes):
    a, b = (set(ids.tolist()), set(codes.tolist()))
    return (len(a & b) / max(len(a | b), 1), len(a - b))


@case
def dict_comprehension(ids):
    ids = {v: at for at, v in enumerate(np.unique(ids))}
    return np.array([ids[v] for v in ids], dtype=int)


@case
def groups_of_lists(ids, x):
    groups = {}
    for k, v in zip(ids, x):
        groups.setdefault(k, []).append(v)
    return [(k, np.mean(vs)) for k, vs in groups.items()]


@case
def groups_of_arrays(ids, points):
    sums = {}
    for k, p in zip(ids.tolist(), points):
        if k not in sums:
            sums[k] = np.zeros(2)
        sums[k] += p
    return list(sums.values())


@case
def least_recently_used(ids):
    c = collections.OrderedDict()
    hits = 0
    for k in ids:
        if k in c:
            hits += 1
            c.move_to_end(k)
        else:
            c[k] = 1
            if len(c) > 2:
                c.popitem(last=False)
    return (hits, list(c))


@case
def tuples_as_keys(ids):
    seen = set()
    for a, b in itertools.pairwise(ids):
        if (a, b) in seen:
            return True
        seen.add((a, b))
    return False


@case
def table_of_moves(codes):
    moves = {0: (0, 1), 1: (1, 0), 2: (0, -1), 3: (-1, 0)}
    x = y = 0
    for m in codes:
        dx, dy = moves[m]
        x += dx
        y += dy
    return (x, y)


@case
def outer_tables(ids):
    return [TABLE.get(v, -1.0) * NAMES["lo" if v in STOP else "hi"] for v in ids]


@case
def labels_as_fixed_keys(x):
    stats = {"pos": 0, "neg": 0}
    for v in x:
        stats["pos" if v > 0 else "neg"] += 1
    return stats


@case
def numbers_as_fixed_keys(codes):
    stats = {k: 0 for k in range(4)}
    for v in codes:
        stats[v] += 1
    return stats


@case
def labels_as_new_keys(x):
    stats = {}
    for v in x:
        key = "pos" if v > 0 else "neg"
        stats[key] = stats.get(key, 0) + 1
    return (stats.get("pos", 0), len(stats))


@case
def comparisons(ids):
    return (dict.fromkeys(ids, 1) == {0: 1}, set(ids) == {0}, {0} == set(ids), set(ids) != {0}, {0} <= set(ids))


@case
def table_that_is_rehashed(count):
    d = {}
    for a in range(count * 30):
        d[a * a % 67] = a
        d.pop(a % 13, 0)
    return list(d.items())


@case
def float32_is_not_the_python_float_that_it_equals(ids):
    tenths = [np.float32(v) / 10 for v in ids]
    return [v in {0.1, 0.0} for v in tenths], 0.1 in set(tenths)


@case
def empty_dict_meets_a_traced_one(ids):
    table = {}
    if len(ids) > 1:
        table = {v: 1 for v in ids}
    return len(table)


@case
def set_operators(ids, codes):
    a, b = set(ids.tolist()), set(codes.tolist())
    a ^= b
    return a < b, a > b, a.isdisjoint(b), sorted(a)


@case
def counter_operators(ids, codes):
    a, b = Counter(ids.tolist()), Counter(codes.tolist())
    return list((a + b).items()), (a & b).total()


@case
def counter_signs(ids):
    counts = Counter(ids.tolist())
    counts[0] -= 2
    return list((+counts).items()), list((-counts).items()), 1 if +counts else 0


@case
def dicts_unpacked_into_a_dict(ids):
    table = {v: at for at, v in enumerate(ids.tolist())}
    both = {1: -1, **table, 2: table.pop(1, -2), **{len(ids): 7}}
    both[0] = 9
    return list(both.items()), list(table.items())


@case
def fixed_dicts_unpacked_in_a_loop(x):
    state = {"total": x[:0].sum(), "count": 0}
    for v in x:
        state = {**state, "total": state["total"] + v}
    return state


class Keyed:
    def __init__(self, value):
        self.value = value

    def keys(self):
        return ["on"]

    def __getitem__(self, key):
        return self.value if key == "on" and self.value.sum() > 0 else -self.value


@case
def mappings_that_are_not_dicts(x):
    table, counts = {}, Counter()
    table.update(types.MappingProxyType({"ab": x}))
    table.update(collections.ChainMap({"cd": x + 1}), ef=x + 2)
    table.update(collections.UserDict(gh=x + 3))
    counts.update(types.MappingProxyType({"ab": 5}))
    return {**table, **Keyed(x)}, counts["ab"], dict(types.MappingProxyType({"ab": x}))


@case
def stand_ins_have_the_classes_of_what_they_stand_for(ids):
    table = dict.fromkeys(ids.tolist(), 1)
    things = table, table.keys(), table.values(), table.items(), range(len(ids)), (v for v in ids), len(ids), ids.sum()
    classes = abc.Iterable, abc.Hashable, abc.Set, abc.Iterator, types.GeneratorType
    answers = [[isinstance(thing, cls) for cls in classes] for thing in things]
    return answers, [(thing.__class__.__name__, hasattr(thing, "__len__")) for thing in things]


@on_both_back_ends(CASES)
def test_gives_what_python_gives(function, backend):
    assert_traces(function, samples_by_name(function), backend)


def test_a_dict_that_grows_while_it_is_read_faults():
    def grow(ids):
        table = dict.fromkeys(ids.tolist(), 0)
        for key in table:
            table[key + 100] = 1
        return len(table)

    session = pirx.Session(pirx.trace(grow, pirx.Spec(["n"], "int64")), backend="numpy")
    with pytest.raises(RuntimeError, match="changed size during iteration"):
        session.run(np.arange(2))


def test_a_deque_that_shrinks_while_it_is_read_faults():
    def shrink(ids):
        queue = deque(ids)
        for _ in queue:
            queue.popleft()

    session = pirx.Session(pirx.trace(shrink, pirx.Spec(["n"], "int64")), backend="numpy")
    with pytest.raises(RuntimeError, match="mutated during iteration"):
        session.run(np.arange(3))
