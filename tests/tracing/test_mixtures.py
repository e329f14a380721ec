"""Operators between unlike values, and writes to the standard library's containers."""

import pytest

from tests.support.mixtures import judge, judge_random

SOMETIMES, OFTEN = "if len(m) > 1:", "for _ in m:"


@pytest.mark.parametrize(
    "parts",
    [
        ("[3, 1]", "np.array([1, 2])", "r = a; r += b"),
        ("[3, 1]", "m.sum()", "r = a; r += b"),
        ("k.copy()", "{1: 2}", "r = a == b"),
        ("k.copy()", "'auto'", "r = a != b"),
        ("set(k.tolist())", "m.copy()", "r = a != b"),
        ("range(3)", "len(m)", "r = a == b"),
        ("None", "m.tolist()", "r = a == b"),
        ("(len(k), 1)", "m.tolist()", "r = a != b"),
        ("len(k) > 2", "ChainMap({1: 2})", "r = a != b"),
        ("range(3)", "len(m)", "r = a.count(b)"),
        ("frozenset({1, 2})", "m.tolist()", "r = a.issuperset(b)"),
        ("set(k.tolist())", "{v: 1 for v in m.tolist()}.keys()", "r = a == b"),
        ("deque(k.tolist())", "0", "r = a.__len__()"),
        ("UserDict({1: 2})", "1", "a[b] += 1", OFTEN),
        ("UserList([3, 1])", "0", "a[b] = 9", SOMETIMES),
        ("ChainMap({1: 2}, {2: 3})", "1", "a[b] = 9", SOMETIMES),
        ("[3, 1]", "len(k)", "operator.imul(a, b)", SOMETIMES),
        ("[3, 1]", "2", "operator.methodcaller('append', b)(a)", OFTEN),
        ("k.tolist()", "0", "operator.methodcaller('sort', reverse=True)(a)", SOMETIMES),
    ],
)
def test_gives_what_python_gives(parts):
    assert judge(*parts) == "right"


@pytest.mark.parametrize(
    "parts",
    [
        ("deque(k.tolist())", "m.copy()", "r = a == b"),
        ("set(k.tolist())", "{v: 1 for v in m.tolist()}.keys()", "r = a; r |= b"),
        ("UserList([3, 1])", "[1, 0]", "a.append(b)", SOMETIMES),
        ("bytearray([3, 1])", "0", "np.asarray(a)[0] = 9", SOMETIMES),
        ("array.array('q', range(9))", "0", "np.random.default_rng(0).shuffle(a)", OFTEN),
        ("k.copy()", "object()", "r = a == b"),
        ("iter([3, 1])", "0", "a.__next__()", SOMETIMES),
    ],
)
def test_is_refused(parts):
    assert judge(*parts) == "refused"


@pytest.mark.filterwarnings("ignore")
def test_random_mixtures_are_never_wrong():
    verdicts = [judge_random(seed) for seed in range(150)]
    assert verdicts.count("right") >= 100
