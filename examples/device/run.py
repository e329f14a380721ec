"""Take LeNet's checkpoint to an arm64 package, build a C++ program against it, and classify digits under an emulator.

    python examples/lenet.py train FOLDER
    python -m examples.device.run FOLDER

It needs Debian's `g++-aarch64-linux-gnu` and `qemu-user`.
"""

import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np

import pirx
from examples.lenet import IMAGES, LeNet, digits

COUNT = 200


def main(folder="build/lenet"):
    folder, model = Path(folder), LeNet()
    model.set_state_dict(pirx.load(folder / "lenet.pdparams"))
    pirx.export(model, IMAGES, file_name=folder / "lenet.tar.gz", file_format="LITE", target="aarch64-linux")
    with tarfile.open(folder / "lenet.tar.gz") as archive:
        archive.extractall(folder, filter="data")

    package, program = folder / "lenet", folder / "classify"
    sources = [Path(__file__).with_name("classify.cpp"), package / "lib" / "libpirx_lenet.a"]
    subprocess.run(
        ["aarch64-linux-gnu-g++", "-O2", "-static", "-I", package / "include", *sources, "-o", program], check=True
    )

    images, labels = (array[:COUNT] for array in digits()[1])
    images.tofile(folder / "digits.bin")
    printed = subprocess.check_output(["qemu-aarch64", program, package / "model.bin", folder / "digits.bin"])
    on_device = np.array(printed.split(), int)
    agreeing = np.sum(on_device == model(images).argmax(1))
    print(f"arm64 agrees with Python on {agreeing} of {COUNT} digits, and {np.mean(on_device == labels):.1%} are right")
    print(f"libpirx_lenet.so: {(package / 'lib' / 'libpirx_lenet.so').stat().st_size} bytes")


if __name__ == "__main__":
    main(*sys.argv[1:])
