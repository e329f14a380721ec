import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pirx
from pirx.ir import first_difference, parse_program
from tests.support.paddle_corpus import CORPUS, NAMES, assert_outputs, recorded_runs


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(CORPUS / "matmul_add", tmp_path / "m") / "model.json"


def normal(node):
    if isinstance(node, dict):
        return {key: normal(item) for key, item in node.items()}
    if isinstance(node, list):
        is_attributes = node and all(isinstance(item, dict) and "N" in item for item in node)
        return [normal(item) for item in (sorted(node, key=lambda item: item["N"]) if is_attributes else node)]
    return "NAN" if node == "NaN" else node


@pytest.mark.parametrize("name", NAMES)
def test_a_model_is_written_back_as_it_was_through_pirx_json(name, tmp_path):
    source = CORPUS / name / "model.json"
    pirx.serialize_program(pirx.load_program(source), tmp_path / "m.json")
    pirx.export(pirx.load_program(tmp_path / "m.json"), file_name=tmp_path / "back", file_format="PADDLE")
    assert normal(json.loads((tmp_path / "back.json").read_text())) == normal(json.loads(source.read_text()))
    weights = source.with_suffix(".pdiparams")
    assert (tmp_path / "back.pdiparams").exists() == weights.exists()
    assert not weights.exists() or (tmp_path / "back.pdiparams").read_bytes() == weights.read_bytes()


def test_a_model_opens_by_file_prefix_weights_or_folder(model):
    (model.parent / "config.json").write_text("{}")
    wanted = pirx.load_program(model)
    for path in (model.with_suffix(""), model.with_suffix(".pdiparams"), model.parent, str(model.parent)):
        assert first_difference(pirx.load_program(path), wanted, exact=True) is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor_reads_the_same(model, encoding):
    wanted = pirx.load_program(model)
    model.write_text(json.dumps(json.loads(model.read_text()), indent=4), encoding=encoding, newline="\r\n")
    assert first_difference(pirx.load_program(model), wanted, exact=True) is None


def test_a_layout_in_the_types_does_not_stop_a_model_running(model):
    model.write_text(model.read_text().replace('"NCHW"', '"NHWC"'))
    for inputs, outputs in recorded_runs(model.parent):
        assert_outputs(pirx.Session(pirx.load_program(model), backend="numpy").run(**inputs), outputs)


def test_a_model_with_no_weights_opens(model):
    model.with_suffix(".pdiparams").unlink()
    program = pirx.load_program(model)
    assert not program.parameters
    assert "pd_op.matmul" in str(program)


def test_edited_weights_are_written(model, tmp_path):
    program = pirx.load_program(model)
    name = min(program.parameters)
    program.parameters[name][...] = 7
    pirx.export(program, file_name=tmp_path / "edited.json", file_format="PADDLE")
    assert (pirx.load_program(tmp_path / "edited.json").parameters[name] == 7).all()
    program.parameters[name] = np.zeros(99, np.float32)
    with pytest.raises(pirx.PirxError, match=f"{name}.*99"):
        pirx.export(program, file_name=tmp_path / "edited.json", file_format="PADDLE")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-3], r"parameter '.*w_1'.*truncated"),
        (lambda data: data[:10], r"parameter '.*w_0'.*truncated"),
        (lambda data: data + b"\0", "another model's weights"),
        (lambda data: b"", "empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (lambda data: (CORPUS / "crnn_lstm" / "model.pdiparams").read_bytes(), r"parameter '.*w_0'.*declares"),
    ],
)
def test_damaged_weights_are_named(model, damage, message):
    weights = model.with_suffix(".pdiparams")
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(pirx.PirxError, match=f"model.pdiparams.*{message}"):
        pirx.load_program(model)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":4', '"version":9', "version 9"),
        ('"I":[{"%":', '"I":[{"%":9', "before it is defined"),
        ('"O":', '"Q":', "'O' is missing"),
        ('"N":"dtype"', '"N":"shape"', "two attributes named 'shape'"),
    ],
)
def test_a_damaged_program_is_named(model, old, new, message):
    model.write_text(model.read_text().replace(old, new))
    with pytest.raises(pirx.PirxError, match=f"model.json.*{message}"):
        pirx.load_program(model)


def test_an_attribute_that_json_cannot_spell_is_not_written(model):
    program = pirx.load_program(model)
    next(op for op in program.walk() if "place" in op.attrs).attrs["place"] = (float("inf"), 0, "")
    with pytest.raises(pirx.PirxError, match="cannot be written"):
        pirx.export(program, file_name=model, file_format="PADDLE")


def test_a_yield_at_the_top_level_is_refused(model):
    document = json.loads(model.read_text())
    document["program"]["regions"][0]["blocks"][0]["ops"].insert(-1, {"#": "2.yield", "A": [], "I": [], "O": []})
    model.write_text(json.dumps(document))
    with pytest.raises(pirx.PirxError, match="outside any branch or loop"):
        pirx.interop.lower(pirx.load_program(model))


def _places(node):
    for key, item in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(item, dict | list):
            yield from _places(item)


@given(st.data(), st.sampled_from([None, -7, 2**63, 1.5, "", "p", "1.if", [], {}, [[]], True]))
def test_any_one_change_gives_a_program_or_a_pirx_error(tmp_path_factory, data, value):
    document = json.loads((CORPUS / "list_append" / "model.json").read_text())
    places = list(_places(document))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    node[key] = value
    path = tmp_path_factory.getbasetemp() / "changed.json"
    path.write_text(json.dumps(document))
    try:
        pirx.load_program(path).verify()
    except pirx.PirxError as error:
        assert "changed.json" in str(error)


def test_primitives_are_refused_with_a_pointer_to_onnx(tmp_path):
    program = parse_program("program(%x: f32[2]) {\n %y = tanh(%x) : f32[2]\n return %y\n}")
    with pytest.raises(pirx.PirxError, match=r"tanh.*ONNX"):
        pirx.export(program, file_name=tmp_path / "m.json", file_format="PADDLE")
    assert not list(tmp_path.iterdir())


def test_an_export_never_takes_the_weights_of_another_model(model, tmp_path):
    program = pirx.load_program(model)
    with pytest.raises(pirx.PirxError, match=r"export it as net\.v1\.json"):
        pirx.export(program, file_name=tmp_path / "net.v1", file_format="PADDLE")
    for number in (1, 2):
        program.parameters[min(program.parameters)][...] = number
        pirx.export(program, file_name=tmp_path / f"net.v{number}.json", file_format="PADDLE")
    assert (pirx.load_program(tmp_path / "net.v1").parameters[min(program.parameters)] == 1).all()

    for name in ("old.pdmodel", "old.pdiparams"):
        (tmp_path / name).write_bytes(b"kept")
    with pytest.raises(FileExistsError, match=r"weights of old\.pdmodel"):
        pirx.export(program, file_name=tmp_path / "old.json", file_format="PADDLE")
    assert (tmp_path / "old.pdiparams").read_bytes() == b"kept"
