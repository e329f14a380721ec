"""Every kind of file that pirx writes, each holding a model or data made from a number."""

import functools
import re
import tarfile
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import pirx
from pirx.cli.array_files import read_arrays, write_arrays
from pirx.cli.output import show
from pirx.deploy import package
from pirx.deploy.building import find_toolchain
from pirx.inspector.overview import Overview
from pirx.ir import parse_program
from pirx.serialize.content import reader_of
from tests.support.paddle_corpus import CORPUS

SIZE = 600
TEXT = f"""program(%x: f32[{SIZE}]) {{
  %w = parameter(name="w", dtype="float32", shape=[{SIZE}]) : f32[{SIZE}]
  %y = multiply(%x, %w) : f32[{SIZE}]
  return %y
}}"""


def weights(number):
    """Its bytes hold line feeds, which a transfer as text would change."""
    return np.float32(number) + np.arange(SIZE, dtype="f4") / 1024 * np.float32(0.999)


def number_in(array):
    np.testing.assert_array_equal(array, weights(int(array[0])), strict=True)
    return int(array[0])


def program(number, name=None):
    """The number is in both its weights and its input's name, so that a mix of two shows."""
    made = parse_program(TEXT, verify=False)
    made.parameters["w"], made.inputs[0].name = weights(number), name or f"x{number}"
    made.verify()
    return made


def number_of_model(path):
    loaded = pirx.load_program(path)
    number = number_in(pirx.Session(loaded, "numpy").run(np.ones(SIZE, "f4")))
    assert loaded.inputs[0].name == f"x{number}"
    return number


def save_model(number, path):
    pirx.export(program(number), file_name=path)


def save_onnx_apart(number, path):
    with mock.patch("pirx.interop.onnx.writer.MAX_INLINE_BYTES", 0):
        save_model(number, path)


def save_paddle(number, path):
    model = pirx.load_program(CORPUS / "matmul_add")
    for array in model.parameters.values():
        array[...] = number + 0.33
    pirx.export(pirx.interop.rename(model, {"x": f"x{number}"}), file_name=path, file_format="PADDLE")


def number_of_paddle(path):
    loaded = pirx.interop.lower(pirx.load_program(path))
    number = int(loaded.inputs[0].name[1:])
    assert {item for array in loaded.parameters.values() for item in array.flat} == {np.float32(number + 0.33)}
    return number


def load_static(path):
    target = program(0)
    pirx.static.load(target, path)
    return number_in(target.parameters["w"])


@functools.cache
def package_files(number):
    """Both the library and the weights depend on the number."""
    files = package._package_files(program(number), "m", find_toolchain(None))
    return {name: reader_of(content).read() for name, content in files.items()}


def save_package(number, path):
    """Models 1 and 2 are compiled once."""
    with mock.patch.object(package, "_package_files", return_value=package_files(number)):
        package.write_package(program(number), path, None)


def number_of_package(files):
    return [package_files(1), package_files(2)].index(files) + 1


def number_of_archive(path):
    with tarfile.open(path) as archive:
        return number_of_package({item.name.partition("/")[2]: archive.extractfile(item).read() for item in archive})


def number_of_folder(path):
    assert (path / "bin" / "m").stat().st_mode & 0o100
    return number_of_package({inner: (path / inner).read_bytes() for inner in package_files(1)})


def number_of_page(path):
    return int(re.search(r"model (\d+).*</html>", path.read_text(), re.DOTALL)[1])


class Kind(NamedTuple):
    file: str
    save: Callable
    """Takes a number and a path."""
    load: Callable
    """Gives the number back, having checked that the content is wholly that number's."""


def arrays_kind(file, save=lambda number, path: write_arrays(path, {"x": weights(number)})):
    return Kind(file, save, lambda path: number_in(*read_arrays(path).values()))


def checkpoint_kind(file):
    return Kind(file, lambda n, path: pirx.save({"w": weights(n)}, path), lambda path: number_in(pirx.load(path)["w"]))


KINDS = {
    "pirx": Kind("m.json", save_model, number_of_model),
    "Paddle": Kind("m.json", save_paddle, number_of_paddle),
    "ONNX": Kind("m.onnx", save_model, number_of_model),
    "ONNX with external data": Kind("m.onnx", save_onnx_apart, number_of_model),
    "checkpoint": checkpoint_kind("m.pdparams"),
    "safetensors": checkpoint_kind("m.safetensors"),
    "static.save": Kind("m.pdparams", lambda number, path: pirx.static.save(program(number), path), load_static),
    "npz": arrays_kind("m.npz"),
    "npy": arrays_kind("m.npy"),
    "compressed npz": arrays_kind("m.npz", lambda number, path: np.savez_compressed(path, x=weights(number))),
    "package archive": Kind("m.tar.gz", save_package, number_of_archive),
    "package folder": Kind("m", save_package, number_of_folder),
    "HTML": Kind("m.html", lambda n, path: show(Overview(program(n)), f"model {n}", path, True), number_of_page),
}


def case(name, *more):
    """A test's parameters, which start with the name of a kind."""
    return pytest.param(name, *more, marks=[pytest.mark.slow] * name.startswith(("ONNX", "package")))
