"""Reading what is being consumed or overwritten: an iterator inside its own loop, and an array during a write to it."""

import collections
import heapq
import itertools
import operator

import numpy as np
import pytest

import pirx
from tests.support.traces import Cases, assert_refused, assert_traces, matrices, vectors

case, refused = Cases(), Cases()
SIX, V, M = [(np.arange(6.0) ** 2,), (-np.arange(6.0),)], vectors(), matrices(rows=(4, 2, 3))


def _pairs(items):
    return [first - next(items) for first in items]


@case(SIX)
def a_loop_advances_its_own_iterator(x):
    items, total = iter(x), 0.0
    for head in items:
        for item in items:
            total = total * 2 + head - item
            break
    return total, _pairs(iter(x)), _pairs(reversed(x)), len(list(items))


@case(M)
def a_list_of_own_rows_is_stored_in_turn(m):
    a, b, c = m[:2].copy(), m[:2].copy(), m.copy()
    a[:] = [a[1], a[0]]
    b[[0, 1]] = [b[1], b[0]]
    c[:] = [row * 2 for row in c[::-1]]
    return a, b, c


@case(V)
def a_loop_writes_elsewhere_than_its_source(x):
    steps, totals = np.zeros_like(x), []
    for at, (a, b) in enumerate(itertools.pairwise(x)):
        steps[at] = b - a
    for total in itertools.accumulate(item * item for item in x):
        totals.append(total + 1)
    return steps, totals, [a * b for a, b in itertools.pairwise(map(abs, x))], list(itertools.accumulate(reversed(x)))


@case(SIX)
def pythons_own_iterators_see_changes(x):
    queue, seen = collections.deque(x), []
    for a, b in itertools.pairwise(iter(queue)):
        seen.append(a + b)
        queue[-1] += 1
    for total in itertools.accumulate(iter(queue)):
        seen.append(total)
        queue[-1] += 1
    queue.extendleft(item + queue[0] for item in x)
    return seen, list(queue)


@pytest.mark.parametrize("samples", [SIX, V], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(
    "reader",
    [
        itertools.pairwise,
        itertools.accumulate,
        itertools.groupby,
        lambda x: itertools.accumulate(item for item in x),
        lambda x: itertools.pairwise(map(abs, x)),
    ],
)
def test_a_source_that_was_read_ahead_may_not_change(reader, samples):
    def function(x):
        for _ in reader(x):
            x[-1] += 1
        return x

    assert_refused(function, samples, "changed while it is in use")


READERS = {
    "pairwise": itertools.pairwise,
    "accumulate": itertools.accumulate,
    "groupby": lambda items: (key for key, _ in itertools.groupby(items)),
    "zip_longest": lambda items: itertools.zip_longest(items, [1.0], fillvalue=0.0),
    "cycle": lambda items: itertools.islice(itertools.cycle(items), 8),
    "zip": lambda items: zip(items, range(1), strict=False),
    "nsmallest": lambda items: heapq.nsmallest(0, items),
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_reading_ahead_may_have_no_effects(reader):
    def function(x):
        log = []
        for _ in reader(map(lambda item: log.append(item) or item, x)):
            log.append(x.sum())
        return log

    assert_refused(function, V, "has effects")


@pytest.mark.parametrize("reader", [itertools.pairwise, itertools.accumulate])
def test_a_source_behind_pythons_own_iterator_may_not_change(reader):
    def function(x):
        table = {"a": x[0], "b": x[1], "c": x[2]}
        for _ in reader(item for item in table.values()):
            table["c"] += 1
        return table

    assert_refused(function, SIX, "changed while it is in use")


@refused(SIX, "used again")
def the_rest_of_what_pairwise_read(x):
    items = iter(x)
    return next(itertools.pairwise(item for item in items)), list(items)


@refused([(np.ones((3, 2)),)], "has effects")
def accumulated_in_place(m):
    return [total.sum() for total in itertools.accumulate(m, operator.iadd)]


@case(V)
def sources_without_effects_are_read_ahead(x):
    def doubled(item):
        parts = [item]
        parts.append(item)
        return sum(parts)

    steps = [b - a for a, b in itertools.pairwise(map(doubled, x))]
    return steps, [a * b for a, b in zip(map(doubled, x), x[1:], strict=False)], heapq.nlargest(2, x, key=doubled)


@refused(V, "changed while it is in use")
def a_traced_dict_changed_under_enumerate(x):
    table, total = {int(item): item for item in x}, 0.0
    for at, value in enumerate(table.values()):
        total += at * value
        table[int(x[-1])] = value
    return total


@refused(SIX, "used again")
def a_group_read_after_its_turn(x):
    groups = [group for _, group in itertools.groupby(x[:1])]
    return sum(groups[0]), [key for key, _ in itertools.groupby(x)]


@refused(V, "iterator")
def nested_loops_of_traced_length(x):
    items = iter(x)
    return sum(1 for _ in items for _ in items)


@refused(SIX, "loop over itself")
def nested_loops_over_a_generator(x):
    items = (item for item in x)
    return sum(1 for _ in items for _ in items)


@refused(M, "share its memory")
def a_growing_list_of_own_rows(m):
    m[:] = list(m[::-1])
    return m


@refused(V, "`concatenate`", "share its memory")
def concatenated_into_its_source(x):
    return np.concatenate([x[1:], x[:1]], out=x)


@refused(M, "`fill_diagonal`", "share its memory")
def a_diagonal_filled_from_a_column(m):
    np.fill_diagonal(m, m[::-1, 0])
    return m


@refused(V, "`place`", "share its memory")
def placed_from_itself(x):
    np.place(x, x > 0, x)
    return x


@pytest.mark.parametrize(("function", "samples"), case)
def test_agrees_with_numpy(function, samples):
    assert_traces(function, samples)


@pytest.mark.parametrize(("function", "samples", "words"), refused)
def test_refusals(function, samples, words):
    assert_refused(function, samples, *words)


def test_a_vector_is_copied_into_itself_in_numpys_order():
    def copy(x, to, start, count, to_step, start_step):
        x[to::to_step][:count] = x[start::start_step][:count]
        return x

    session = pirx.Session(pirx.trace(copy, pirx.Spec(["n"]), *[0] * 5), "numpy")
    rng, compared = np.random.default_rng(0), 0
    for _ in range(400):
        x, (to, start), steps = np.arange(12, dtype="f"), rng.integers(0, 12, 2), rng.choice([-3, -2, -1, 1, 2, 3], 2)
        count = min(len(x[to :: steps[0]]), len(x[start :: steps[1]]))
        arguments = [int(number) for number in (to, start, count, *steps)]
        assert session.run(x.copy(), *arguments).tolist() == copy(x.copy(), *arguments).tolist(), arguments
        compared += count > 2
    assert compared > 100


def test_a_row_that_crosses_its_source_is_right_or_faults():
    def spread(m, row, column):
        m[row] = m[:, column]
        return m

    session, m = (
        pirx.Session(pirx.trace(spread, pirx.Spec([3, 3]), 0, 0), "numpy"),
        np.arange(9, dtype="f").reshape(3, 3),
    )
    assert session.run(m.copy(), 1, 1).tolist() == spread(m.copy(), 1, 1).tolist()
    with pytest.raises(ValueError, match="has just changed"):
        session.run(m.copy(), 2, 0)
