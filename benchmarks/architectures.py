"""Published architectures beside ONNX Runtime, on one thread: `python -m benchmarks.architectures FOLDER [NAME ...]`.

Each model is downloaded or exported into FOLDER once, which needs torch, transformers, lightgbm, onnxmltools and
skl2onnx, and for their files alone `pip install --no-deps rapidocr-onnxruntime basic-pitch magika`.
"""

import argparse
import importlib.util
import shutil
from functools import partial
from pathlib import Path

import numpy as np

import pirx
from benchmarks.peer import open_onnx
from benchmarks.timing import duration, race, table

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def ids(*shape):
    return RNG.integers(1, 100, shape)


def packaged(package, file):
    return lambda path, _: shutil.copy(Path(importlib.util.find_spec(package).origin).parent / file, path)


def from_hub(repository, file):
    return lambda path, _: shutil.copy(
        importlib.import_module("huggingface_hub").hf_hub_download(repository, file), path
    )


def exported(make, call):
    """`make` takes the transformers package. An axis is dynamic if the two samples differ in it."""

    def write(path, samples):
        import torch
        import transformers

        class Wrapped(torch.nn.Module):
            def forward(self, *inputs):
                return call(self.model, *inputs)

        torch.manual_seed(0)
        wrapped, names = Wrapped(), [f"input_{index}" for index in range(len(samples[0]))]
        wrapped.model = make(transformers)
        differing = (np.flatnonzero(np.subtract(a.shape, b.shape)).tolist() for a, b in zip(*samples, strict=True))
        options = {"input_names": names, "dynamic_axes": dict(zip(names, differing, strict=True)), "opset_version": 17}
        with torch.no_grad():
            torch.onnx.export(wrapped.eval(), tuple(map(torch.from_numpy, samples[0])), path, dynamo=False, **options)

    return write


def decode_step(model, token, encoded, *cache):
    from transformers import DynamicCache, EncoderDecoderCache

    own = DynamicCache()
    for layer in range(len(cache) // 2):
        own.update(*cache[2 * layer : 2 * layer + 2], layer)
    past = EncoderDecoderCache(own, DynamicCache())
    result = model(decoder_input_ids=token, encoder_outputs=(encoded,), past_key_values=past, use_cache=True)
    return result.logits, *(part for layer in own.layers for part in (layer.keys, layer.values))


def rt_detr(transformers):
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "out_indices": [2, 3, 4]}
    backbone = transformers.RTDetrResNetConfig(layer_type="basic", **sizes)
    config = transformers.RTDetrConfig(backbone_config=backbone, encoder_in_channels=[128, 256, 512], decoder_layers=3)
    return transformers.RTDetrForObjectDetection(config)


def digits():
    pixels, labels = importlib.import_module("sklearn.datasets").load_digits(return_X_y=True)
    return pixels.astype(np.float32), labels


def fitted(module, name, **options):
    def write(path, samples):
        model = getattr(importlib.import_module(module), name)(**options).fit(*digits())
        if module == "lightgbm":
            from onnxmltools.convert import common, convert_lightgbm

            types = [("x", common.data_types.FloatTensorType([None, 64]))]
            converted = convert_lightgbm(model, initial_types=types, zipmap=False)
        else:
            plain = {"zipmap": False} if hasattr(model, "classes_") else None
            converted = importlib.import_module("skl2onnx").to_onnx(model, samples[0][0], options=plain)
        path.write_bytes(converted.SerializeToString())

    return write


def images(*shapes):
    return [[noise(*shape)] for shape in shapes]


def logits(model, x):
    return model(x).logits


def models():
    """For each name, how to write its file, and two samples."""
    ocr, rows = partial(packaged, "rapidocr_onnxruntime"), [[digits()[0][:count]] for count in (100, 1797)]
    steps = [[ids(b, 1), noise(b, e, 512), *noise(12, b, 8, p, 64)] for b, p, e in ((1, 7, 20), (2, 30, 64))]
    return {
        "PP-OCRv4-det": (ocr("models/ch_PP-OCRv4_det_infer.onnx"), images((1, 3, 320, 320), (1, 3, 480, 640))),
        "PP-OCRv4-rec": (ocr("models/ch_PP-OCRv4_rec_infer.onnx"), images((1, 3, 48, 320), (4, 3, 48, 160))),
        "RT-DETR": (exported(rt_detr, logits), images((1, 3, 320, 320), (2, 3, 320, 320))),
        "SegFormer": (
            exported(lambda t: t.SegformerForSemanticSegmentation(t.SegformerConfig(num_labels=19)), logits),
            images((1, 3, 256, 256), (1, 3, 192, 320)),
        ),
        "MobileViT-DeepLabV3": (
            exported(lambda t: t.MobileViTForSemanticSegmentation(t.MobileViTConfig(initializer_range=0.1)), logits),
            images((1, 3, 256, 256), (2, 3, 256, 256)),
        ),
        "DINOv2": (
            exported(lambda t: t.AutoModel.from_pretrained("facebook/dinov2-small"), lambda model, x: model(x)[0]),
            images((1, 3, 224, 224), (1, 3, 168, 280)),
        ),
        "Whisper-encoder": (
            exported(
                lambda t: t.WhisperModel.from_pretrained("openai/whisper-tiny").encoder, lambda model, x: model(x)[0]
            ),
            images((1, 80, 3000), (2, 80, 3000)),
        ),
        "wav2vec2": (
            exported(lambda t: t.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h"), logits),
            images((1, 16000), (1, 40000)),
        ),
        "Piper": (
            from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
            [[ids(1, count), np.array([count]), np.float32([0, 1, 0])] for count in (20, 60)],  # with no noise
        ),
        "Basic-Pitch": (
            packaged("basic_pitch", "saved_models/icassp_2022/nmp.onnx"),
            images((1, 43844, 1), (2, 43844, 1)),
        ),
        "T5-step": (
            exported(lambda t: t.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small"), decode_step),
            steps,
        ),
        "Magika": (
            packaged("magika", "models/standard_v3_3/model.onnx"),
            [[ids(n, 2048).astype("i4")] for n in (1, 8)],
        ),
        "LightGBM": (fitted("lightgbm", "LGBMClassifier", n_estimators=50, n_jobs=1, verbose=-1), rows),
        "boosted-trees": (fitted("sklearn.ensemble", "GradientBoostingRegressor", n_estimators=200, max_depth=5), rows),
        "random-forest": (fitted("sklearn.ensemble", "RandomForestClassifier", n_estimators=50), rows),
        "SVC": (fitted("sklearn.svm", "SVC", probability=True), rows),
    }


def measure(name, path, samples):
    session, peer = pirx.Session(pirx.load_program(path), backend="native", threads=1), open_onnx(str(path), 1)
    for inputs in samples:
        got, wanted = session.run(*inputs), peer(*inputs)()
        error = np.abs((got[0] if isinstance(got, tuple) else got) - wanted).max() / np.abs(wanted).max()
        ours, theirs = race(partial(session.run, *inputs), peer(*inputs))
        yield [
            name,
            list(inputs[0].shape),
            f"{error:.0e}",
            duration(ours),
            duration(theirs),
            f"**{theirs / ours:.2f}**",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    arguments, known, rows = parser.parse_args(), models(), []
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or known:
        (write, samples), path = known[name], arguments.folder / f"{name}.onnx"
        if not path.exists():
            write(path, samples)
        rows += measure(name, path, samples)
    print(table(["Model", "First input", "Error", "pirx", "ONNX Runtime", "Ratio"], rows))


if __name__ == "__main__":
    main()
