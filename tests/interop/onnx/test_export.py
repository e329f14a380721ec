"""Whole programs, exported, checked by ONNX, run in ONNX Runtime and imported again."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import pirx
from pirx.ir import Builder, parse_type
from tests.support import capture_cases
from tests.support.paddle_corpus import CORPUS, NAMES, assert_outputs, recorded_runs

pytest.importorskip("onnxruntime")
import onnx

from pirx.interop.onnx import writer
from tests.support.onnx_models import export_checked, onnx_runtime

pytestmark = pytest.mark.slow
VECTOR = pirx.Spec(["n"])


def runners(program, path, opset=None):
    export_checked(program, path, opset)
    return onnx_runtime(path), pirx.Session(pirx.load_program(path), backend="numpy").run


@pytest.mark.parametrize("opset", [14, 18])
@pytest.mark.parametrize("case", capture_cases.CASES, ids=lambda case: case.name)
def test_traced_programs_give_numpys_results(case, opset, tmp_path):
    program = pirx.trace(case.fn, *(pirx.Spec(*spec) for spec in case.specs))
    for run in runners(program, tmp_path / "m.onnx", opset):
        for arguments in case.samples:
            got, want = run(*arguments), capture_cases.expected(case, arguments)
            assert capture_cases.matches(got[0] if isinstance(got, list) and len(got) == 1 else got, want)


@pytest.mark.parametrize("name", NAMES)
def test_paddle_models_give_paddles_results(name, tmp_path):
    program = pirx.load_program(CORPUS / name)
    for run in runners(program, tmp_path / "m.onnx"):
        for inputs, outputs in recorded_runs(CORPUS / name):
            assert_outputs(run(*(inputs[value.name] for value in program.inputs)), outputs)


def test_grouped_attention_serves_every_length(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "grouped_attention.py"))
    for run in runners(pirx.trace(example["attention"], *example["SPECS"]), tmp_path / "m.onnx"):
        for arguments in example["samples"]():
            assert capture_cases.matches(run(*arguments), example["attention"](*arguments))


def test_names_dynamic_sizes_and_the_opset_are_kept(tmp_path):
    def step(image, state):
        state += 1
        return {"scores": image[:, ::2] * 2, "image": image}

    pirx.export(step, pirx.Spec(["batch", 4]), VECTOR, file_name=tmp_path / "m", file_format="onnx", opset=11)
    model = onnx.load(tmp_path / "m.onnx")
    assert model.opset_import[0].version == 11
    assert [entry.name for entry in model.graph.input] == ["image", "state"]
    assert [entry.name for entry in model.graph.output] == ["scores", "image_out", "state_out"]
    assert [dim.dim_param or dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim] == ["batch", 2]


def test_layers_stay_whole_and_broadcasts_stay_implicit(tmp_path):
    w, b = np.ones((20, 3, 3, 3), np.float32), np.arange(20, dtype=np.float32)

    def net(x):
        x = pirx.ops.max_pool(pirx.ops.relu(pirx.ops.conv(x, w, b, padding=1)), 2).mean((2, 3))
        return pirx.ops.softmax(pirx.ops.layer_norm(x, b, b))

    path = export_checked(pirx.trace(net, pirx.Spec(["n", 3, 8, 8])), tmp_path / "m.onnx")
    kinds = {node.op_type for node in onnx.load(path).graph.node}
    assert kinds >= {"Conv", "Relu", "MaxPool", "LayerNormalization", "Softmax"}
    assert not kinds & {"Expand", "Shape"}


def test_a_failed_check_fails_in_onnx_runtime_with_its_message(tmp_path):
    def checked(x):
        assert x.sum() < 10, "the sum is too large"
        if x.min() < 0:
            raise ValueError("a value is negative")
        return x + 1

    run = onnx_runtime(export_checked(pirx.trace(checked, VECTOR), tmp_path / "m.onnx"))
    assert run(np.float32([1, 2]))[0].tolist() == [2, 3]
    for x, message in (([5, 6], "too large"), ([-1], "is negative")):
        with pytest.raises(Exception, match=message):
            run(np.float32(x))


def nested(depth):
    builder = Builder()
    x, flag = builder.add_input(parse_type("f32[n]"), "x"), builder.add_input(parse_type("bool[]"), "flag")
    levels = builder.add_input(parse_type("bool[99]"), "levels")

    def level(left):
        if not left:
            return [builder.emit("negative", x)]
        condition = builder.emit("logical_and", flag, builder.emit("gather", levels, builder.size(left), axis=0))
        return builder.build_if(condition, lambda: level(left - 1), lambda: [x]).results

    builder.program.outputs = level(depth)
    return builder.program


def test_nesting_goes_as_deep_as_protobuf_allows(tmp_path):
    for run in runners(nested(31), tmp_path / "m.onnx"):
        assert_outputs(run(np.float32([1]), np.True_, np.ones(99, bool)), [np.float32([-1])])
    with pytest.raises(pirx.PirxError, match="more than 31 deep"):
        pirx.export(nested(32), file_name=tmp_path / "deep.onnx")
    assert not (tmp_path / "deep.onnx").exists()


def test_what_the_opset_lacks_is_refused_by_name_and_line(tmp_path):
    program = pirx.trace(lambda i, x: (i & 3, np.nextafter(x, 0)), pirx.Spec(["n"], "int64"), VECTOR)
    with pytest.raises(pirx.PirxError, match=r"test_export.py:\d+: BitwiseAnd needs opset 18(.|\n)*`nextafter`"):
        pirx.export(program, file_name=tmp_path / "m.onnx", opset=17)
    for opset in (10, 999, "18"):
        with pytest.raises(pirx.PirxError, match="`opset` should be from 11"):
            pirx.export(program, file_name=tmp_path / "m.onnx", opset=opset)


def test_large_weights_go_to_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_INLINE_BYTES", 10_000)
    a, b = np.random.default_rng(0).normal(size=(2, 50, 50)).astype(np.float32)
    program = pirx.trace(lambda x: np.tanh(x @ a) @ b, pirx.Spec(["n", 50]))
    for run in runners(program, tmp_path / "m.onnx"):
        assert_outputs(run(a[:3]), [np.tanh(a[:3] @ a) @ b])
    (data,) = tmp_path.glob("m.onnx.*.data")
    assert (tmp_path / "m.onnx").stat().st_size < 1000 < data.stat().st_size


def test_an_export_spares_the_data_of_a_renamed_model(tmp_path, monkeypatch):
    def export(number):
        weights = np.full(1000, number, np.float32)
        pirx.export(lambda x: x * weights, pirx.Spec([]), file_name=tmp_path / "m.onnx")

    monkeypatch.setattr(writer, "MAX_INLINE_BYTES", 0)
    export(2)
    (tmp_path / "m.onnx").rename(tmp_path / "old.onnx")
    export(3)
    export(4)
    for name, number in (("old.onnx", 2), ("m.onnx", 4)):
        assert set(pirx.Session(pirx.load_program(tmp_path / name), "numpy").run(1.0)) == {number}
    assert len(list(tmp_path.glob("*.data"))) == 2
