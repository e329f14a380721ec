"""Quantized models beside ONNX Runtime and float32, and WebAssembly beside onnxruntime-web."""

import functools
import json
import logging
import shutil
import subprocess
from pathlib import Path

import numpy as np

import pirx
from benchmarks import networks
from benchmarks.peer import open_onnx
from benchmarks.timing import Row, race


def _minilm(file):
    """Its path, and 128 tokens."""
    from huggingface_hub import hf_hub_download

    ids = np.random.default_rng(0).integers(1000, 20_000, (1, 128))
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
    return path, [ids, np.ones_like(ids), np.zeros_like(ids)]


def _bound(program, inputs):
    session = pirx.Session(program, "native", threads=1)
    return lambda: session.run(*inputs)


def _cosine(a, b):
    return float(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))


def _stored(program, folder, target=None):
    """How a package's model.bin compares with the program's weights."""
    pirx.export(program, file_name=folder, file_format="LITE", target=target)
    weights = sum(array.nbytes for array in program.parameters.values())
    return f"model.bin {(folder / 'model.bin').stat().st_size / weights:.2f} of the weights"


def sentence_rows(folder):
    (small, inputs), (large, _) = _minilm("model_quantized.onnx"), _minilm("model.onnx")
    imported, full = pirx.load_program(small), pirx.load_program(large)
    own = pirx.quantize(full, "int8")
    runs = [_bound(imported, inputs), open_onnx(small, 1)(*inputs), _bound(own, inputs), _bound(full, inputs)]
    times, (ours, theirs, quantized, exact) = race(*runs, seconds=6), (run()[0].mean(0) for run in runs)
    note = f"cosine {_cosine(ours, theirs):.4f}; {_stored(imported, folder / 'imported')}"
    yield Row("MiniLM-L6, the hub's int8 file", "ONNX Runtime", *times[:2], 1.3, note)
    note = f"cosine {_cosine(quantized, exact):.4f}; {_stored(own, folder / 'own')}"
    yield Row("MiniLM-L6, int8", "pirx in float32", *times[2:], 1.8, note)


def _statically_quantized(path, samples):
    from onnxruntime import quantization, set_default_logger_severity

    class Reader(quantization.CalibrationDataReader):
        feeds = ({"image": sample} for sample in samples)

        def get_next(self):
            return next(self.feeds, None)

    folded, result = path.with_suffix(".folded.onnx"), path.with_suffix(".int8.onnx")
    logging.disable(logging.WARNING)
    set_default_logger_severity(3)
    quantization.quant_pre_process(path, folded, skip_symbolic_shape=True)
    quantization.quantize_static(
        folded, result, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return result


def _crops(count, seed):
    """Of scikit-image's photographs, as ResNet-18 takes them."""
    from skimage import data

    from examples.resnet18 import prepared

    rng, photographs = np.random.default_rng(seed), [data.chelsea(), data.coffee(), data.astronaut(), data.rocket()]
    for index in range(count):
        photograph, (top, left, bottom, right) = photographs[index % 4], rng.integers(1, 100, 4)
        yield prepared(photograph[top:-bottom, left:-right, :][:, :: rng.choice([-1, 1])])[None]


def _real_resnet18(path):
    """The generated graph, with timm's weights in its order of layers."""
    import onnx
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    stored, pairs = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")), [("conv1", "bn1")]
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        parts = ("conv1", "bn1"), ("conv2", "bn2"), ("downsample.0", "downsample.1")
        pairs += [(f"{block}.{conv}", f"{block}.{norm}") for conv, norm in parts if f"{block}.{conv}.weight" in stored]
    statistics = ("weight", "bias", "running_mean", "running_var")
    names = [name for conv, norm in pairs for name in (f"{conv}.weight", *(f"{norm}.{part}" for part in statistics))]
    model = onnx.load(path)
    read = {name for node in model.graph.node for name in node.input}
    tensors = [tensor for tensor in model.graph.initializer if tensor.name in read]
    for tensor, name in zip(tensors, [*names, "fc.weight", "fc.bias"], strict=True):
        tensor.CopyFrom(onnx.numpy_helper.from_array(stored[name], tensor.name))
    onnx.save(model, path)


def image_rows(folder):
    samples, images = list(_crops(16, 0)), list(_crops(200, 1))
    for name, network in (("ResNet-18", networks.resnet18), ("MobileNetV2", networks.mobilenet_v2)):
        path = folder / f"{network.__name__}.onnx"
        networks.save(network, images[0].shape, path)
        if is_real := network is networks.resnet18:
            _real_resnet18(path)
        full = pirx.load_program(path)
        small, peer = pirx.quantize(full, "int8", samples), open_onnx(_statically_quantized(path, samples), 1)
        runs = [pirx.Session(full, threads=1).run, pirx.Session(small, threads=1).run, lambda x, peer=peer: peer(x)()]
        times = race(*(lambda run=run: run(images[0]) for run in runs), seconds=6)
        notes = [f"{times[0] / times[1]:.2f} of float32's speed", _stored(small, folder / network.__name__)]
        if is_real:
            exact, ours, theirs = (np.array([run(image).argmax() for image in images]) for run in runs)
            notes.insert(0, f"top-1 agreement {np.mean(ours == exact):.1%}, the peer's {np.mean(theirs == exact):.1%}")
        yield Row(f"{name}, calibrated int8", "ONNX Runtime, static int8", *times[1:], 1.0, "; ".join(notes))


def decoding_rows():
    from examples.gpt2 import SPECS, load_model

    full, inputs = pirx.trace(load_model().generate, *SPECS), [np.array([464, 3616, 286, 1204, 318]), 64, -1]
    exact = _bound(full, inputs)
    text = exact()
    for dtype, goal in (("float16", 1.6), ("int8", 2.5)):
        session = pirx.Session(pirx.quantize(full, dtype), "native", threads=1)
        small = functools.partial(session.run, *inputs)
        same = sum(session.run(text[:end], 1, -1)[-1] == text[end] for end in range(len(text) - 64, len(text)))
        note = f"{same} of 64 next tokens are float32's"
        yield Row(
            f"DistilGPT-2, 64 tokens, {dtype}", "pirx in float32", *race(small, exact, least_rounds=4), goal, note
        )


def quantized(folder):
    return [*sentence_rows(folder), *image_rows(folder), *decoding_rows()]


def web(folder):
    subprocess.run(["npm", "install", "--silent", "--prefix", folder, "onnxruntime-web"], check=True)
    script = shutil.copy(Path(__file__).with_name("web.mjs"), folder)
    peer_code = (folder / "node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.wasm").stat().st_size
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    networks.save(networks.mobilenet_v2, image.shape, folder / "mobile.onnx")
    models = {"MobileNetV2": (folder / "mobile.onnx", [image]), "MiniLM-L6": _minilm("model.onnx")}
    rows = []
    for name, (path, inputs) in models.items():
        stored = _stored(pirx.load_program(path), folder / name, "wasm32")
        given = json.dumps([(array.ravel().tolist(), array.shape) for array in inputs])
        printed = subprocess.check_output(["node", script, folder / name / f"{name}.js", path], input=given, text=True)
        ours, theirs, error = json.loads(printed)
        assert error < 1e-4, error
        note = f"1/{peer_code // (folder / name / 'pirx_model.wasm').stat().st_size} of the code; {stored}"
        rows.append(Row(f"{name} in WebAssembly", "onnxruntime-web", ours, theirs, 1.2, note))
    return rows
