import numpy as np
import pytest
from hypothesis import given, settings

import pirx
from pirx.inspector.analysis import Dataflow
from pirx.inspector.overview import Overview
from pirx.inspector.sources import Sources
from pirx.ir import Location, parse_program
from pirx.ops.interpreter import Observer, interpret
from tests.support.inspected import HALVE, HALVE_SOURCE, command, written
from tests.support.programs import input_sets, programs


def listed(text, why=None, folders=()):
    program = parse_program(text)
    lines = Overview(program, why, Sources(program, folders)).lines()
    return [" ".join(line.split()) for line in lines]


def findings(text):
    return [(finding.op.name, finding.message) for finding in Overview(parse_program(text)).findings]


def test_the_summary_and_the_listing(tmp_path):
    (tmp_path / "halve.py").write_text(HALVE_SOURCE)
    lines = listed(HALVE, folders=[tmp_path])
    assert lines[:4] == [
        "format pirx, pir_version 1",
        "inputs %x: f32[n], %limit: i64[]",
        "outputs %y: f32[n], %count: i64[]",
        "parameters none",
    ]
    assert lines[4].startswith("ops 14 (constant 3, yield 3, less 2,") and lines[5] == "nesting depth 2"
    assert ("body carries %x.1: f32[n], %i: i64[] captures %half, %one, %limit") in lines
    assert "then captures %x.1, %half" in lines
    assert "%x.2 = multiply(%x.1, %half) : f32[n] # halve.py:5 x = x * 0.5" in lines
    assert not findings(HALVE)


def test_why_follows_conditions_but_not_the_other_carried_value():
    of_count, of_y = ("\n".join(listed(HALVE, why)[8:]) for why in ("%count", "y"))
    assert "%again = less" in of_count and "input %limit" in of_count
    assert "multiply" not in of_count and "input %x" not in of_count
    assert all(name in of_y for name in ("%big = greater", "multiply", "%again = less", "%i.1 = add"))
    with pytest.raises(pirx.PirxError, match=r"no value '%cont'; similar: %count"):
        listed(HALVE, "%cont")


def test_a_carried_value_that_only_feeds_itself_is_dead():
    dead = {name for name, message in findings(HALVE.replace("return %y, %count", "return %count"))}
    assert dead == {"constant", "reduce_sum", "greater", "if"}


def test_describe_takes_either_program_type():
    program = parse_program(HALVE)
    assert "multiply" not in str(pirx.inspector.describe(program, why="%count")).partition("\n\n")[2]
    assert pirx.inspector.describe(pirx.legacy.from_pir(program)).to_json()["op_counts"]["while"] == 1


def test_a_check_keeps_what_it_tests_alive():
    text = 'program(%x: f32[]) { %n = isnan(%x) : bool[]  check(%n, message="", error="ValueError")  return %x }'
    assert not findings(text)


def test_constant_conditions():
    always = HALVE.replace("greater(%peak, %half)", "greater(%half, %half)")
    assert ("if", "constant condition: always false, so `then` never runs") in findings(always)
    never = HALVE.replace("less(%zero, %limit)", "less(%one, %zero)")
    assert findings(never) == [("while", "constant condition: always false, so the body never runs")]
    once = HALVE.replace("less(%i.1, %limit)", "less(%one, %zero)")
    assert findings(once) == [("while", "constant condition: the body runs once at most")]


@pytest.mark.parametrize(
    "edits",
    [
        {"yield(%again": "yield(%go"},
        {"less(%i.1, %limit)": "less(%one, %limit)"},
        {"less(%i.1, %limit)": "less(%i, %limit)", "%x.3, %i.1)": "%x.3, %i)"},
    ],
)
def test_a_loop_whose_condition_never_changes(edits):
    text = HALVE
    for old, new in edits.items():
        text = text.replace(old, new)
    assert [name for name, message in findings(text) if "never changes" in message] == ["while"]


def test_parameters_whose_weights_are_absent_are_still_counted():
    text = 'program() { %w = builtin.parameter(parameter_name="w") : f32[2,3]  return %w }'
    assert "parameters 1 tensor, 24 bytes, but the weights are not at hand" in listed(text)


def test_a_paddle_array_depends_on_the_writes_to_it():
    text = """
    program(%x: f32[], %go: bool[]) {
      %items = pd_op.create_array() : opaque<"array">
      pd_op.while(%go) {
        %unused = pd_op.array_write_(%items, %x) : opaque<"array">
        %again = pd_op.array_length(%items) : bool[]
        cf.yield(%again)
      }
      %y = pd_op.array_to_tensor(%items) : f32[1]
      return %y
    }"""
    assert not findings(text)
    assert any("array_write_(" in line for line in listed(text, "%y"))


class Poisoner(Observer):
    def __init__(self, ops):
        self.ops = ops

    def on_op(self, op, values):
        if (
            op in self.ops
            and getattr(values[op.result()], "shape", None) is not None
            and values[op.result()].dtype == float
        ):
            values[op.result()] = np.full_like(values[op.result()], np.nan)


@given(programs())
@settings(max_examples=40)
def test_spoiling_every_op_outside_a_slice_leaves_its_value_alone(program):
    needed = Dataflow(program).needed_by(program.outputs[:1])
    others = {op for op in program.walk() if op not in needed and op.results}
    arrays = next(input_sets(program))
    np.testing.assert_array_equal(
        interpret(program, arrays, observer=Poisoner(others))[0], interpret(program, arrays)[0]
    )


def test_a_location_is_never_followed_out_of_the_folder(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "outside.py").write_text("private = 1\n")
    (tmp_path / "models" / "link.py").symlink_to(tmp_path / "outside.py")
    sources = Sources(pirx.Program(), [tmp_path / "models"])
    for name in ("../outside.py", str(tmp_path / "outside.py"), "link.py", "*.py"):
        assert sources.line(Location(name, 1)) == ""
    assert Sources(pirx.Program(), [tmp_path]).line(Location("outside.py", 1)) == "private = 1"


def test_source_that_has_changed_since_tracing_is_withheld(tmp_path):
    function, path = written(tmp_path, "def f(x):\n    return np.tanh(x)"), tmp_path / "user.py"
    program, original = pirx.trace(function, 1.0), path.read_text()
    pirx.export(function, 1.0, file_name=tmp_path / "m.json")
    path.write_bytes(original.replace("\n", "\r\n").encode())
    assert "return np.tanh(x)" in command("inspect", tmp_path / "m.json").out
    path.write_text("# new\n" * 9)
    views = [pirx.inspector.describe(program), pirx.debug(program, 1.0), pirx.inspector.compare(program, program)]
    shown = [show(view) for view in views for show in (str, lambda v: v.to_html(), lambda v: str(v.to_json()))]
    for text in (*shown, command("inspect", tmp_path / "m.json").out):
        assert "user.py has changed since the program was traced" in text and "# new" not in text
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "user.py").write_text(original)
    assert "return np.tanh(x)" in command("inspect", tmp_path / "m.json", "--source", tmp_path / "old").out


def test_two_traced_files_of_one_name_are_not_mixed_up(tmp_path):
    (tmp_path / "other").mkdir()
    inner = written(tmp_path / "other", "def f(x):\n    return np.sin(x)")
    outer = written(tmp_path, "def f(x):\n    return np.cos(inner(x))")
    outer.__globals__["inner"] = inner
    pirx.export(outer, 1.0, file_name=tmp_path / "m.json")
    out = command("inspect", tmp_path / "m.json").out
    assert "user.py is the name of several traced files" in out and "np.cos" not in out
    page = pirx.inspector.describe(pirx.trace(outer, 1.0)).to_html()
    assert "np.sin(x)" in page and "np.cos(inner(x))" in page


def test_long_attributes_can_be_listed_in_full(tmp_path):
    builder = pirx.ir.Builder()
    builder.program.outputs = [builder.constant(np.arange(30) * 1001), builder.constant(np.arange(50))]
    pirx.serialize_program(builder.program, tmp_path / "m.json")
    cut, full = (command("inspect", tmp_path / "m.json", *more).out for more in ((), ["--full"]))
    assert all(end in full and end not in cut for end in (",29029}", "48 49]"))
