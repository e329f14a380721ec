"""The peak memory of converting and running one large model: `python -m benchmarks.large_model [GIGABYTES]`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

WIDTH = 4096
LAYER_BYTES = WIDTH * WIDTH * 4


def write_model(folder, layers):
    """Dense layers as exporters write them: every other one has its weights transposed."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    with open(folder / "weights.data", "wb") as data:
        for at in range(layers):
            weights.append(TensorProto(name=f"w{at}", dims=[WIDTH, WIDTH], data_type=TensorProto.FLOAT))
            weights[-1].data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights.data", "offset": data.tell(), "length": LAYER_BYTES}.items():
                weights[-1].external_data.add(key=key, value=str(value))
            data.write((rng.random((WIDTH, WIDTH), np.float32) - 0.5) / 16)
            kind, attrs = ("Gemm", {"transB": 1}) if at % 2 else ("MatMul", {})
            nodes.append(helper.make_node(kind, [f"x{at}", f"w{at}"], [f"y{at}"], **attrs))
            nodes.append(helper.make_node("Tanh", [f"y{at}"], [f"x{at + 1}"]))
    ends = ([helper.make_tensor_value_info(f"x{at}", TensorProto.FLOAT, ["n", WIDTH])] for at in (0, layers))
    model = helper.make_model(
        helper.make_graph(nodes, "dense", *ends, weights), opset_imports=[helper.make_opsetid("", 18)]
    )
    onnx.save(model, folder / "external.onnx")
    np.savez(folder / "inputs.npz", x0=rng.random((2, WIDTH), np.float32))


def report(folder, layers, command, *options):
    start, arguments = time.perf_counter(), [sys.executable, "-m", "pirx", *command.split(), *options]
    _, status, usage = os.wait4(subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    share = usage.ru_maxrss * 1024 / (layers * LAYER_BYTES)
    print(f"| `pirx {command}` | {share:.2f} | {time.perf_counter() - start:.1f} |")


def main(gigabytes=2.0):
    layers = round(float(gigabytes) * 2**30 / LAYER_BYTES)
    print("| Command | Peak memory, over the size of the weights | Seconds |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        write_model(Path(name), layers)
        for command in (
            "convert external.onnx model.json",
            "convert model.json back.onnx",
            "convert back.onnx back.json",
            "convert model.json package --to lite",
        ):
            report(name, layers, command)
        for command in ("run back.onnx", "run model.json"):
            report(name, layers, command, "--inputs", "inputs.npz")


if __name__ == "__main__":
    main(*sys.argv[1:])
