import itertools

import numpy as np
import pytest

import pirx

pytest.importorskip("onnx")
from tests.support.onnx_models import onnx_runtime, save_text

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)


def paired(z):
    return np.stack([z.real, z.imag], -1) if np.iscomplexobj(z) else z[..., None]


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    ("function", "attributes", "parts"),
    [
        (np.fft.fft, "inverse=0", 2),
        (np.fft.fft, "inverse=0", 1),
        (np.fft.ifft, "inverse=1", 2),
        (np.fft.rfft, "onesided=1", 1),
        (np.fft.irfft, "inverse=1, onesided=1", 2),
    ],
)
def test_dft_agrees_with_numpy_at_every_length(function, attributes, parts, backend, tmp_path):
    text = f"m (double[2,n,3,{parts}] x, int64 length) => (double y) {{ y = DFT <axis=1, {attributes}> (x, length) }}"
    session = pirx.Session(pirx.load_program(save_text(text, tmp_path / "m.onnx")), backend)
    for size, length in itertools.product((1, 4, 7), (1, 2, 5, 8, 13)):
        x = RNG.normal(size=(2, size, 3, parts))
        signal = x[..., 0] + 1j * x[..., 1] if parts == 2 else x[..., 0]
        np.testing.assert_allclose(session.run(x, length), paired(function(signal, length, 1)), atol=1e-12, strict=True)
    with pytest.raises(pirx.PirxError):
        session.run(x, 0)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("onesided", [0, 1])
def test_stft_agrees_with_onnx_runtime(onesided, backend, tmp_path):
    text = f"""m (float[b,n,1] x, int64 hop, float[w] window) => (float[b,f,k,2] y) {{
        y = STFT <onesided={onesided}> (x, hop, window)
    }}"""
    path = save_text(text, tmp_path / "m.onnx")
    session, peer = pirx.Session(pirx.load_program(path), backend), onnx_runtime(path)
    for size, hop, width in ((40, 5, 16), (23, 3, 7), (8, 9, 8)):
        arguments = RNG.normal(size=(2, size, 1)).astype("f"), np.int64(hop), np.hanning(width).astype("f")
        np.testing.assert_allclose(session.run(*arguments), peer(*arguments)[0], atol=1e-4, strict=True)
    with pytest.raises(ValueError, match="7 samples is shorter than a frame of 8"):
        session.run(arguments[0][:, :7], *arguments[1:])
