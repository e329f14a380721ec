"""ResNet-18 as a plain function, with real weights: trace and save it, then classify photographs from the file alone.

    python examples/resnet18.py save m.json
    python examples/resnet18.py classify m.json [PHOTO ...]

It needs `huggingface_hub` and `scikit-image`, whose cat and cup of coffee stand in if no photograph is given.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from skimage import data, io, transform

import pirx
from pirx import ops

SIDE = 224
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def resnet18(weights, images):
    def layer(x, conv, norm, stride=1):
        filters = weights[f"{conv}.weight"]
        x = ops.conv(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        return ops.batch_norm(
            x, *(weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        )

    x = ops.max_pool(ops.relu(layer(images, "conv1", "bn1", 2)), 3, stride=2, padding=1)
    for block in [f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)]:
        shrinks = f"{block}.downsample.0.weight" in weights
        y = ops.relu(layer(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = layer(y, f"{block}.conv2", f"{block}.bn2")
        x = ops.relu(y + (layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x))
    return x.mean(axis=(2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]


def traced():
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    return pirx.trace(lambda images: resnet18(weights, images), pirx.Spec(("batch", 3, SIDE, SIDE)))


def prepared(photograph):
    """The central square of an RGB image, at the size and in the units that the network was trained on."""
    height, width = photograph.shape[:2]
    side = round(min(height, width) * 0.95)
    square = photograph[(height - side) // 2 :, (width - side) // 2 :][:side, :side, :3]
    return ((transform.resize(square, (SIDE, SIDE), order=3) - MEAN) / DEVIATION).transpose(2, 0, 1).astype(np.float32)


def classify(path, photographs):
    labels = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())["id2label"]
    session = pirx.Session(pirx.deserialize_program(path), backend="native")
    chances = ops.softmax(session.run(np.stack([prepared(photograph) for photograph in photographs.values()])))
    for name, row in zip(photographs, chances, strict=True):
        print(f"{name}: {labels[str(row.argmax())]} ({row.max():.0%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["save", "classify"])
    parser.add_argument("model", type=Path)
    parser.add_argument("photographs", type=Path, nargs="*")
    arguments = parser.parse_args()
    if arguments.action == "save":
        pirx.serialize_program(traced(), arguments.model, pir_version=1)
    else:
        given = {path.name: io.imread(path) for path in arguments.photographs}
        classify(arguments.model, given or {"chelsea": data.chelsea(), "coffee": data.coffee()})


if __name__ == "__main__":
    main()
