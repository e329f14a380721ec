import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import pirx
from pirx.errors import ArgumentError, ArgumentTypeError, LimitError, VerifyError
from pirx.ir import ABSENT, Block, Location, OpaqueType, Operation, Region, first_difference, parse_program
from pirx.ir.types import DTYPES, PREDICATE
from pirx.serialize.schema import json_schema
from pirx.testing import assert_round_trip
from tests.support.formatters import through_doubles

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/schema/pirx-1.schema.json").read_text())

LOOP = """
program(%x: f32[n] grad, %go: bool[]) {
  .result {"kind":"dict","keys":["b","a"],"items":["*",{"kind":"tuple","items":["*"]}]}
  %y = while(%go, %x) : f32[n] grad at "halve.py:2" { (%x.1: f32[n] grad)
    %x.2 = tanh(%x.1) : f32[n] grad at "halve.py:3"
    yield(%go, %x.2)
  }
  return %y, %go
}"""

texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=6) | st.sampled_from(["$tensor", "$$", "a: b", "%"])
tensors = st.sampled_from(list(DTYPES.values())).flatmap(
    lambda dtype: hnp.arrays(dtype, hnp.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=20))
)
trees = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.just("\udc80") | tensors,
    lambda inner: st.lists(inner, max_size=3).map(tuple) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def holding(attrs):
    program = pirx.Program()
    program.global_block().insert(Operation("other.op", attrs=attrs))
    return program


def reloaded(program, path, **options):
    pirx.serialize_program(program, path, **options)
    return pirx.deserialize_program(path)


@given(attrs=st.dictionaries(texts, trees, max_size=3), name=texts, parameter=tensors)
def test_any_foreign_program_survives_even_a_json_formatter(tmp_path_factory, attrs, name, parameter):
    program = pirx.Program()
    program.metadata, program.parameters = attrs, {name: parameter, "__metadata__": np.ones(200)}
    body = Block([OpaqueType(name)])
    body.insert(Operation("other.yield", [ABSENT, body.args[0]]))
    op = Operation("other.op", [ABSENT], [OpaqueType(name)] * 2, attrs, [Region(body)], Location(name))
    op.result(0).name = op.result(1).name = name
    op.result(1).needs_gradient = True
    program.outputs = program.global_block().insert(op).results
    path = tmp_path_factory.getbasetemp() / "foreign.json"
    assert str(reloaded(program, path)) == str(program)
    jsonschema.validate(json.loads(path.read_bytes(), parse_constant=pytest.fail), SCHEMA)
    through_doubles(path)
    assert first_difference(pirx.deserialize_program(path), program, exact=True) is None


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_every_bit_of_a_float_survives(tmp_path, dtype):
    info = np.finfo(dtype)
    special = np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0, info.max, info.smallest_subnormal, 7.038531e-26], dtype)
    noise = np.frombuffer(np.random.default_rng(0).bytes(200 * 1024), dtype).reshape(200, -1)
    program = holding({"special": special, "noise": tuple(noise)})
    assert first_difference(reloaded(program, tmp_path / "m.json"), program) is None
    assert [path.name for path in tmp_path.iterdir()] == ["m.json"]


def test_attributes_that_compare_equal_stay_apart(tmp_path):
    program = pirx.Program()
    for value in (0, 0.0, -0.0, False, (1,), (1.0,), (True,), np.zeros(1, "i4"), np.zeros(1, "f4"), np.zeros((), "f4")):
        program.global_block().insert(Operation("other.op", attrs={"value": value}))
    assert first_difference(reloaded(program, tmp_path / "m.json"), program) is None


def test_the_file_has_one_op_a_line(tmp_path):
    pirx.serialize_program(parse_program(LOOP), tmp_path / "m.json")
    assert (tmp_path / "m.json").read_text().splitlines()[5:] == [
        '  "ops": [',
        '    {"op": "while", "in": ["%go", "%x"], "out": ["%y: f32[n] grad"], "loc": "halve.py:2", "regions": [',
        '      {"args": ["%x.1: f32[n] grad"], "ops": [',
        '        {"op": "tanh", "in": ["%x.1"], "out": ["%x.2: f32[n] grad"], "loc": "halve.py:3"},',
        '        {"op": "yield", "in": ["%go", "%x.2"]}',
        "      ]}",
        "    ]}",
        "  ]",
        "}",
    ]


def test_compact_is_the_same_document(tmp_path):
    program = parse_program(LOOP)
    assert_round_trip(program)
    pirx.serialize_program(program, tmp_path / "a.json")
    pirx.serialize_program(program, tmp_path / "b.json", readable=False)
    document = json.loads((tmp_path / "a.json").read_bytes())
    assert (tmp_path / "b.json").read_text() == json.dumps(document, separators=(",", ":"))


def test_untrainable_drops_the_marks_for_good(tmp_path):
    program = parse_program(LOOP)
    loaded = reloaded(program, tmp_path / "m.json", trainable=False)
    assert all(value.stop_gradient for value in loaded.global_block().values())
    assert not reloaded(loaded, tmp_path / "again.json").trainable
    assert program.trainable and not program.outputs[0].stop_gradient


def test_deserialize_fills_a_given_program(tmp_path):
    pirx.serialize_program(parse_program(LOOP), str(tmp_path / "new" / "folder" / "m.json"), 1)
    target = holding({})
    assert pirx.deserialize_program(tmp_path / "new/folder/m.json", target, 1) is target
    assert str(target) == str(parse_program(LOOP))


def test_large_tensors_of_any_layout_go_to_the_weights_once(tmp_path):
    tied = np.arange(600.0).reshape(20, 30).T
    program = holding({"value": np.arange(300, dtype="i4")})
    program.parameters = {"a": tied, "b": tied, "swapped": np.arange(600, dtype=">f4"), "edge": np.ones(256, "f4")}
    loaded = reloaded(program, tmp_path / "m.json")
    assert sorted(pirx.load(tmp_path / "m.safetensors")) == ["a", "constant.2", "swapped"]
    for name, array in program.parameters.items():
        np.testing.assert_array_equal(loaded.parameters[name], array)
        assert loaded.parameters[name].flags.writeable


def nested_ifs(depth):
    program = pirx.Program()
    go = program.global_block().add_arg(PREDICATE, "go")
    block = program.global_block()
    for level in range(depth):
        then, otherwise = Block(), Block()
        block.insert(Operation("if", [go], regions=[Region(then), Region(otherwise)]))
        for closed in (block, otherwise) if level else (otherwise,):
            closed.insert(Operation("yield"))
        block = then
    block.insert(Operation("yield"))
    return program


def test_nesting_is_saved_up_to_the_limit(tmp_path):
    assert_round_trip(nested_ifs(100))
    with pytest.raises(LimitError, match="100 deep"):
        pirx.serialize_program(nested_ifs(101), tmp_path / "m.json")


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(ArgumentTypeError, match="set cannot be saved"):
        pirx.serialize_program(holding({"a": {1}}), tmp_path / "m.json")
    with pytest.raises(ArgumentError, match=r"pir_version 2 is unknown \(known versions: 1\)"):
        pirx.serialize_program(holding({}), tmp_path / "m.json", pir_version=2)
    with pytest.raises(ArgumentTypeError, match=r"pirx\.trace"):
        pirx.serialize_program(np.tanh, tmp_path / "m.json")
    stray = holding({})
    stray.outputs = parse_program(LOOP).inputs
    with pytest.raises(VerifyError, match="%x"):
        pirx.serialize_program(stray, tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


def test_the_published_schema_is_current():
    assert json_schema() == SCHEMA, "run: python -m pirx.serialize.schema > docs/schema/pirx-1.schema.json"
