import copy
import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pirx
from pirx.errors import VerifyError
from pirx.ir import parse_program
from pirx.legacy import LegacyProgram, from_pir, to_pir
from pirx.legacy.executor import run_legacy
from pirx.legacy.program import move_content, version_of
from pirx.ops.interpreter import interpret
from pirx.testing import assert_same_program
from tests.support.programs import input_sets, programs

BRANCH = """
program(%x: f32[6,1], %y: f32[6,1]) {
  %0 = less(%x, %y) : bool[6,1]
  %z = if(%0) : f32[6,1] {
    %1 = add(%x, %y) : f32[6,1]
    yield(%1)
  } {
    %2 = tanh(%x) : f32[6,1]
    yield(%2)
  }
  return %z
}"""


def both_ways(legacy, feed, fetch_list=None):
    """What the legacy executor gives, once the translation is seen to give the same."""
    direct = run_legacy(legacy, feed, fetch_list)
    translated = interpret(to_pir(legacy, fetch_list), [np.asarray(feed[name]) for name in legacy.inputs])
    for a, b in zip(direct, translated, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)
    return direct


def op(block, kind, out, *operands, **attrs):
    inputs = dict(zip("XY", operands, strict=False))
    block.append_op(kind, inputs, {"Out": out}, attrs)
    return out


def filled(block, name, value, dtype="int64", shape=(1,)):
    return op(block, "fill_constant", block.create_var(name, shape, dtype), shape=shape, value=value, dtype=dtype)


def test_a_branch_prints_in_the_legacy_form():
    lines = str(from_pir(parse_program(BRANCH))).splitlines()
    assert lines[0] == "{ // block_idx:0  parent_idx:-1  forward_idx:-1  backward_idx:-1"
    assert lines[3] == "    var tmp_0 : LOD_TENSOR.shape(6, 1).dtype(bool).stop_gradient(True)"
    assert [line.strip() for line in lines[9:17]] == [
        "",
        "{Out=['tmp_0']} = less_than(inputs={X=['x'], Y=['y']})",
        "{Out=['branch_0.tmp']} = conditional_block(inputs={Cond=['tmp_0'], Input=['x', 'y']}, sub_block = block[1])",
        "{Out=['logical_not_0.tmp']} = logical_not(inputs={X=['tmp_0']})",
        "{Out=['branch_1.tmp']} = conditional_block(inputs={Cond=['logical_not_0.tmp'], Input=['x']}, "
        "sub_block = block[2])",
        "{Out=['cast_0.tmp']} = cast(inputs={X=['tmp_0']}, out_dtype = 'int32')",
        "{Out=['z']} = select_input(inputs={Mask=['cast_0.tmp'], X=['branch_1.tmp', 'branch_0.tmp']})",
        "}",
    ]
    assert "    {Out=['tmp_2']} = tanh(inputs={X=['x']})" in lines


def test_a_wide_predicate_faults_on_the_legacy_executor_too():
    x = np.ones((6, 1), np.float32)
    with pytest.raises(ValueError, match=r"6 elements.*\.all\(\)"):
        run_legacy(from_pir(parse_program(BRANCH)), {"x": x, "y": x})


@given(programs())
def test_generated_programs_agree_in_all_three_forms(program):
    legacy = from_pir(program)
    assert_same_program(to_pir(legacy), program)
    for arrays in input_sets(program):
        results = both_ways(legacy, dict(zip(legacy.inputs, arrays, strict=True)))
        for got, want in zip(results, interpret(program, arrays), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_carried_values_that_swap_are_assigned_at_once():
    program = parse_program("""
    program(%a: i64[], %b: i64[], %go: bool[], %stop: bool[]) {
      %p, %q, %r = while(%go, %a, %b, %go) : i64[], i64[], bool[] { (%x: i64[], %y: i64[], %again: bool[])
        %s = add(%x, %y) : i64[]
        yield(%again, %s, %x, %stop)
      }
      return %p, %q
    }""")
    assert both_ways(from_pir(program), {"a": 5, "b": 3, "go": True, "stop": False}) == [13, 8]


def nested_net():
    legacy = LegacyProgram()
    top = legacy.global_block()
    init, sums = legacy.create_input("init", [3, 3]), legacy.create_input("sums", [3, 3])
    i, j, two, three = (filled(top, name, value) for name, value in zip("ijab", (0, 0, 2, 3), strict=True))
    ones = filled(top, "ones", 1.0, "float32", (3,))
    go = op(top, "less_than", top.create_var("go", [1], "bool"), i, two)
    outer = legacy.create_block()
    inner = legacy.create_block(outer)
    inner_go = op(outer, "less_than", outer.create_var("go_on", [1], "bool"), j, three)
    op(inner, "elementwise_add", init, init, ones)
    op(inner, "assign", sums, op(inner, "elementwise_add", inner.create_var("total", [3, 3]), sums, init))
    op(inner, "less_than", inner_go, op(inner, "increment", j, j), three)
    outer.append_op("while", {"Condition": inner_go, "X": [init, sums, j]}, {"Out": [sums]}, {"sub_block": inner})
    op(outer, "elementwise_add", sums, sums, init)
    op(outer, "less_than", go, op(outer, "increment", i, i, step=1.0), two)
    top.append_op("while", {"Condition": go}, {}, {"sub_block": outer})
    legacy.outputs = ["init", "sums"]
    return legacy


def test_nested_loops_that_overwrite_outer_variables():
    init, sums = np.random.default_rng(0).random((2, 3, 3), np.float32)
    results = both_ways(nested_net(), {"init": init, "sums": sums}, ["init", "sums", "j", "go"])
    j = 0
    for _ in range(2):
        while j < 3:
            init, j = init + 1, j + 1
            sums = sums + init
        sums = sums + init
    for got, want in zip(results, (init, sums, [3], [False]), strict=True):
        np.testing.assert_array_equal(got, want)
    pirx.testing.assert_round_trip(to_pir(nested_net()))


def test_a_name_still_means_the_last_value_after_a_round_trip():
    feed = dict.fromkeys(["init", "sums"], np.ones((3, 3), np.float32))
    assert both_ways(from_pir(to_pir(nested_net())), feed, ["i", "j"]) == [2, 3]


def test_split_concat_matmul_and_a_large_fill():
    legacy = LegacyProgram()
    top = legacy.global_block()
    x = legacy.create_input("x", [-1, 5])
    halves = op(top, "split", [top.create_var("a"), top.create_var("b")], x, num=2)
    wide = op(top, "concat", top.create_var("wide"), halves, axis=-1)
    op(top, "matmul_v2", top.create_var("y"), wide, filled(top, "w", 0.5, "float32", (200, 10)), trans_y=True)
    op(top, "split", [top.create_var("c"), top.create_var("d")], x, axis=1, sections=[-1, 2])
    data = np.arange(20, dtype=np.float32).reshape(4, 5)
    y, c = both_ways(legacy, {"x": data}, ["y", "c"])
    np.testing.assert_array_equal(y, np.hstack(np.split(data, 2)) @ np.full((10, 200), 0.5))
    np.testing.assert_array_equal(c, data[:, :3])
    for run in (lambda: run_legacy(legacy, {"x": data[:3]}), lambda: interpret(to_pir(legacy), [data[:3]])):
        with pytest.raises(ValueError, match="add up to 2, not 3"):
            run()


def random_legacy(rng):
    """Any mix of overwritten, shadowed and never-assigned variables, in and out of the usual branch pattern."""
    legacy = LegacyProgram()
    top = legacy.global_block()
    for name in "ab":
        legacy.create_input(name, (), "int64")
    for name, dtype in {"c": "int64", "d": "int64", "p": "bool", "q": "bool", "m": "int32"}.items():
        top.create_var(name, (), dtype)
    op(top, "less_than", "p", "a", "b")

    def number():
        return rng.choice("aaabbbcd")

    def sub_block(block, depth):
        inner = legacy.create_block(block)
        if rng.random() < 0.2:
            filled(inner, "b", 7, shape=())
        fill(inner, depth + 1)
        return inner

    def fill(block, depth):
        for _ in range(rng.randint(1, 3)):
            kind, target = rng.randrange(7 if depth < 2 else 3), rng.choice("abcd")
            if kind == 0:
                op(block, "elementwise_sub", target, number(), number())
            elif kind == 1:
                op(block, "assign", target, number())
            elif kind == 2:
                op(block, "less_than", rng.choice("pq"), number(), number())
            elif kind == 3:
                go, count = block.create_var(f"go{len(legacy.blocks)}", (), "bool"), f"n{len(legacy.blocks)}"
                op(block, "assign", go, "p")
                filled(block, count, 2, shape=())
                body = sub_block(block, depth)
                op(body, "cast", go, op(body, "increment", count, count, step=-1), out_dtype="bool")
                block.append_op("while", {"Condition": go}, {}, {"sub_block": body})
            else:
                block.append_op("conditional_block", {"Cond": "p"}, {}, {"sub_block": sub_block(block, depth)})
                if kind > 4:
                    fresh = [block.create_var(f"{stem}{len(legacy.blocks)}", (), "bool") for stem in ("not", "mask")]
                    negated = op(block, "logical_not", rng.choice(["q", fresh[0], fresh[0]]), "p")
                    block.append_op("conditional_block", {"Cond": negated}, {}, {"sub_block": sub_block(block, depth)})
                    mask = op(block, "cast", rng.choice(["m", fresh[1]]), "p", out_dtype="int32")
                    for _ in range(rng.randrange(3)):
                        inputs = {"Mask": mask, "X": [number(), number()]}
                        block.append_op("select_input", inputs, {"Out": rng.choice("abcd")})

    fill(top, 0)
    legacy.outputs = ["a", "b", *rng.sample(["c", "d", "p", "q"], rng.randrange(2))]
    return legacy


@settings(max_examples=400)
@given(st.integers(0, 2**32))
def test_translation_keeps_the_meaning_of_any_use_of_variables(seed):
    legacy = random_legacy(random.Random(seed))
    for feed in ({"a": 2, "b": 9}, {"a": 5, "b": -1}):
        try:
            run_legacy(legacy, feed)
        except UnboundLocalError:
            with pytest.raises(pirx.PirxError, match="read before anything assigns it"):
                interpret(to_pir(legacy), [np.int64(item) for item in feed.values()])
        else:
            both_ways(legacy, feed)


@pytest.mark.parametrize(
    ("kind", "attrs", "message"),
    [
        ("tanhh", {}, "did you mean 'tanh'"),
        ("increment", {"stride": 2}, "no attribute 'stride'"),
        ("elementwise_add", {}, "takes 2 inputs, not 1"),
        ("concat", {"axis": 3}, "axis 3 is out of range"),
    ],
)
def test_a_bad_op_is_shown_by_executor_and_translation(kind, attrs, message):
    legacy = LegacyProgram()
    x = legacy.create_input("x", [2])
    op(legacy.global_block(), kind, x, x, **attrs)
    for attempt in (lambda: to_pir(legacy), lambda: run_legacy(legacy, {"x": [1, 2]})):
        with pytest.raises(VerifyError, match=rf"{message}.*\n.*= {kind}\("):
            attempt()


def test_mistakes_in_building():
    legacy = nested_net()
    with pytest.raises(ValueError, match="no variable 'total' in block 0"):
        op(legacy.global_block(), "assign", "sums", "total")
    with pytest.raises(VerifyError, match="parent is block 0"):
        legacy.global_block().append_op("while", {"Condition": "go"}, {}, {"sub_block": 2})


@pytest.mark.parametrize("translates", [False, True])
def test_both_executors_refuse_the_same_feeds(translates):
    ones = np.ones((3, 3), np.float32)
    for feed, message in (
        ({"init": ones}, "`sums` is missing"),
        ({"init": ones[:2], "sums": ones}, r"`init` should be f32\[3,3\]"),
        ({"init": ones.astype(float), "sums": ones}, r"`init` should be f32\[3,3\].*64"),
    ):
        flags = pirx.flags.guard(enable_pir_api=False, enable_pir_in_executor=translates)
        with flags, pytest.raises(pirx.PirxError, match=message):
            pirx.static.Executor("numpy").run(nested_net(), feed)


def test_the_version_changes_with_every_edit():
    legacy = nested_net()
    versions = [version_of(legacy)]
    assert version_of(legacy) == versions[0]
    for edit in (
        lambda: op(legacy.block(2), "increment", "j", "j"),
        legacy.outputs.pop,
        lambda: move_content(nested_net(), legacy),
    ):
        edit()
        assert version_of(legacy) not in versions
        versions.append(version_of(legacy))
    assert legacy.block(1).program is legacy


@given(programs())
@settings(max_examples=10)
def test_copies_are_equal_and_independent(program):
    legacy = from_pir(program)
    for other in (copy.deepcopy(legacy), *(pickle.loads(pickle.dumps(legacy, n)) for n in range(2, 6))):
        assert str(other) == str(legacy)
        assert_same_program(to_pir(other), program)
        assert other.global_block().program is other


def test_saving_a_legacy_program_names_the_flag_and_both_ways_out(tmp_path):
    with pirx.flags.guard(enable_pir_api=False), pytest.raises(TypeError) as caught:
        pirx.serialize_program(nested_net(), tmp_path / "m.json")
    assert str(caught.value).splitlines() == [
        "`serialize_program` needs a Program here, but received a LegacyProgram.",
        "FLAGS_enable_pir_api is False (set by `flags.guard`); "
        "it decides which type `static.Program()` and `trace` give.",
        "Build and use the program with FLAGS_enable_pir_api=True, or convert it with `pirx.legacy.to_pir`.",
    ]
