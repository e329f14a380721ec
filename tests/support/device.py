"""Exports packages and runs their programs, under an emulator for arm64."""

import subprocess

import numpy as np

import pirx
from pirx.ir.structure import flatten
from tests.support.native import assert_close

ARM = "aarch64-linux"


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
        outputs = [f"out{index}.npy" for index in range(len(self.program.outputs))]
        for name, array in zip(inputs, arrays, strict=True):
            np.save(self.folder / name, array)
        done = self.command("model.bin", *inputs, "--threads", str(threads), "-o", *outputs)
        assert done.returncode == 0, done.stderr
        return [np.load(self.folder / name)[()] for name in outputs]

    def assert_agrees(self, *argument_sets, threads=1):
        reference = pirx.Session(self.program, "numpy")
        for arguments in argument_sets:
            assert_close(self.run(*arguments, threads=threads), flatten(reference.run(*arguments))[1])
