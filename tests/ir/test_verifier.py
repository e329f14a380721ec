"""Each rule, broken once."""

import pytest

from pirx.errors import ParseError, VerifyError
from pirx.ir import Operation, Signature, parse_program

HEAD = "program(%x: f32[n], %c: bool[], %k: i64[], %v: f32[3]) {"
BROKEN = {
    "unknown op 'tanhh'; did you mean 'tanh'": "%y = tanhh(%x) : f32[n]",
    "takes 1 operands, not 2": "%y = tanh(%x, %x) : f32[n]",
    "has 1 results, not 0": "tanh(%x)",
    "attributes are `axes`, but it has none": "%y = reduce_sum(%x) : f32[]",
    "attribute `axes` should be a list of integers": '%y = reduce_sum(%x, axes="0") : f32[]',
    "axis 1 is out of range": "%y = reduce_sum(%x, axes=[1]) : f32[]",
    "expected a float tensor": "%y = tanh(%k) : i64[]",
    "dtypes differ": "%y = add(%x, %k) : f32[n]",
    r"declared as f32\[4\], but the op gives f32\[3\]": "%y = tanh(%v) : f32[4]",
    r"declared as f32\[n\+1\]": "%y = tanh(%x) : f32[n+1]",
    "uses the size 'm', which is not in scope": "%y = tanh(%x) : f32[2*m]",
    "has no parameter 'w'": '%y = parameter(name="w", dtype="float32", shape=[]) : f32[]',
    "negative size": "%m = constant(value=i64[]{-1}) : i64[] %y = iota(%m) : i64[0]",
    "takes no regions": "%y = tanh(%x) : f32[n] { yield() }",
    "`yield` must be the last op": "yield(%x)",
    "must end in `yield`": "if(%c) { %y = tanh(%x) : f32[n] } { yield() }",
    "should have 2 regions, not 1": "if(%c) { yield() }",
    "predicate should be a bool tensor": "if(%k) { yield() } { yield() }",
    "should `yield` 1 values, but yields 0": "%y = if(%c) : f32[n] { yield(%x) } { yield() }",
    r"a region yields i64\[\]": "%y = if(%c) : f32[n] { yield(%x) } { yield(%k) }",
    "should take 0 arguments": "if(%c) { (%a: i64[]) yield() } { yield() }",
    "not defined before it": "if(%c) { %a = tanh(%x) : f32[n] yield() } { yield() } %y = tanh(%a) : f32[n]",
    "should have 2 operands, not 1": "%y = while(%c) : i64[] { (%a: i64[]) yield(%c, %a) }",
    "the next predicate and 1 values": "%y = while(%c, %k) : i64[] { (%a: i64[]) yield(%a) }",
    "the loop starts with": "%y = while(%c, %k) : f32[3] { (%a: f32[3]) yield(%c, %a) }",
    r"yields f32\[6\]": """%y = while(%c, %v) : f32[3] { (%a: f32[3])
        %b = concatenate(%a, %a, axis=0) : f32[6] yield(%c, %b) }""",
    "an absent operand": "%y = tanh(_) : f32[n]",
}


@pytest.mark.parametrize("message", BROKEN)
def test_rule(message):
    with pytest.raises(VerifyError, match=message):
        parse_program(f"{HEAD} {BROKEN[message]} return %x }}")


@pytest.mark.parametrize(
    "body",
    [
        "%y = tanh(%x) : f32[5]",  # not refuted
        "%y = while(%c, %x) : f32[r] { (%a: f32[m]) %b = concatenate(%a, %v, axis=0) : f32[m+3] yield(%c, %b) }",
        '%y = onnx.Odd(_, %x, any={"a":[1,null]}) : opaque<"map"> { (%a: f32[q+1]) }',
        "if(%c) { %m = constant(value=i64[]{-1}) : i64[] %y = iota(%m) : i64[0] yield() } { yield() }",
    ],
)
def test_allowed(body):
    assert len(parse_program(f"{HEAD} {body} return %x }}").global_block().ops) == 1


def test_dominance_outputs_and_signature():
    def fresh():
        return parse_program(f"{HEAD} %a = tanh(%x) : f32[n] %b = exp(%a) : f32[n] return %b }}")

    program = fresh()
    first, second = program.global_block().ops
    program.global_block().insert(second, before=first)
    with pytest.raises(VerifyError, match="uses %a, which is not defined before it"):
        program.verify()
    program = fresh()
    program.outputs = Operation("tanh", program.inputs[:1], [program.inputs[0].type]).results
    with pytest.raises(VerifyError, match="not defined at the top level"):
        program.verify()
    program = fresh()
    program.signature = Signature(updates=(2,))
    with pytest.raises(VerifyError, match=r"input 'k' is i64\[\], but is updated to f32\[n\]"):
        program.verify()


def test_use_def_chains_follow_edits():
    program = parse_program(f"{HEAD} %a = tanh(%x) : f32[n] %b = add(%a, %a) : f32[n] return %b }}")
    tanh, add = program.global_block().ops
    assert [tuple(use) for use in tanh.result(0).uses] == [(add, 0), (add, 1)]
    with pytest.raises(VerifyError, match="still used"):
        tanh.erase()
    tanh.result(0).replace_uses(tanh.operand_source(0))
    tanh.erase()
    assert [use.op for use in program.inputs[0].uses] == [add, add]
    program.verify()


@pytest.mark.parametrize(
    ("text", "message"),
    [("%y = tanh(%z) : f32[n]", "already defined"), ("%x = tanh(%x) : f32[n]", "defined twice"), ("%y = ", "expected")],
)
def test_bad_text(text, message):
    with pytest.raises(ParseError, match=message):
        parse_program(f"{HEAD} {text} }}")
