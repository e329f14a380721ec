import numpy as np
import pytest
from hypothesis import given, settings

import pirx
from pirx import interop, legacy, passes
from pirx.errors import VerifyError
from pirx.ir import Builder, first_difference, parse_program
from pirx.ops.composites import network
from pirx.ops.tensor import building
from tests.support.aliasing import aliasing_program
from tests.support.programs import input_sets, programs

PASSES = [
    passes.simplify,
    passes.fold_constants,
    passes.eliminate_dead_code,
    passes.eliminate_common_subexpressions,
    passes.hoist_loop_invariants,
]


def check_pass(run_pass, before, after=None):
    program = parse_program(before)
    result = run_pass(program)
    result.verify()
    assert first_difference(result, parse_program(after or before)) is None, str(result)
    assert first_difference(program, parse_program(before)) is None


def check_values_are_kept(program, argument_sets):
    sessions = []
    for run_pass in PASSES:
        result = run_pass(program)
        result.verify()
        sessions.append(pirx.Session(result, "numpy"))
    for arguments in argument_sets:
        expected = pirx.Session(program, "numpy").run(*arguments)
        for session in sessions:
            np.testing.assert_equal(session.run(*arguments), expected)


@settings(max_examples=40)
@given(programs())
def test_every_pass_keeps_every_bit(program):
    check_values_are_kept(program, input_sets(program))


@pytest.mark.parametrize("seed", range(15))
def test_every_pass_keeps_lists_and_growing_arrays(seed):
    program, arguments = aliasing_program(seed)
    check_values_are_kept(program, arguments[:3])


def test_transposes_merge_and_cancel():
    check_pass(
        passes.simplify,
        """program(%x: f32[n,2,3]) {
          %0 = transpose(%x, perm=[1,0,2]) : f32[2,n,3]
          %1 = transpose(%0, perm=[0,2,1]) : f32[2,3,n]
          %2 = transpose(%1, perm=[2,0,1]) : f32[n,2,3]
          return %1, %2 }""",
        """program(%x: f32[n,2,3]) {
          %0 = transpose(%x, perm=[1,2,0]) : f32[2,3,n]
          return %0, %x }""",
    )


def test_float_identities_that_nan_or_zero_would_break_stay():
    text = """program(%x: f32[n]) {
      %zero = constant(value=f32[]{0.0}) : f32[]
      %0 = multiply(%x, %zero) : f32[n]
      %1 = add(%x, %zero) : f32[n]
      %2 = divide(%x, %x) : f32[n]
      return %0, %1, %2 }"""
    check_pass(passes.simplify, text)


def test_a_known_condition_picks_its_branch():
    check_pass(
        passes.fold_constants,
        """program(%x: f32[n]) {
          %a = constant(value=f32[]{2.0}) : f32[]
          %b = multiply(%a, %a) : f32[]
          %c = less(%a, %b) : bool[]
          %y = if(%c) : f32[n] {
            %0 = add(%x, %b) : f32[n]
            yield(%0) } { yield(%x) }
          return %y }""",
        """program(%x: f32[n]) {
          %b = constant(value=f32[]{4.0}) : f32[]
          %0 = add(%x, %b) : f32[n]
          return %0 }""",
    )


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_fault_that_folding_proves_waits_until_it_runs(backend):
    program = parse_program("""program(%x: f32[4], %go: bool[]) {
      %sizes = constant(value=i64[1]{5}) : i64[1]
      %size = reshape(%sizes) : i64[]
      %y = if(%go) : f32[m] {
        %0 = reshape(%x, %size) : f32[k]
        yield(%0) } { yield(%x) }
      return %y }""")
    session = pirx.Session(passes.simplify(program), backend)
    assert session.run([1, 2, 3, 4], False).shape == (4,)
    with pytest.raises(ValueError, match="cannot reshape an array of 4 elements into one of 5"):
        session.run([1, 2, 3, 4], True)


def test_folding_never_makes_a_large_constant():
    text = """program() {
      %n = constant(value=i64[]{1000000000000}) : i64[]
      %0 = iota(%n) : i64[1000000000000]
      return %0 }"""
    check_pass(passes.simplify, text)


def test_repeats_are_shared_only_where_the_first_is_in_scope():
    before = """program(%x: f32[n], %c: bool[]) {
      %0 = tanh(%x) : f32[n]
      %y = if(%c) : f32[n] {
        AGAIN
        %2 = exp(%1) : f32[n]
        yield(%2) } { yield(%x) }
      %3 = exp(%0) : f32[n]
      return %y, %3 }"""
    after = before.replace("AGAIN", "").replace("%1", "%0")
    check_pass(passes.eliminate_common_subexpressions, before.replace("AGAIN", "%1 = tanh(%x) : f32[n]"), after)


def test_dead_carried_values_go_and_checks_stay():
    check_pass(
        passes.eliminate_dead_code,
        """program(%x: f32[], %go: bool[]) {
          %a, %b = while(%go, %x, %x) : f32[], f32[] { (%p: f32[], %q: f32[])
            %0 = exp(%p) : f32[]
            %1 = less(%q, %x) : bool[]
            check(%1, error="ValueError", message="no")
            yield(%go, %0, %q) }
          return %x }""",
        """program(%x: f32[], %go: bool[]) {
          %b = while(%go, %x) : f32[] { (%q: f32[])
            %1 = less(%q, %x) : bool[]
            check(%1, error="ValueError", message="no")
            yield(%go, %q) }
          return %x }""",
    )


def test_only_what_cannot_fault_leaves_a_loop():
    check_pass(
        passes.hoist_loop_invariants,
        """program(%x: f32[n], %i: i64[], %go: bool[]) {
          %a, %same = while(%go, %x, %x) : f32[n], f32[n] { (%p: f32[n], %q: f32[n])
            %0 = exp(%q) : f32[n]
            %1 = gather(%0, %i, axis=0) : f32[]
            %2 = add(%p, %1) : f32[n]
            yield(%go, %2, %q) }
          return %a, %same }""",
        """program(%x: f32[n], %i: i64[], %go: bool[]) {
          %0 = exp(%x) : f32[n]
          %a = while(%go, %x) : f32[n] { (%p: f32[n])
            %1 = gather(%0, %i, axis=0) : f32[]
            %2 = add(%p, %1) : f32[n]
            yield(%go, %2) }
          return %a, %x }""",
    )


TWICE_NEGATED = """program(%x: f32[n], %c: bool[]) {
  %y = if(%c) : f32[n] {
    %0 = negative(%x) : f32[n]
    %1 = negative(%0) : f32[n]
    yield(%1) } { yield(%x) }
  return %y }"""


def test_a_users_rule_reaches_into_regions():
    @passes.rewrite("negative")
    def cancel(op, builder):
        inner = op.operands[0].produced_by("negative")
        return inner.operands[0] if inner else None

    after = "program(%x: f32[n], %c: bool[]) { %y = if(%c) : f32[n] { yield(%x) } { yield(%x) } return %y }"
    check_pass(lambda program: passes.apply_rewrites(program, [cancel]), TWICE_NEGATED, after)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda op, b: b.emit("negative", *op.operands), "still applies to <negative op> after 32 rewrites"),
        (lambda op, b: b.emit("isnan", *op.operands), r"of type f32\[n\], with bool\[n\]"),
        (lambda op, b: 1, "should return a value or None"),
    ],
)
def test_a_wrong_rule_is_named(rule, message):
    with pytest.raises(VerifyError, match=f"the rule `<lambda>` .*{message}"):
        passes.apply_rewrites(parse_program(TWICE_NEGATED), [passes.rewrite("negative")(rule)])


def test_a_function_that_is_not_made_a_rule_is_refused():
    def keep(op, builder):
        return None

    with pytest.raises(TypeError, match="takes the names of ops"):
        passes.rewrite(keep)
    with pytest.raises(TypeError, match="is not a rule: decorate"):
        passes.apply_rewrites(parse_program(TWICE_NEGATED), [keep])


@pytest.mark.parametrize(
    "change",
    [
        passes.simplify,
        passes.fold_constants,
        passes.eliminate_dead_code,
        passes.eliminate_common_subexpressions,
        passes.hoist_loop_invariants,
        lambda program: passes.apply_rewrites(program, []),
        interop.lower,
        interop.cut,
        lambda program: interop.rename(program, {}),
        lambda program: interop.fix_input_shapes(program, {}),
    ],
)
def test_what_is_not_a_program_is_named(change):
    with pytest.raises(TypeError, match=r"not a function: use pirx\.trace"):
        change(lambda x: x)
    with pytest.raises(TypeError, match=r"not a LegacyProgram: use pirx\.legacy\.to_pir"):
        change(legacy.LegacyProgram())


def test_a_small_result_that_needs_a_huge_padding_is_not_folded():
    builder, size = Builder(), 10**13
    with building(builder):
        builder.program.outputs = [network.max_pool(np.ones((1, 1, 1), np.float32), size, size, size // 2).value]
    assert "max_pool" in str(pirx.inspector.describe(passes.simplify(builder.program)))
