import subprocess
import sys

import numpy as np
import pytest

import pirx
from pirx.ir import first_difference

onnx = pytest.importorskip("onnx")
from tests.support.onnx_models import save_text  # noqa: E402

BRANCHING = """g (float[batch, ?, 2] x, float[?] y, bool c) => (float[batch, ?, 2] z) <float[2] w = {1, 2}> {
    z = If(c) <then_branch = a () => (float[batch, ?, 2] p) { p = Mul(x, w) },
               else_branch = b () => (float[batch, ?, 2] q) { q = Clip(x, , y) }>
}"""


@pytest.fixture
def model(tmp_path):
    return save_text(BRANCHING, tmp_path / "m.onnx")


def test_ops_stay_foreign_and_subgraphs_become_regions(model):
    program = pirx.load_program(model)
    assert [str(value.type) for value in program.inputs] == ["f32[batch,x_1,2]", "f32[y_0]", "bool[]"]
    assert [op.name for op in program.walk()] == ["parameter", "onnx.If", "onnx.Mul", "yield", "onnx.Clip", "yield"]
    assert program.signature.output_names == ("z",)


def test_a_model_survives_pirx_json(model, tmp_path):
    program = pirx.load_program(model)
    pirx.serialize_program(program, tmp_path / "m.json")
    assert first_difference(pirx.load_program(tmp_path / "m.json"), program, exact=True) is None


def test_a_model_is_known_by_its_content_under_any_name(model):
    assert "onnx.If" in str(pirx.load_program(model.rename(model.with_suffix(".bin"))))


def test_local_functions_are_inlined(tmp_path):
    text = """g (float[2] x) => (float[2] y) { y = local.twice(x) }
    <domain: "local", opset_import: ["" : 18]> twice (a) => (b) { b = Add(a, a) }"""
    assert [op.name for op in pirx.load_program(save_text(text, tmp_path / "m.onnx")).walk()] == ["onnx.Add"]


def test_nodes_out_of_order_are_sorted_and_a_cycle_is_refused(tmp_path):
    text = """g (float[2] x, bool c) => (float[2] z) {
        z = If(c) <then_branch = a () => (float[2] p) { p = Neg(q) q = Abs(y) },
                   else_branch = b () => (float[2] r) { r = Identity(x) }>
        y = Add(x, x)
    }"""
    program = pirx.load_program(save_text(text, tmp_path / "m.onnx"))
    assert pirx.Session(program, "numpy").run(np.float32([1, -2]), True).tolist() == [-2, -4]
    for wrong, message in (
        ("Add(x, z)", "cycle"),
        ("Add(x, w)", "'w', which nothing defines"),
        ("Abs(x) y = Neg(x)", "two"),
    ):
        with pytest.raises(pirx.PirxError, match=message):
            pirx.load_program(save_text(text.replace("Add(x, x)", wrong), tmp_path / "m.onnx"))


def test_a_parameter_that_lowering_relies_on_is_a_constant_everywhere(tmp_path):
    text = """g (float[2] x) => (float[2] z) <float two = {2}, float p = {1.5}> {
        a = Mul(x, two) b = Pow(a, two) z = Pow(b, p)
    }"""
    lowered = pirx.interop.lower(pirx.load_program(save_text(text, tmp_path / "m.onnx")))
    assert list(lowered.parameters) == ["p"]
    assert pirx.Session(lowered, "numpy").run(np.float32([1, 2])).tolist() == pytest.approx([8, 64])


def external(model, location):
    proto = onnx.load(model)
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], location, 0, 8)
    proto.graph.initializer[0].ClearField("raw_data")
    path = model.parent / "inner" / "m.onnx"
    path.parent.mkdir()
    path.write_bytes(proto.SerializeToString())
    return path


def test_external_data_is_read_and_must_be_whole(model):
    path = external(model, "w.bin")
    path.with_name("w.bin").write_bytes(np.float32([3, 4]).tobytes())
    assert pirx.load_program(path).parameters["w"].tolist() == [3, 4]
    path.with_name("w.bin").write_bytes(b"1234")
    with pytest.raises(pirx.PirxError, match=r"m\.onnx"):
        pirx.load_program(path)


@pytest.mark.parametrize("location", ["../w.bin", "..\\w.bin", "{folder}/w.bin", "link.bin", "up/w.bin", ""])
def test_external_data_comes_only_from_the_models_folder(model, location):
    model.with_name("w.bin").write_bytes(bytes(8))
    path = external(model, location.format(folder=model.parent))
    path.with_name("link.bin").symlink_to(model.with_name("w.bin"))
    path.with_name("up").symlink_to(model.parent)
    with pytest.raises(pirx.PirxError, match="inside its folder"):
        pirx.load_program(path)


def test_a_model_opens_through_the_symlinks_of_a_download_cache(model):
    blob = external(model, "w.bin")
    blob.with_name("0123").write_bytes(np.float32([3, 4]).tobytes())
    snapshot = model.parent / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "w.bin").symlink_to(blob.with_name("0123"))
    assert pirx.load_program(snapshot).parameters["w"].tolist() == [3, 4]


def test_every_truncation_is_refused(model):
    data = model.read_bytes()
    for length in range(len(data)):
        model.write_bytes(data[:length])
        with pytest.raises(pirx.PirxError, match=r"m\.onnx.*(truncated|empty)"):
            pirx.load_program(model)


def test_changed_bytes_give_a_program_or_a_pirx_error(model):
    data, rng = model.read_bytes(), np.random.default_rng(0)
    for position in range(len(data)):
        model.write_bytes(data[:position] + rng.bytes(1) + data[position + 1 :])
        try:
            pirx.interop.lower(pirx.load_program(model)).verify()
        except pirx.PirxError as error:
            assert str(error)


def test_without_the_package_the_error_says_what_to_install(model):
    code = "import sys, pirx; sys.modules['onnx'] = None; pirx.load_program(sys.argv[1])"
    stderr = subprocess.run([sys.executable, "-c", code, model], capture_output=True, text=True).stderr
    assert "MissingDependencyError" in stderr
    assert "pip install" in stderr
