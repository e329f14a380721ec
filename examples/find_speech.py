"""Preprocessing, an ONNX model, a streaming loop and postprocessing, as one file and one device package.

    python examples/find_speech.py FOLDER

The model is Silero's voice detector: `pip install --no-deps silero-vad`.
"""

import importlib.util
import sys
from pathlib import Path

import numpy as np

import pirx

RATE, CHUNK, OVERLAP = 16_000, 512, 64


def model_file():
    return Path(importlib.util.find_spec("silero_vad").origin).parent / "data" / "silero_vad_16k_op15.onnx"


class Detector:
    """Takes 16-bit sound in pieces of any length. `model` is any function with the ONNX file's inputs and outputs."""

    def __init__(self, model):
        self.model, self.memory = model, np.zeros((2, 1, 128), np.float32)
        self.pending, self.chunks, self.is_speech = np.zeros(OVERLAP, np.float32), 0, False

    def feed(self, samples):
        """The times, in seconds, at which speech starts or stops, and its chance in each chunk."""
        sound, changes, chances = np.concatenate([self.pending, samples.astype(np.float32) / 32768]), [], []
        while len(sound) >= OVERLAP + CHUNK:
            window = sound[: OVERLAP + CHUNK].reshape(1, OVERLAP + CHUNK)
            chance, self.memory = self.model(window, self.memory, np.array(RATE))
            chances.append(chance[0, 0])
            if bool(chances[-1] > (0.35 if self.is_speech else 0.5)) != self.is_speech:
                self.is_speech = not self.is_speech
                changes.append(self.chunks * CHUNK / RATE)
            sound, self.chunks = sound[CHUNK:], self.chunks + 1
        self.pending = sound.copy()
        return np.array(changes, np.float64), np.array(chances, np.float32)


def main(folder="build/speech"):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    program = pirx.trace(Detector(pirx.load_program(model_file())).feed, pirx.Spec(["samples"], "int16"))
    pirx.serialize_program(program, folder / "speech.json")
    pirx.export(program, file_name=folder / "speech", file_format="LITE")
    state = [program.inputs[position].name for position in program.signature.state]
    print(f"wrote speech.json and the package speech/ in {folder}; they carry {', '.join(state)} from run to run")


if __name__ == "__main__":
    main(*sys.argv[1:])
