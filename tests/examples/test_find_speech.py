import runpy
from pathlib import Path

import numpy as np
import pytest

import pirx

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples" / "find_speech.py"


def syllables(seconds):
    """A buzz through two moving resonances, which passes for a voice."""
    time = np.arange(int(16_000 * seconds)) / 16_000
    pitch, mouth = 120 + 30 * np.sin(5 * time), np.sin(2 * np.pi * 3 * time)
    phase, sound = 2 * np.pi * np.cumsum(pitch) / 16_000, 0
    for harmonic in range(1, 30):
        peaks = (
            np.exp(-(((harmonic * pitch - at) / 150) ** 2)) for at in (550 + 200 * mouth, 1500 - 500 * mouth, 2600)
        )
        sound = sound + np.sin(harmonic * phase) * (0.1 + sum(peaks)) / harmonic
    return 9000 * sound * (1.2 + np.sin(2 * np.pi * 4 * time))


def test_the_saved_stream_agrees_with_onnx_runtime_piece_by_piece(tmp_path):
    onnxruntime, example = pytest.importorskip("onnxruntime"), runpy.run_path(str(EXAMPLE))
    example["main"](tmp_path)
    assert (tmp_path / "speech" / "model.bin").exists()
    peer = onnxruntime.InferenceSession(example["model_file"]())
    plain = example["Detector"](lambda *given: peer.run(None, dict(zip(("input", "state", "sr"), given, strict=True))))
    session, changes = pirx.Session(pirx.load_program(tmp_path / "speech.json")), []
    sound = np.concatenate([np.zeros(8000), syllables(1.5), np.zeros(16_000)]).astype(np.int16)
    for piece in np.split(sound, [100, 7000, 7001, 30_000]):
        (times, chances), wanted = session.run(piece), plain.feed(piece)
        np.testing.assert_array_equal(times, wanted[0])
        np.testing.assert_allclose(chances, wanted[1], atol=1e-4)
        changes += times.tolist()
    assert len(changes) >= 2
