"""ONNX's ops that pirx builds from many primitives, beside ONNX Runtime: `python -m benchmarks.onnx_ops`."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import pirx
from benchmarks.peer import open_onnx
from benchmarks.timing import duration, race, table

RNG = np.random.default_rng(0)


def uniform(*shape, high=1):
    return RNG.uniform(0, high, shape).astype(np.float32)


def boxes(*shape, extent):
    corners = uniform(*shape, 2, high=extent)
    return np.concatenate([corners, corners + uniform(*shape, 2, high=extent / 4)], -1)


CASES = {
    "TopK, 50 of 50,000": (
        "(float[n,m] x) => (float[] y) <int64[1] k = {50}> { y, at = TopK(x, k) }",
        [uniform(1, 50_000)],
    ),
    "TopK, 5 of 1,000, 64 rows": (
        "(float[n,1000] x) => (float[] y) <int64[1] k = {5}> { y, at = TopK(x, k) }",
        [uniform(64, 1000)],
    ),
    **{
        f"STFT of 10 s, frames of {length}": (
            f"(float[1,n,1] x) => (float[] y) <int64 hop = {{160}}, int64 length = {{{length}}}> "
            f'{{ y = STFT(x, hop, "", length) }}',
            [uniform(1, 160_000, 1)],
        )
        for length in (400, 1024)
    },
    "NonMaxSuppression, 8,400 boxes, 20 classes": (
        "(float[1,n,4] b, float[1,c,n] s) => (int64[] y) <int64[1] most = {100}, float[1] overlap = {0.45}, "
        "float[1] least = {0.25}> { y = NonMaxSuppression(b, s, most, overlap, least) }",
        [boxes(1, 8400, extent=640), uniform(1, 20, 8400) ** 16],
    ),
    "RoiAlign, 200 boxes, 256 channels": (
        "(float[1,256,h,w] x, float[n,4] b, int64[n] i) => (float[] y) "
        "{ y = RoiAlign <output_height = 7, output_width = 7, sampling_ratio = 2> (x, b, i) }",
        [uniform(1, 256, 64, 64), boxes(200, extent=50), np.zeros(200, np.int64)],
    ),
}


def measure(name, path):
    text, inputs = CASES[name]
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> g {text}'), path)
    session = pirx.Session(pirx.load_program(path), backend="native", threads=1)
    ours, theirs = race(partial(session.run, *inputs), open_onnx(str(path), 1)(*inputs), seconds=1)
    return [name, duration(ours), duration(theirs), f"**{theirs / ours:.2f}**"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(table(["Op", "pirx", "ONNX Runtime", "Ratio"], [measure(name, Path(folder, "m.onnx")) for name in CASES]))
