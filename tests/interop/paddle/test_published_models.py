"""PaddleOCR's graphs, with random weights, against Paddle. PIRX_PADDLE_MODELS names the folder that holds them."""

import os
from pathlib import Path

import numpy as np
import pytest

import pirx
from pirx.interop.paddle.weights import stored_types
from tests.support.inspected import command
from tests.support.paddle_corpus import assert_outputs

FOLDER = os.environ.get("PIRX_PADDLE_MODELS")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not FOLDER, reason="PIRX_PADDLE_MODELS is not set")]
#: The gain of each model's convolutions, and two input shapes.
MODELS = {
    "slanet": (1.6, (1, 3, 96, 96), (2, 3, 64, 128)),
    "ppocrv5_mobile_rec": (1.6, (1, 3, 48, 96), (2, 3, 48, 160)),
    "ppocrv5_server_rec": (1.41, (1, 3, 48, 96), (2, 3, 48, 160)),
    "pplcnet_x1_0_doc_ori": (1.6, (1, 3, 224, 224), (2, 3, 224, 224)),
    "ppocrv5_mobile_det": (1.0, (1, 3, 64, 96), (2, 3, 128, 64)),
    "uvdoc": (1.0, (1, 3, 64, 96), (1, 3, 100, 80)),
}


def with_random_weights(name, folder):
    program, rng = pirx.load_program(Path(FOLDER) / name), np.random.default_rng(0)
    for parameter, type_ in stored_types(program).items():
        shape = type_.shape
        if len(shape) > 1:
            gain, fan_in = (MODELS[name][0], np.prod(shape[1:])) if len(shape) == 4 else (1, shape[0])
            array = rng.normal(0, gain / np.sqrt(fan_in), shape)
        else:
            array = (
                rng.uniform(0.9, 1.1, shape) if "w_0" in parameter or "w_2" in parameter else rng.normal(0, 0.02, shape)
            )
        program.parameters[parameter] = array.astype(type_.dtype)
    pirx.export(program, file_name=folder / "m.json", file_format="PADDLE")
    return program


@pytest.mark.parametrize("backend", ["numpy", "native", "onnx"])
@pytest.mark.parametrize("name", MODELS)
def test_a_published_graph_agrees_with_paddle(name, backend, tmp_path):
    from tests.support.onnx_models import export_checked, onnx_runtime
    from tests.support.paddle_peer import predict

    program, rng = with_random_weights(name, tmp_path), np.random.default_rng(1)
    is_exported = backend == "onnx"
    run = (
        onnx_runtime(export_checked(program, tmp_path / "m.onnx"))
        if is_exported
        else pirx.Session(program, backend).run
    )
    for shape in MODELS[name][1:]:
        x, other = rng.normal(size=(2, *shape)).astype(np.float32)
        wanted = predict(tmp_path / "m", [x])
        scale = np.abs(wanted[0]).max()
        assert_outputs(run(x), wanted, atol=1e-4 * scale)
        assert np.abs(predict(tmp_path / "m", [other])[0] - wanted[0]).max() > 1e-2 * scale, "it ignores its input"


def test_debug_shows_the_loop_and_the_branch_of_slanet(tmp_path):
    with_random_weights("slanet", tmp_path)
    status, report, _ = command("debug", str(tmp_path / "m.json"), "--random-inputs", "--input-shape", "x=1,3,64,64")
    assert status == 0
    assert "501 trips" in report
    assert "then 0  else 501" in report
