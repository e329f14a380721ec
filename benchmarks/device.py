"""Print the sizes of device packages beside ONNX Runtime's library: `python -m benchmarks.device`."""

import importlib.metadata
import platform
import tempfile
from pathlib import Path

import pirx
from benchmarks.timing import table
from examples import lenet, resnet18


def main():
    models = {"LeNet-5": pirx.trace(lenet.LeNet(), lenet.IMAGES), "ResNet-18": resnet18.traced()}
    rows = []
    for name, program in models.items():
        for target in ("aarch64-linux", "x86_64-linux"):
            with tempfile.TemporaryDirectory() as folder:
                package = Path(folder, "model")
                pirx.export(program, file_name=package, file_format="LITE", target=target)
                files = package / "lib" / "libpirx_model.so", package / "model.bin"
                rows.append([name, target, *(f"{file.stat().st_size / 1000:,.0f} kB" for file in files)])
    peer = importlib.metadata.distribution("onnxruntime")
    library = next(file for file in peer.files if file.name.startswith("libonnxruntime.so"))
    size = f"{library.locate().stat().st_size / 1000:,.0f} kB"
    rows.append([f"ONNX Runtime {peer.version}, for any model", f"{platform.machine()}-linux", size, ""])
    print(table(["Model", "Target", "Library", "model.bin"], rows))


if __name__ == "__main__":
    main()
