import functools
import itertools
import math
import operator

import numpy as np
import pytest

import pirx
from tests.support.traces import Cases, assert_traces, count_ops, matrices, vectors, with_each

case = Cases()
V, SOME, INTS = vectors(), vectors(shortest=1), vectors("int64")
VK = with_each(V, 0, 2, 5)


@case(V)
def for_else_with_break(x):
    for i, v in enumerate(x):
        if v > 3:
            break
    else:
        i = -1
    return i


@case(VK)
def inner_else_breaks_outer(x, k):
    found = 0
    for i in range(k):
        for v in x:
            if v == i:
                break
        else:
            break
        found += 1
    return found


@case(matrices())
def rank_changes_after_continue(rows):
    total = np.float32(0)
    for v in rows:
        for _ in range(1):
            pass
        if v[0] < -3:
            if v[1] < 0:
                continue
        v = v.mean()
        if v > 2:
            if total > 0:
                break
        total += v
    return total


@case(V)
def many_early_returns(x):
    s = x.sum()
    if s > 9:
        return x
    x = x + 1
    if s > 3:
        return x[:1]
    x = x * 2
    if s > 2:
        return x[1:]
    x = x.astype(np.float64)
    if s > 1:
        return x.astype(np.float32)
    x = x[None]
    if s < -1:
        return x[0].astype(np.float32)
    return -x[0].astype(np.float32)


@case(VK)
def return_array_from_while_true(x, k):
    while True:
        x = np.append(x, x.sum())
        if len(x) > k:
            return x, "done"


@case(V)
def else_of_an_endless_loop_never_runs(x):
    for v in x:
        unused = v
        while True:
            x = x / 2
            if np.abs(x).sum() < 4:
                break
        else:
            x = x + unused
    return x


@case(V)
def walrus_in_conditions(x):
    steps = 0
    while (size := np.abs(x).sum()) > 1 and (half := size / 2) > 0:
        x = x / 2
        steps += half > 1
    return size, steps


@case(V)
def and_or_give_operands(x):
    return len(x) and int(x.sum()) and 3, x.sum() or np.float32(9), (len(x) - 1) or 7


@case(V)
def optional_best(x):
    best = None
    for v in x:
        if best is None or v > best:
            best = v
    return np.float32(-1) if best is None else best


@case(V)
def previous_starts_as_none(x):
    previous, total = None, np.float32(0)
    for i, v in enumerate(x):
        if i > 0:
            total += abs(v - previous)
        previous = v
    return total


def find(x, limit):
    for i in range(len(x)):
        if x[i] > limit:
            return i
    return None


@case(VK)
def callee_may_return_none(x, k):
    at = find(x, k)
    return x[:0] if at is None else x[at:]


@case(V)
def comprehensions(x):
    doubled = [v * 2 for v in x if v > 0]
    pairs = np.array([a * b for a in x for b in (1, 2)], dtype=np.float32)
    return np.array(doubled, dtype=np.float32), pairs, len(doubled), sum(v * v for v in x), {k: x * k for k in (1, 2)}


@case(V)
def any_all_next(x):
    first = next((i for i, v in enumerate(x) if v < 0), -1)
    return any(v > 3 for v in x), all(x[i] <= x[i + 1] for i in range(len(x) - 1)), first


@case(SOME)
def extremes_of_iterables(x):
    return (
        max(x),
        min(v * v for v in x),
        max(range(len(x)), key=lambda i: -abs(x[i])),
        max(x[0], 0),
        max(x[:0], default=2),
    )


@case(V)
def higher_order(x):
    total = functools.reduce(operator.add, map(abs, filter(lambda v: v != 7, x)), np.float32(1))
    return total, math.prod(x), np.array(sorted(x, reverse=True), dtype=x.dtype), np.array(list(reversed(x)), x.dtype)


@case(with_each(INTS, 1, 3))
def membership(x, k):
    return k in x, k not in (1, 2), k in range(2, 5), k in {3, 4}, x.shape == (4,), (len(x), k) < (2, 2)


@case(VK)
def match_literals(x, k):
    match k:
        case 0 | 1:
            return x
        case 2 if len(x) > 1:
            return -x
        case _:
            return x * 0


@case(V)
def counts_without_end(x):
    for step in itertools.count(1):
        x = x / 2
        if np.abs(x).sum() < 1:
            return step


def neighbours(n):
    for i in range(n):
        if i % 2:
            yield i, i - 1


@case(matrices())
def generator_function(rows):
    return [rows[:, a] - rows[:, b] for a, b in neighbours(3)]


def twice(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(function(*args, **kwargs), **kwargs)

    return wrapper


@twice
def shrunk(x, *, limit):
    return x / 2 if np.abs(x).sum() > limit else x


@case(V)
def decorated_partial_and_lambdas(x):
    up, down = (lambda v: v + 1 if v.sum() > 0 else v), (lambda v: v - 1 if v.sum() < 0 else v)
    return down(up(functools.partial(shrunk, limit=3)(x)))


class Base:
    __scale = 2

    def __init__(self, x):
        self.__x = x

    @property
    def positive(self):
        return self.__x * self.__scale if self.__x.sum() > 0 else -self.__x

    def __len__(self):
        return len(self.__x)

    def __add__(self, other):
        return type(self)(self.positive + other if len(self) else self.positive)


class Derived(Base):
    def __init__(self, x):
        if len(x) > 2:
            super().__init__(x[1:])
        else:
            super().__init__(x)


@case(V)
def classes(x):
    return (Derived(x) + 1).positive


@case(V)
def late_binding_lambdas(x):
    return [f(x) for f in [lambda v: v * k for k in (1, 2)]]  # noqa: B023


@case(V)
def try_that_cannot_fail(x):
    try:
        scale = {"a": 2}["b"]
    except KeyError:
        scale = 3
    finally:
        x = x + 1
    with np.errstate(divide="ignore"):
        if x.sum() > 5:
            return 1 / x
    return x * scale


@case(matrices(2))
def unpacks_rows(rows):
    total = np.float32(0)
    for (a, b), (first, *rest) in zip(rows, rows[::-1], strict=True):
        total += a * b - first + rest[0]
    return total


@case(VK)
def explicit_forms(x, k):
    _, y = pirx.while_loop(lambda i, y: i < k, lambda i, y: [i + 1, np.append(y, y.sum())], [0, x])
    return pirx.cond(y.sum() > 0, lambda: (y, 1), lambda: (-y, 2))


@case(V)
def long_static_loop(x):
    for i in range(1000):
        x = x * 0.5 + i % 3
    return x


LAYERS = [functools.partial(np.add, np.float32(k)) for k in range(40)]


@case(V)
def long_static_loop_over_python_objects(x):
    for i in range(40):
        x = LAYERS[i](x)
    return x


@case(V)
def concrete_while_stays_concrete(x):
    size = 1
    while size < 3:
        size *= 2
    return np.stack([x] * size).sum(axis=size - 4)


@pytest.mark.parametrize(("function", "samples"), case)
def test_agrees_with_numpy(function, samples):
    assert_traces(function, samples)


def test_a_long_static_loop_is_a_loop_and_a_short_one_is_unrolled():
    assert count_ops(assert_traces(long_static_loop, V), "multiply") == 1
    assert count_ops(assert_traces(lambda x: sum(x * k for k in range(3)), V), "while") == 0


def test_while_true_is_one_loop_with_no_peeled_turn():
    assert count_ops(assert_traces(return_array_from_while_true, VK), "concatenate") == 1


def traced_from_file(tmp_path, source, *specs):
    path, namespace = tmp_path / "model.py", {}
    path.write_text(source)
    exec(compile(source, str(path), "exec"), namespace)
    return pirx.trace(namespace["f"], *specs)


def depth_of(block):
    return max((1 + depth_of(inner) for op in block.ops for inner in op.blocks()), default=0)


def test_guards_of_many_exits_do_not_nest(tmp_path):
    body = "".join(f"    if k == {n}:\n        return k * {n}\n    k = k + 0\n" for n in range(150))
    program = traced_from_file(tmp_path, f"def f(k):\n{body}    return -k\n", pirx.Spec([], "int64"))
    assert depth_of(program.global_block()) < 8
    assert [pirx.Session(program, "numpy").run(k) for k in (2, 149, 150)] == [4, 149 * 149, -150]


def test_ifs_nest_a_hundred_deep_and_no_more(tmp_path):
    source = (
        "def g(k, n):\n    if k > n:\n        k = g(k, n + 1) + 1 if n < {} else k + 1\n    return k\n"
        "f = lambda k: g(k, 1)\n"
    )
    program = traced_from_file(tmp_path, source.format(100), pirx.Spec([], "int64"))
    assert depth_of(program.global_block()) == 100
    pirx.testing.assert_round_trip(program)
    for backend in ("numpy", "native"):
        assert [pirx.Session(program, backend).run(k) for k in (0, 5, 500)] == [0, 9, 600]
    with pytest.raises(pirx.PirxError, match="more than 100 deep"):
        traced_from_file(tmp_path, source.format(101), pirx.Spec([], "int64"))


class TooLarge(ValueError):
    pass


def guarded(x, k):
    assert len(x) > 0, "no data"
    assert k != 1
    if k == 2:
        raise TooLarge(f"k is {k} for shape {x.shape} {{}}")
    for i, v in enumerate(x):
        if v > 5:
            raise IndexError("item %d is %.1f" % (i, v))  # noqa: UP031
        elif v < -5:
            raise KeyError
    return x


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_assert_and_raise_are_checks_with_the_users_message(backend):
    session = pirx.Session(pirx.trace(guarded, pirx.Spec(["n"]), pirx.Spec([], "int64")), backend)
    assert session.run(np.float32([1]), 0) == 1
    for x, k, error, message in [
        ([], 0, AssertionError, "no data"),
        ([1], 1, AssertionError, "assert k != 1"),
        ([1], 2, ValueError, r"TooLarge: k is 2 for shape \(1,\) {}"),
        ([1, 6.5], 0, IndexError, "item 1 is 6.5"),
        ([-6], 0, KeyError, ""),
    ]:
        with pytest.raises(error, match=rf"test_control_flow.py:\d+: {message}"):
            session.run(np.float32(x), k)


def test_a_variable_that_was_never_set_faults_at_run_time():
    def last(x):
        for v in x:
            pass
        return v

    with pytest.raises(UnboundLocalError, match="`v` is read before it is set"):
        pirx.Session(assert_traces(last, V), "numpy").run(np.float32([]))
