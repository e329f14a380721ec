import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pirx
from pirx.inspector import compare
from pirx.inspector.alignment import common_items
from pirx.inspector.diff import Diff
from pirx.inspector.divergence import compare_runs
from pirx.ir import Builder, Location, Operation, TensorType, parse_program, parse_type
from tests.support.inspected import HALVE
from tests.support.programs import programs

X = np.array([1, 3], np.float32)


def changes(old, new):
    return [
        (change.kind, (change.new or change.old or Operation("")).name, *change.details)
        for change in Diff(old, new).changes
    ]


def edited(*pairs):
    text = HALVE
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        text = text.replace(old, new)
    return parse_program(HALVE), parse_program(text)


@given(programs())
@settings(max_examples=20)
def test_names_and_locations_do_not_count(program):
    other = program.clone()
    for number, value in enumerate(other.global_block().values()):
        value.name = f"v{number}"
    for op in other.walk():
        op.location = Location("elsewhere.py", 1)
    assert Diff(program, other).is_equal


@given(programs(), st.integers(0, 2**32))
@settings(max_examples=150)
def test_one_inserted_op_is_one_change_at_any_depth(program, seed):
    rng, other = random.Random(seed), program.clone()
    users = [(op, n, v) for op in other.walk() for n, v in enumerate(op.operands) if isinstance(v.type, TensorType)]
    user, position, value = rng.choice([use for use in users if use[2].type.dtype.kind == "f"])
    name = rng.choice(["tanh", "sin", "add"])
    inserted = user.parent.insert(Operation(name, [value] * (1 + (name == "add")), [value.type]), before=user)
    user.set_operands([*user.operands[:position], inserted.result(), *user.operands[position + 1 :]])
    assert changes(program, other) == [("inserted", name)]
    assert changes(other, program) == [("removed", name)]


@given(programs(), st.integers(0, 2**32))
@settings(max_examples=60)
def test_a_rewired_operand_is_never_missed(program, seed):
    other = program.clone()
    swappable = [op for op in other.walk() if op.name in ("add", "less", "greater") and len(set(op.operands)) == 2]
    if swappable:
        op = random.Random(seed).choice(swappable)
        op.set_operands(op.operands[::-1])
        assert Diff(program, other).is_equal == program.structurally_equal(other)


def test_a_constant_counts_at_the_op_that_uses_it():
    assert changes(*edited("{0.5}", "{0.25}")) == [
        ("changed", "greater", "operand 1: 0.5 -> 0.25"),
        ("changed", "multiply", "operand 1: 0.5 -> 0.25"),
    ]
    assert changes(*edited("%x, %zero)", "%x, %one)")) == [("changed", "while", "operand 2: 0 -> 1")]


def test_other_kinds_of_change():
    assert changes(*edited("less(%i.1", "less_equal(%i.1")) == [("changed", "less_equal", "op: less -> less_equal")]
    assert changes(*edited("less(%i.1", "less(%i")) == [("changed", "less", "operand 0: %i.1 -> %i")]
    assert changes(*edited("return %y", "return %x")) == [("changed", "", "output 0: %y -> %x")]
    assert changes(*edited("f32[n]", "f32[m]")) == []
    assert changes(*edited("f32[n]", "f32[2]"))[0][2].startswith("inputs: (%x: f32[n], ")


def test_an_inserted_op_does_not_excuse_a_rewiring():
    old, new = edited("%x.2 = multiply(%x.1,", "%t = tanh(%x) : f32[n]  %x.2 = multiply(%t,")
    assert changes(old, new) == [("inserted", "tanh"), ("changed", "multiply", "operand 0: %x.1 -> %t")]


def chain(length, extra_at=(), weight=1.0):
    builder = Builder()
    x = builder.add_input(parse_type("f64[3]"), "x")
    w = builder.parameter("w", np.array([1, weight, np.nan]))
    for index in range(length):
        x = builder.emit("tanh", builder.emit("multiply", x, w))
        x = builder.emit("sin", x) if index in extra_at else x
    builder.program.outputs = [x]
    return builder.program


def test_changes_far_apart_in_a_long_repetitive_program():
    assert changes(chain(3000), chain(3000, {5, 1700, 2990})) == [("inserted", "sin")] * 3


def test_an_op_inserted_in_a_run_of_its_own_kind():
    def adding(numbers):
        builder = Builder()
        x = builder.add_input(parse_type("f64[]"), "x")
        for number in numbers:
            x = builder.emit("add", x, builder.constant(np.float64(number)))
        builder.program.outputs = [x]
        return builder.program

    assert changes(adding(range(50)), adding([*range(9), 0.5, *range(9, 50)])) == [("inserted", "add")]


def test_changed_weights_come_with_their_largest_difference():
    diff = Diff(chain(2), chain(2, weight=1.25))
    assert not diff.changes and [(weight.name, weight.largest_difference) for weight in diff.weights] == [("w", 0.25)]
    assert compare_runs(diff, lambda _: [np.ones(3)], None).first[1].op.name == "multiply"


def test_the_first_value_that_differs_is_found_in_its_iteration():
    runs = compare_runs(Diff(*edited("less(%i.1", "less_equal(%i.1")), lambda _: [X, 4], None)
    old, new = runs.first
    assert (old.stats.text, new.stats.text, str(new.op.location)) == ("False", "True", "halve.py:3")
    assert list(new.iterations.values()) == [3]
    assert runs.outcomes == ["output 1: 4 -> 5 (largest difference 1)"]
    assert compare_runs(Diff(*edited("%i.1", "%next")), lambda _: [X, 4], None).is_equal


def test_compare_from_python():
    report = compare(*edited("less(%i.1", "less_equal(%i.1"), X, limit=4)
    assert not report.is_equal and "First value that differs: %again at halve.py:3" in str(report)
    assert compare(*edited()).is_equal and compare(*edited()).to_html().startswith("<!DOCTYPE html>")


def test_the_same_onnx_ops_under_another_opset_differ():
    old, new = edited()
    old.metadata, new.metadata = ({"onnx": {"opsets": {"": version}}} for version in (11, 13))
    assert changes(old, new) == [("changed", "", 'opsets: {"":11} -> {"":13}')]


def test_a_run_that_does_not_end_is_reported():
    runs = compare_runs(Diff(*edited("add(%i, %one)", "subtract(%i, %one)")), lambda _: [X, 4], 100)
    assert runs.first[1].name == "%i.1" and runs.outcomes == ["B did not finish: the limit of 100 steps was reached"]


@given(st.text("abc", max_size=7), st.text("abc", max_size=7))
def test_common_items_are_a_longest_common_subsequence(a, b):
    def subsequences(text):
        return {picked for size in range(len(text) + 1) for picked in itertools.combinations(text, size)}

    pairs = common_items(a, b)
    assert all(a[i] == b[j] for i, j in pairs)
    assert all(p[0] < q[0] and p[1] < q[1] for p, q in itertools.pairwise(pairs))
    assert len(pairs) == max(map(len, subsequences(a) & subsequences(b)))


@pytest.mark.parametrize("length", [0, 600])
def test_programs_with_nothing_in_common(length):
    assert len(Diff(chain(length), parse_program(HALVE)).changes) > length


def first_difference(old, new, *arrays):
    return next(line for line in str(compare(old, new, *arrays)).splitlines() if line.startswith("First value"))


def test_one_computation_in_place_of_another_is_the_first_to_differ():
    def model(body, result="%y"):
        ops = "".join(f"{op} : f32[2] " for op in body.split(";"))
        return parse_program(f"program(%x: f32[2]) {{ {ops} return {result} }}")

    relu = "%0 = constant(value=f32[2]{0.0,0.0}); %a = maximum(%x, %0)"
    old = model(f"{relu}; %y = exp(%a)")
    assert first_difference(old, model("%a = tanh(%x); %y = exp(%a)"), X).endswith("%a")
    assert first_difference(model(relu, "%a"), model("%a = tanh(%x)", "%a"), X).endswith("%a")
    for pair in itertools.permutations([model("%y = exp(%x)"), model("%extra = tanh(%x); %y = exp(%extra)")]):
        assert first_difference(*pair, X).endswith("%extra")


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["Tanh(s)", "Softsign(s)", "Mul(s, s)"])
def test_imported_models_differ_first_at_an_op_of_their_own(tmp_path, activation):
    from tests.support.onnx_models import save_text

    graph = "g (float[2] x) => (float[2] y) {{ s = Softplus(x) activated = {} y = Sigmoid(activated) }}"
    old, new = (pirx.load_program(save_text(graph.format(op), tmp_path / "m.onnx")) for op in ("Relu(s)", activation))
    report = compare(old, new, X)
    assert "First value that differs: %activated" in str(report)
    assert "from %activated = onnx.Relu(%s) : f32[2]" in str(report)  # the file does not declare this type


def test_a_change_late_in_a_long_attribute_is_in_view():
    old, new = (
        parse_program(f'program(%ok: bool[]) {{ check(%ok, error="ValueError", message="{"a" * 99}{end}") return }}')
        for end in "bc"
    )
    ((_, _, detail),) = changes(old, new)
    assert 'ab" -> ' in detail and detail.endswith('ac"')


def test_a_quantized_model_is_compared_by_error():
    rng = np.random.default_rng(0)
    mild, wild = rng.normal(size=(2, 64, 64)).astype(np.float32)
    wild[0] = 1e4  # beside this row the others round to zero, and its input is always zero
    gate = np.float32(np.arange(64) > 0)

    def model(x):
        hidden = np.tanh(x @ mild / 8) * gate
        return np.tanh(hidden @ wild)

    x = rng.normal(size=(4, 64)).astype(np.float32)
    program = pirx.trace(model, x)
    small, first_line = pirx.quantize(program, "int8"), model.__code__.co_firstlineno

    def first_to_differ(max_error):
        found = pirx.inspector.compare(program, small, x, max_error=max_error).to_json()["first_difference"]
        return found and int(found["b"]["location"].rpartition(":")[2]) - first_line

    assert [first_to_differ(max_error) for max_error in (None, 0.1, 100)] == [1, 2, None]


def test_the_same_ops_on_other_items_of_an_argument_differ():
    def difference(first, second):
        return pirx.trace(lambda d: d[first] - d[second], {first: pirx.Spec([2]), second: pirx.Spec([2])})

    assert compare(difference("a", "b"), difference("a", "b")).is_equal
    assert "passed in another structure" in str(compare(difference("a", "b"), difference("b", "a")))
