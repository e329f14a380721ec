import subprocess
import sys

import numpy as np
import pytest

import pirx
from tests.support.inspected import command
from tests.support.paddle_corpus import CORPUS, assert_outputs, recorded_runs

MODEL = CORPUS / "matmul_add" / "model.json"


def test_paddle_goes_to_pirx_json_and_back(tmp_path):
    assert command("convert", MODEL.parent, tmp_path / "m.json")[0] == 0
    assert '"pirx"' in (tmp_path / "m.json").read_text()
    assert command("convert", tmp_path / "m.json", tmp_path / "back" / "inference", "--to", "paddle")[0] == 0
    assert pirx.load_program(tmp_path / "back").structurally_equal(pirx.load_program(MODEL))


def test_the_edits_combine(tmp_path):
    source = pirx.load_program(MODEL)
    product = next(op for op in source.walk() if op.name == "pd_op.matmul").result()
    width = source.inputs[0].type.shape[1]
    edits = ["--cut-outputs", f"%{product.name}", "--input-shape", f"x=5,{width}", "--rename", f"x=a,{product.name}=b"]
    assert command("convert", MODEL, tmp_path / "m.json", *edits, "--lower")[0] == 0
    program = pirx.load_program(tmp_path / "m.json")
    assert [op.name for op in program.walk()] == ["parameter", "matmul"]
    assert (program.inputs[0].name, program.signature.output_names) == ("a", ("b",))
    assert program.outputs[0].type.shape == (5, product.type.shape[1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.bin", "--to"),
        ("m.json --to caffe", "JSON, ONNX, PADDLE"),
        ("m.json --opset 13", "for the ONNX format"),
        ("m.json --check", "--check is for ONNX"),
        ("m.json --input-shape x", "name=1,3"),
        ("m.json --input-shape x=1,2.5", "sizes such as"),
        ("m.json --cut-outputs nothing", "no top-level value named 'nothing'"),
        ("m.json --rename y=z", "no input or output named 'y'"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, errors = command("convert", MODEL, *arguments.split())
    assert status == 2
    assert message in errors
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_paddle_loop_becomes_onnx_with_no_paddle_installed(tmp_path):
    pytest.importorskip("onnxruntime")
    from tests.support.onnx_models import onnx_runtime

    code = "import sys; sys.modules['paddle'] = None; from pirx.cli import main; main()"
    folder = CORPUS / "greedy_decoder"
    subprocess.run([sys.executable, "-c", code, "convert", folder / "model.json", tmp_path / "m.onnx"], check=True)
    assert "onnx.Loop" in str(pirx.load_program(tmp_path / "m.onnx"))
    for inputs, outputs in recorded_runs(folder):
        assert_outputs(onnx_runtime(tmp_path / "m.onnx")(*inputs.values()), outputs)


@pytest.mark.slow
def test_check_prints_each_outputs_error_and_fails_on_a_difference(tmp_path):
    pytest.importorskip("onnxruntime")
    status, report, _ = command("convert", CORPUS / "list_append", tmp_path / "m.onnx", "--check")
    assert (status, report.count("largest error")) == (0, 3)
    # ONNX Runtime's MaxPool passes over a NaN, which pirx's keeps.
    pirx.export(lambda x: pirx.ops.max_pool(x, 2), pirx.Spec([1, 1, 4]), file_name=tmp_path / "pool.json")
    np.savez(tmp_path / "in.npz", x=np.float32([[[np.nan, 1, 2, np.nan]]]))
    status, report, _ = command(
        "convert", tmp_path / "pool.json", tmp_path / "m.onnx", "--check", "--inputs", tmp_path / "in.npz"
    )
    assert status == 1
    assert "DIFFERENT" in report


def test_lowering_keeps_the_first_values_of_the_state(tmp_path):
    total = np.float32([1, 2])

    def step(x):
        total[:] += x
        return 2 * total

    pirx.export(step, pirx.Spec([2]), file_name=tmp_path / "m.json")
    assert command("convert", tmp_path / "m.json", tmp_path / "low.json", "--lower")[0] == 0
    session = pirx.Session(pirx.load_program(tmp_path / "low.json"), "numpy")
    assert [session.run(np.float32([1, 1])).tolist() for _ in range(2)] == [[4, 6], [6, 8]]


@pytest.mark.slow
def test_a_complex_program_is_checked_as_pairs(tmp_path):
    pirx.export(lambda x: x * (1 + 2j), pirx.Spec([3], "complex64"), file_name=tmp_path / "m.json")
    status, out, _ = command("convert", tmp_path / "m.json", tmp_path / "m.onnx", "--check")
    assert status == 0 and "f32[3,2]" in out
