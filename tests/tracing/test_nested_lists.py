"""Traced lists of containers: writes to their items, and returning them."""

import copy
import heapq
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import pytest

import pirx
from pirx.ir import Signature, Structure
from pirx.ir.structure import LEAF
from tests.support import containers
from tests.support.traces import assert_traces, on_both_back_ends, samples_by_name

CASES = []
case = CASES.append


@case
def longest_common_subsequence(ids, codes):
    n, m = (len(ids), len(codes))
    dp = [[0] * (m + 1) for _ in range(n + 1)]
    for a in range(1, n + 1):
        for b in range(1, m + 1):
            dp[a][b] = dp[a - 1][b - 1] + 1 if ids[a - 1] == codes[b - 1] else max(dp[a - 1][b], dp[a][b - 1])
    return dp[n][m]


@case
def table_of_three_levels(count):
    dp = [[[0] * 2 for _ in range(count + 1)] for _ in range(count + 1)]
    for a in range(1, count + 1):
        for b in range(1, count + 1):
            dp[a][b][a % 2] = dp[a - 1][b][0] + dp[a][b - 1][1] + 1
    return dp


@case
def adjacency_lists(square):
    adj = [[] for _ in square]
    for a, b in zip(*np.nonzero(square > 0)):
        adj[a].append((b, square[a, b]))
    dist = np.zeros(len(square))
    for a in range(len(square)):
        for b, w in adj[a]:
            dist[b] = max(dist[b], dist[a] + w)
    return dist


@case
def merge_intervals(points):
    spans = sorted(([min(a, b), max(a, b)] for a, b in points))
    merged = []
    for lo, hi in spans:
        if merged and lo <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], hi)
        else:
            merged.append([lo, hi])
    return np.array(merged).reshape(-1, 2)


@case
def run_lengths(ids):
    runs = []
    for v in ids:
        if runs and runs[-1][0] == v:
            runs[-1] = (v, runs[-1][1] + 1)
        else:
            runs.append((v, 1))
    return runs


@case
def ragged_rows(count):
    rows = [[1]]
    for _ in range(count):
        rows.append([1] + [a + b for a, b in zip(rows[-1], rows[-1][1:])] + [1])
    return rows


@case
def list_of_none_or_ints(links):
    parent = [None] * len(links)
    seen = {0}
    q = deque([0])
    while q:
        a = q.popleft()
        for b in range(len(links)):
            if links[a, b] and b not in seen:
                seen.add(b)
                parent[b] = a
                q.append(b)
    return parent


@case
def arrays_written_in_their_list(matrix):
    rows = [row.copy() for row in matrix]
    for at in range(len(rows)):
        rows[at] += 1
    return sum(r_.sum() for r_ in rows)


@case
def dicts_written_in_their_list(x):
    recs = [{"v": v, "n": 0} for v in x]
    for at, r in enumerate(recs):
        r["n"] += at
    for r, v in zip(recs, x):
        r["v"] *= v
    best = max(recs, key=lambda r: r["v"])
    return best["n"]


@dataclass
class Tr:
    pos: np.ndarray
    miss: int = 0
    hist: list = field(default_factory=list)

    def update(self, p):
        self.pos = 0.5 * (self.pos + p)
        self.miss = 0
        self.hist.append(p[0])


@case
def tracker(points):
    trs = []
    for p in points:
        for t in trs:
            t.miss += 1
        d = [np.linalg.norm(t.pos - p) for t in trs]
        if d and min(d) < 2:
            trs[int(np.argmin(d))].update(p)
        else:
            trs.append(Tr(p.copy()))
        trs = [t for t in trs if t.miss < 3]
    return trs


@case
def objects_that_hold_views(points):
    trs = []
    for p in points:
        for t in trs:
            t.miss += 1
        trs.append(Tr(p))
    return [t.miss for t in trs]


@case
def beams_that_start_empty(matrix):
    beams = [([], 0.0)]
    for row in matrix:
        beams = sorted([(s + [t], sc + v) for s, sc in beams for t, v in enumerate(row)], key=lambda b: -b[1])[:2]
    return beams


@case
def deepcopy_table(count):
    t = [[0, 0] for _ in range(count + 1)]
    u = copy.deepcopy(t)
    u[0][0] = 1
    t[0][1] = 2
    return (t, u)


@case
def popped_item_is_changed(count):
    st = [[0]]
    out = []
    while st:
        p = st.pop()
        if len(p) > count % 3:
            out.append(p)
            continue
        st.append(p + [0])
        p.append(1)
        st.append(p)
    return out


@case
def concatenate_inner_lists(x):
    return np.concatenate([[v, v] for v in x])


@case
def slice_with_a_step(count):
    n = count * 9 + 2
    ok = [True] * n
    ok[0] = ok[1] = False
    for p in range(2, int(n**0.5) + 1):
        if ok[p]:
            ok[p * p :: p] = [False] * len(ok[p * p :: p])
    return [p for p, b in enumerate(ok) if b]


@case
def repeated_in_place(count):
    items = [1]
    m = items
    items *= count
    return m


@dataclass(order=True)
class Ev:
    t: float
    n: int = field(compare=False)


@case
def heap_of_ordered_dataclasses(x):
    h = []
    for n, v in enumerate(x):
        heapq.heappush(h, Ev(v, n))
    return [heapq.heappop(h).n for _ in range(len(h))]


@case
def largest_by_a_heap(x):
    h = []
    for v in x:
        if len(h) < 2:
            heapq.heappush(h, v)
        else:
            heapq.heappushpop(h, v)
    return sorted(h)


@case
def long_stable_sort(count):
    v = np.arange(count * 20) * 7919 % 101
    return sorted(v.tolist(), key=lambda a: a % 10)


@case
def tuple_or_none(x):
    at = np.flatnonzero(x > 1)
    return (at[0], x[at[0]]) if len(at) else None


@case
def split_at_traced_places(x):
    return [seg.sum() for seg in np.split(x, np.flatnonzero(x > 0))]


@on_both_back_ends(CASES)
def test_gives_what_python_gives(function, backend):
    assert_traces(function, samples_by_name(function), backend)


def test_random_changes_to_shared_containers_are_right_or_refused():
    verdicts = [containers.judge(seed) for seed in range(12)]
    assert verdicts.count("right") >= 7


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (Structure("rows", (LEAF, LEAF)), "cannot hold 2 items"),
        (Structure("rows", (Structure("tuple", (LEAF, LEAF)),)), "does not fit its place"),
        (Structure("either", (LEAF, Structure("constant"))), "does not fit its place"),
        (Structure("tuple", (LEAF, LEAF, Structure("rows", (Structure("constant"),)))), "holds a value"),
    ],
)
def test_a_result_that_cannot_be_built_from_its_outputs_is_not_valid(result, words):
    program = pirx.trace(lambda x: (x.sum(), x), pirx.Spec(["n"]))
    program.signature = Signature(result=result)
    with pytest.raises(pirx.errors.VerifyError, match=words):
        program.verify()
