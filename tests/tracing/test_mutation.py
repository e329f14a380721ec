import dataclasses
import types

import numpy as np
import pytest

import pirx
from tests.support.traces import Cases, assert_traces, count_ops, matrices, vectors, with_each

case = Cases()
V, SOME, M = vectors(), vectors(shortest=1), matrices(rows=(4, 2, 3))
VK = with_each(V, 0, 1, 2, 5)


@case([(x, x[::-1].copy(), k) for x, k in VK])
def arguments_swapped_as_buffers(u, v, steps):
    for _ in range(steps):
        v[1:-1] = 0.5 * (u[:-2] + u[2:])
        u, v = v, u
    return u


@case(VK)
def local_buffers_swapped_with_an_alias(x, k):
    a, b = x.copy(), x * 2
    first = a
    for _ in range(k):
        a += 1
        a, b = b, a
    b[:1] = 9
    return a, b, first


@case(V)
def alias_chosen_by_a_branch(x):
    a, b = x + 1, x - 1
    target = a if x.sum() > 0 else b
    target *= 3
    a += 1
    return a, b, target


@case(VK)
def previous_is_not_current(x, k):
    previous = current = x.copy()
    for _ in range(k):
        previous, current = current, current * 2
        current += 1
    previous -= 5
    return previous, current


@case(M)
def writes_through_views(m):
    y = m.copy()
    row, column, back = y[1], y[:, 0], y.T[::-1]
    row += 2
    column[...] = 5
    back[0, 1] = -1
    y[0][2] = 8
    y.reshape(-1)[1] = 9
    y.flat[-1] = 4
    for r in y:
        r *= 2
    left, right = np.split(y, [1], axis=1)
    right -= left
    return y, row, column


@case(M)
def copies_are_not_views(m):
    picked, masked, flat, cast, built = m[[0, 1]], m[m > 0], m.flatten(), m.astype(m.dtype), np.array(m)
    for array in (picked, masked, flat, cast, built, np.asarray(m, np.float64), np.diag(m[0])):
        array += 1
    element = m[0, 0]
    element += 1
    return m, picked, element


@case(V)
def asarray_is_the_same_array(x):
    np.asarray(x)[:1] = 3
    y = x.astype(np.float32, copy=False)
    y += 1
    return y


@case(SOME)
def real_arrays_and_their_views(x):
    table = np.arange(6.0).reshape(2, 3)
    corner, before = table[1:, ::2], table.copy()
    table[0, 0] = 7
    early = table * x[0]
    table[1, len(x) % 3] = x[0]
    corner += 1
    return table, corner, before, early, np.linalg.inv(before[:, :2])


@case(V)
def real_array_written_with_constants_in_a_branch(x):
    flags, ones = np.zeros(3, np.int32), np.ones(3, np.int32)
    if x.sum() > 0:
        flags[1] = 5
        flags += ones
        np.add(flags, 1, out=ones)
    elif len(x):
        flags.fill(2)
        np.add.at(flags, [0, 0], 1)
    return flags, ones.sum()


@case(V)
def buffer_made_afresh_each_turn(x):
    total = np.zeros(2)
    for v in x:
        scratch = np.zeros(2)
        scratch[0] += 1
        scratch[1] += v
        total += scratch
    return total


@case(V)
def out_and_where(x):
    y = np.ones_like(x)
    same = np.divide(1, x, out=y, where=x != 0)
    np.multiply(y, 2, y)
    np.clip(x, -1, 1, out=x)
    y.sort()
    return same


@case(V)
def in_place_keeps_the_dtype(x):
    y, counts = x.copy(), x.astype(np.int8)
    y += np.float64(0.1)
    y[:2] *= np.arange(len(y))[:2]
    counts += np.int64(100)
    counts[::2] = x[::2] * 2
    return y, counts


@case(V)
def zero_dimensional_arrays_are_mutable(x):
    cell = np.zeros((), np.float32)
    alias, scalar = cell, np.float32(0)
    other = scalar
    for v in x:
        cell += v
        scalar += v
    return alias, other, scalar


@case(M)
def overlapping_and_repeated(m):
    m[1:] += m[:-1]
    m[[0, 0, 1], [1, 1, 2]] += 1
    m[0], m[1] = m[1], m[0]
    m[[0, 1]] = m[[1, 0]]


def bump(y):
    y += 1
    return 1


@case(SOME)
def python_reads_the_item_before_the_operand(x):
    x[0] += bump(x)
    return x + bump(x), x * bump(x)


@case(M)
def rows_of_a_table_feed_the_next(m):
    table = np.zeros_like(m)
    previous = table[0]
    for i in range(1, len(m)):
        table[i] = previous + m[i]
        previous = table[i]
    return table


@case(VK)
def appended_copies_stay_as_they_were(x, k):
    path = [x.copy()]
    for _ in range(k):
        x += 1
        path.append(x.copy())
    return np.stack(path)


@case(VK)
def bounds_that_may_be_none(x, pad):
    y = x.copy()
    y[: -pad or None] += 1
    y[pad if pad > 1 else None :][:1].sum()
    y[-pad or None :] = 4
    return x[: -pad if pad else None], y, np.clip(x, 0, 2 if pad else None), x[np.s_[:pad]]


@case(M)
def a_slice_of_flat_is_a_copy(m):
    part = m.flat[:2]
    m += 1
    part *= 2
    m.flat[1:3] += 5
    return part


@case(V)
def writes_through_vars(x):
    holder = types.SimpleNamespace(count=0)
    for _ in x:
        vars(holder)["count"] += 1
    return holder.count, x == None, len(x) == (1,), np.finfo(x.sum()).eps, x[range(len(x))[::-1]]  # noqa: E711


@pytest.mark.parametrize(("function", "samples"), case)
def test_agrees_with_numpy(function, samples):
    assert_traces(function, samples)


@pytest.mark.parametrize("function", [arguments_swapped_as_buffers, writes_through_views, overlapping_and_repeated])
def test_natively(function):
    assert_traces(*next(entry.values for entry in case if entry.values[0] is function), backend="native")


def test_swapping_local_buffers_costs_no_copy():
    def function(x, k):
        a, b = x.copy(), x.copy()
        for _ in range(k):
            b[1:] = a[:-1]
            a, b = b, a
        return a

    assert count_ops(assert_traces(function, VK), "if") == 0


def test_arrays_inside_arguments_are_updated_in_place():
    @dataclasses.dataclass
    class Body:
        position: np.ndarray

    def step(body, layers, state):
        body.position += 1
        layers[0] -= state["m"]
        state["m"] *= 2

    example = Body(np.ones(2)), [np.ones(2)], {"m": np.ones(2)}
    assert pirx.check(step, pirx.trace(step, *example), [example], backend="numpy").compared


def test_only_written_arguments_are_copied_back():
    program = pirx.trace(lambda a, b: b.fill(0), pirx.Spec([2]), pirx.Spec([2]))
    assert program.signature.updates == (1,)
