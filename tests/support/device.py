"""Exports packages and runs their programs, under an emulator for arm64."""

import subprocess

import numpy as np

import pirx
from pirx.ir.structure import flatten
from tests.support.native import assert_close

ARM = "aarch64-linux"


ODD_NAME = 'a"\\??/ */ %s ${x} </script> __proto__ é𝄞'


class Recorder:
    """Its state is a total, and a history that grows."""

    def __init__(self):
        self.total, self.history = np.float32([1, 2]), np.int64([7])

    def __call__(self, x, index):
        self.total += x
        self.history = np.append(self.history, index)
        return {ODD_NAME: self.total[index], "count": self.history.sum()}


def recorder():
    """The program of a `Recorder`, and the names of its total and its history."""
    program = pirx.trace(Recorder(), pirx.Spec([2]), pirx.Spec([], "int64"))
    names = [program.inputs[position].name for position in program.signature.state]
    return program, *(next(name for name in names if part in name) for part in ("total", "history"))


def tuned_network():
    """A function that uses each of the hand-written kernels, and an input for it."""
    rng = np.random.default_rng(0)
    shapes = (32, 3, 3, 3), (32, 32, 3, 3), (32, 1, 3, 3), (48, 32, 1, 1), (48, 48)
    stem, wide, depthwise, pointwise, dense = (rng.normal(0, 0.15, shape).astype("float32") for shape in shapes)

    def network(x):
        for filters, groups in ((stem, 1), (wide, 1), (depthwise, 32), (pointwise, 1)):
            x = pirx.ops.relu(pirx.ops.conv(x, filters, padding=filters.shape[2] // 2, groups=groups))
        tokens = pirx.ops.max_pool(x, 2).reshape(len(x), 48, -1).mT @ dense
        return pirx.ops.gelu(pirx.ops.softmax(tokens @ tokens.mT / 7, axis=-1) @ tokens)

    return network, rng.normal(size=(2, 3, 28, 28)).astype("float32")


def sh(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


class Package:
    def __init__(self, program, folder, target=None):
        self.program, self.folder, self.target = program, folder, target
        pirx.export(program, file_name=folder, file_format="LITE", target=target)

    def command(self, *arguments):
        """The runner, in the package's folder."""
        emulator = ["qemu-aarch64"] * (self.target == ARM)
        command = [*emulator, self.folder / "bin" / self.folder.name, *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, errors="replace")

    def run(self, *arrays, threads=1):
        inputs = [f"in{index}.npy" for index in range(len(arrays))]
        outputs = [f"out{index}.npy" for index in range(len(self.program.outputs) - len(self.program.signature.state))]
        for name, array in zip(inputs, arrays, strict=True):
            np.save(self.folder / name, array)
        done = self.command("model.bin", *inputs, "--threads", str(threads), "-o", *outputs)
        assert done.returncode == 0, done.stderr
        return [np.load(self.folder / name)[()] for name in outputs]

    def assert_agrees(self, *argument_sets, threads=1):
        reference = pirx.Session(self.program, "numpy")
        for arguments in argument_sets:
            assert_close(self.run(*arguments, threads=threads), flatten(reference.run(*arguments))[1])
