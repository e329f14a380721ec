"""Published models, natively, against ONNX Runtime."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

import pirx
from tests.support.paddle_corpus import assert_outputs

pytest.importorskip("onnxruntime")
from tests.support.onnx_models import onnx_runtime

pytestmark = pytest.mark.slow


def test_minilm_agrees_at_several_sizes():
    path = pytest.importorskip("huggingface_hub").hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session, peer = pirx.Session(pirx.load_program(path), backend="native"), onnx_runtime(path)
    rng = np.random.default_rng(0)
    for shape in ((1, 1), (1, 9), (3, 37), (2, 128)):
        mask = (np.arange(shape[1]) < rng.integers(1, shape[1] + 1, (shape[0], 1))).astype(np.int64)
        inputs = rng.integers(0, 30000, shape), mask, rng.integers(0, 2, shape)
        assert_outputs(session.run(*inputs), peer(*inputs))


def test_silero_vad_agrees_on_both_branches_while_its_state_is_carried():
    package = importlib.util.find_spec("silero_vad")  # importing it would need PyTorch
    if package is None:
        pytest.skip("run `pip install --no-deps silero-vad`")
    path = Path(package.origin).parent / "data" / "silero_vad.onnx"
    session, peer = pirx.Session(pirx.load_program(path), backend="native"), onnx_runtime(path)
    rng = np.random.default_rng(0)
    for batch, rate, width in ((1, 16000, 576), (3, 16000, 576), (2, 8000, 288)):
        ours = theirs = np.zeros((2, batch, 128), np.float32)
        for step in range(6):
            voiced = np.sign(np.sin(np.arange(width) * 2 * np.pi * (110 + 9 * step) / rate)) * 0.1 * (step % 3)
            chunk = (voiced + rng.normal(0, 0.01, (batch, width))).astype(np.float32)
            got, wanted = session.run(chunk, ours, np.int64(rate)), peer(chunk, theirs, np.int64(rate))
            assert_outputs(got, wanted)
            ours, theirs = got[1], wanted[1]
        assert np.abs(theirs).max() > 0.1
