"""Builds the harness in model_bin.c around a small device package."""

import io
import subprocess
from pathlib import Path

import numpy as np

import pirx
from pirx.deploy.building import find_toolchain

WEIGHT = np.linspace(-1, 1, 4 * 16, dtype="f4").reshape(4, 16)
PICKS = np.arange(40) % 16


def model(x):
    y = np.tanh(x @ WEIGHT)
    return y[:, PICKS] if y.sum() > 0 else -y[:, PICKS]


def build(folder, *compiler):
    """The harness's path, and its seeds: the package's model.bin, then .npy files."""
    package = folder / "fuzzed"
    pirx.export(model, pirx.Spec(["n", 4]), file_name=package, file_format="LITE")
    sources = [
        Path(__file__).with_suffix(".c"),
        *(path for path in package.glob("src/*.c") if path.stem not in ("runner", "java")),
    ]
    sanitized = ["-O1", "-g", "-w", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    options = [*find_toolchain(None).flags, *sanitized, f"-I{package}/include", f"-I{package}/src"]
    subprocess.run([*compiler, *options, *sources, "-o", folder / "harness", "-pthread", "-lm"], check=True)
    seeds = [(package / "model.bin").read_bytes()]
    for array in (WEIGHT[:2, :3], WEIGHT[:3, :2].astype(">f8", order="F"), np.array(True)):
        np.save(file := io.BytesIO(), array)
        seeds.append(file.getvalue())
    return folder / "harness", seeds
