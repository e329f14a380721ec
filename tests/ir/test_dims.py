"""The algebra of dimensions, against plain integers."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pirx.errors import LimitError, ParseError
from pirx.ir import dims, parse_type

N, M = dims.symbol("n"), dims.symbol("m")
POINTS = [{"n": n, "m": m} for n, m in itertools.product((0, 1, 2, 3, 7, 12, 101), repeat=2)]
trees = st.recursive(
    st.sampled_from(["n", "m"]) | st.integers(-4, 6),
    lambda inner: st.tuples(st.sampled_from(sorted(dims.OPERATIONS)), inner, inner),
    max_leaves=7,
)
ON_INTS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "floor_divide": lambda a, b: a // b if b else 0,
    "remainder": lambda a, b: a % b if b else 0,
    "minimum": min,
    "maximum": max,
}


def evaluate(tree, leaves, operations):
    if isinstance(tree, tuple):
        return operations[tree[0]](*(evaluate(part, leaves, operations) for part in tree[1:]))
    return leaves.get(tree, tree)


def symbolic(tree):
    return evaluate(tree, {"n": N, "m": M}, dims.OPERATIONS)


@settings(max_examples=1500)
@given(trees)
def test_simplifying_keeps_the_value_and_bounds_hold(tree):
    dim = symbolic(tree)
    low, high = dims.bounds(dim)
    for point in POINTS:
        value = evaluate(tree, point, ON_INTS)
        assert dims.substitute(dim, point) == value
        assert low <= value <= high
    assert parse_type(f"f32[{dim}]").shape == (dim,)


@settings(max_examples=800)
@given(trees, trees)
def test_what_is_proved_or_refuted_is_so_everywhere(a, b):
    values = [(evaluate(a, point, ON_INTS), evaluate(b, point, ON_INTS)) for point in POINTS]
    for verdict, seen in (
        (dims.equal(symbolic(a), symbolic(b)), {x == y for x, y in values}),
        (dims.less_equal(symbolic(a), symbolic(b)), {x <= y for x, y in values}),
    ):
        assert verdict is None or seen == {verdict}


def test_three_answers_to_equality():
    assert dims.equal((N + -N % 4) % 4, 0) is True
    assert dims.equal(dims.maximum(dims.maximum(N - 1, 0) - 1, 0), dims.maximum(N - 2, 0)) is True
    assert dims.equal(N, N + 1) is False
    assert dims.equal(N, M) is None
    assert dims.equal(N, 0) is None


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("f32[n+]", ParseError),
        ("f31[2]", ParseError),
        ("f32[2] x", ParseError),
        ("f32[" + "(" * 500 + "n" + ")" * 500 + "]", ParseError),
        ("f32[" + "*".join(f"(a{i}+b{i})" for i in range(30)) + "]", LimitError),
        ("f32[" + ",".join("1" * 33) + "]", LimitError),
        ("f32[9999999999*9999999999]", LimitError),
        ("f32[n//9999999999//9999999999]", LimitError),
        ("f32[(n-m)//2951479051793528001%255]", LimitError),
    ],
)
def test_bad_types(text, error):
    with pytest.raises(error):
        parse_type(text)
