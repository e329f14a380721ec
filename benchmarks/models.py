"""Whole models beside ONNX Runtime."""

import ctypes
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

import pirx
from benchmarks import networks
from benchmarks.peer import open_onnx
from benchmarks.timing import Row, duration, race, table
from pirx.interop.paddle.weights import encode_weights, stored_types
from pirx.native.build.sources import source_files
from pirx.native.target import AVX2, host_target, supported_targets
from pirx.ops.interpreter import Observer, interpret
from pirx.runtime import as_primitives
from pirx.runtime.native import host_compiler


@dataclass
class Model:
    name: str
    path: Path
    """What pirx opens."""
    onnx: Path
    inputs: list
    goal: float
    runs_on_two_threads: bool = False


def _with_random_weights(source, folder):
    """A copy of a Paddle graph, with weights that keep its activations of moderate size."""
    folder.mkdir(exist_ok=True)
    path = Path(shutil.copyfile(source / "model.json", folder / "model.json"))
    types, rng = stored_types(pirx.load_program(path)), np.random.default_rng(0)

    def random(shape):
        if len(shape) < 2:
            return rng.uniform(0.4, 0.9, shape)
        return rng.standard_normal(shape) / math.sqrt(shape[0] if len(shape) == 2 else math.prod(shape[1:]))

    arrays = {name: random(type_.shape).astype(type_.dtype) for name, type_ in types.items()}
    path.with_suffix(".pdiparams").write_bytes(b"".join(encode_weights(arrays, types)))
    return path


def _convert_with_paddle2onnx(path):
    """Paddle's own converter, since pirx's export would spell out ops that ONNX Runtime has kernels for."""
    code = "import sys, paddle2onnx; paddle2onnx.export(*sys.argv[1:], opset_version=17, optimize_tool='None')"
    files = [path.with_suffix(suffix) for suffix in (".json", ".pdiparams", ".onnx")]
    done = subprocess.run([sys.executable, "-c", code, *files], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr}\nThe PP-OCRv5 rows need `pip install --no-deps paddle2onnx`.")


def all_models(folder, paddle_models):
    from huggingface_hub import hf_hub_download

    rng = np.random.default_rng(0)

    def generated(name, network, shape, goal, runs_on_two_threads=False):
        path = folder / f"{network.__name__}.onnx"
        networks.save(network, shape, path)
        return Model(name, path, path, [rng.standard_normal(shape, np.float32)], goal, runs_on_two_threads)

    yield generated("LeNet", networks.lenet, (1, 1, 28, 28), 3.0)
    yield generated("ResNet-18", networks.resnet18, (1, 3, 224, 224), 1.7, True)
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    tokens = rng.integers(1000, 20_000, (1, 128))
    yield Model("MiniLM-L6, 128 tokens", path, path, [tokens, np.ones_like(tokens), np.zeros_like(tokens)], 1.35, True)
    yield generated("MobileNetV2", networks.mobilenet_v2, (1, 3, 224, 224), 1.0)
    yield generated("MobileNetV3-Large", networks.mobilenet_v3, (1, 3, 224, 224), 1.0)
    readers = [("det", "detection", (640, 640), 1.0), ("rec", "recognition", (48, 320), 1.3)]
    for kind, name, size, goal in readers * bool(paddle_models):
        path = _with_random_weights(paddle_models / f"ppocrv5_mobile_{kind}", folder / kind)
        _convert_with_paddle2onnx(path)
        image = rng.standard_normal((1, 3, *size), np.float32)
        yield Model(f"PP-OCRv5 {name}, {size[0]} x {size[1]}", path, path.with_suffix(".onnx"), [image], goal)


class _OperationCounter(Observer):
    """Counts a multiplication and an addition for each term of a direct convolution or a matrix product."""

    total = 0

    def on_op(self, op, values):
        if op.name in ("matmul", "conv", "conv_transpose"):
            x, w, result = (values[value] for value in (*op.operands, op.result()))
            terms = x.shape[-1] if op.name == "matmul" else w[0].size
            self.total += 2 * terms * (x if op.name == "conv_transpose" else result).size


def _peak_meter():
    """A function that does nothing but fused multiply-adds, and how many operations one call does."""
    library = ctypes.CDLL(host_compiler()[0].library([], Path(__file__).with_name("peak.c").read_text()))
    library.spin.restype = ctypes.c_int64

    def spin():
        return library.spin(ctypes.c_int64(10**6), ctypes.byref(ctypes.c_float(0.5)))

    return spin, spin()


def _checked(model, program, threads, expected):
    session = pirx.Session(program, "native", threads)
    np.testing.assert_allclose(session.run(*model.inputs), expected, rtol=0, atol=1e-4 * abs(expected).max())
    return lambda: session.run(*model.inputs)


def _footprint(runtime, path, inputs):
    command = [sys.executable, "-m", "benchmarks.footprint", runtime, path, inputs]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=Path(__file__).parents[1]).stdout)


def measure(folder, paddle_models):
    """The rows of the main table, and a table of what else each model costs."""
    rows, threaded, costs = [], [], []
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, PIRX_CACHE_DIR=cache):
        start = time.perf_counter()
        host_compiler()[0].library([name for name in source_files() if name.endswith(".c")])
        kernels, (spin, spun) = time.perf_counter() - start, _peak_meter()
        for model in all_models(folder, paddle_models):
            program, theirs = pirx.load_program(model.path), open_onnx(model.onnx, 1)(*model.inputs)
            start = time.perf_counter()
            pirx.Session(program, "native")
            compiling = time.perf_counter() - start
            contenders = [_checked(model, program, 1, theirs()), theirs, spin]
            if host_target() != AVX2 and AVX2 in supported_targets():
                with mock.patch.dict(os.environ, PIRX_ISA=AVX2.name):
                    narrow_spin, narrow_spun = _peak_meter()
                    contenders += _checked(model, program, 1, theirs()), narrow_spin
            ours, peer, spinning, *narrow = race(*contenders, seconds=6)
            rows.append(Row(model.name, "ONNX Runtime", ours, peer, model.goal))
            if model.runs_on_two_threads:
                pair = _checked(model, program, 2, theirs()), open_onnx(model.onnx, 2)(*model.inputs)
                threaded.append(
                    Row(f"{model.name}, two threads", "ONNX Runtime", *race(*pair, seconds=7, pause=0.1), 1.0)
                )
                del pair
            interpret(as_primitives(program), model.inputs, observer=(counter := _OperationCounter()))
            share = counter.total / ours / (spun / spinning)
            costs.append([model.name, f"{share:.0%} of {spun / spinning / 1e9:.0f} GFLOP/s"])
            costs[-1] += (
                f"{counter.total / narrow[0] / (narrow_spun / narrow[1]):.0%}" if narrow else "",
                duration(compiling),
            )
            costs[-1] += _opening_and_memory(model, folder / "inputs.npz")
    header = [
        "Model",
        "Share of FMA peak",
        "The same with AVX2",
        "First compile",
        "Load file",
        "Cached Session",
        "ONNX Runtime opens",
    ]
    text = table([*header, "Peak memory", "ONNX Runtime's"], costs)
    return (
        rows + threaded,
        f"{text}\n\nBuilding every kernel, once for each compiler and processor: {duration(kernels)}.",
    )


def _opening_and_memory(model, inputs):
    np.savez(inputs, *model.inputs)
    turns = [
        [_footprint(*side, inputs) for side in (("pirx", model.path), ("onnxruntime", model.onnx))] for _ in range(3)
    ]
    ours, theirs = (
        {key: np.median([turn[key] for turn in side]) for key in side[0]} for side in zip(*turns, strict=True)
    )
    times = map(duration, (ours["load"], ours["session"], theirs["session"]))
    return [*times, f"{ours['peak'] / 1e6:.0f} MB", f"{theirs['peak'] / 1e6:.0f} MB"]
