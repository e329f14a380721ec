"""v1/package/ is a program, with the model.bin and src/model.c of its `x86_64-linux` package from the first release."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import pirx
from pirx.deploy import model_bin
from pirx.deploy.platforms import host_system
from pirx.native.codegen.weights import Step, WeightPlan
from pirx.native.target import AVX2
from pirx.serialize.content import reader_of
from tests.support.device import Package
from tests.support.native import assert_close
from tests.support.paddle_corpus import recorded_runs

FROZEN = Path(__file__).parent / "v1" / "package"
CONTENT = (FROZEN / "model.bin").read_bytes()


@pytest.fixture(scope="module")
def program():
    return pirx.load_program(FROZEN / "model.json")


def test_the_header_is_as_it_was():
    weights = np.frombuffer(CONTENT, np.uint8, offset=64)
    assert struct.unpack("<8sIIQ", CONTENT[:24]) == (b"PIRXLITE", 1, zlib.crc32(weights), weights.size)
    written = model_bin.file_content(model_bin.Format(1, weights.size, CONTENT[24:56]), lambda: [weights])
    assert reader_of(written).read() == CONTENT


@pytest.mark.parametrize(
    ("name", "layout", "offset"),
    [
        ("0.weight", "filters", 0),
        ("2.weight", "winograd", 1856),
        ("2.weight", "plain", 38720),
        ("4.weight", "by_vector", 48000),
        ("7.weight", "matrix", 48576),
    ],
)
def test_a_layout_keeps_its_meaning(program, name, layout, offset):
    """The header names the generated code and not the kernels, so a library would misread a layout that changed."""
    (packed,) = WeightPlan(AVX2, [Step("constant", (), {"value": program.parameters[name]})], [(0, layout)]).prepare({})
    np.testing.assert_allclose(
        packed.ravel(), np.frombuffer(CONTENT, "f4", packed.size, 64 + offset), rtol=0, atol=1e-6
    )


@pytest.mark.slow
@pytest.mark.skipif(host_system() != "x86_64-linux", reason="the file is for x86-64")
def test_a_new_library_runs_it_if_its_code_is_the_same_and_else_says_what_to_do(program, tmp_path):
    package = Package(program, tmp_path / "conv", "x86_64-linux")
    ((inputs, expected),) = recorded_runs(FROZEN)
    assert_close(package.run(*inputs.values()), expected)
    (package.folder / "model.bin").write_bytes(CONTENT)
    if (package.folder / "src" / "model.c").read_bytes() == (FROZEN / "model.c").read_bytes():
        assert_close(package.run(*inputs.values()), expected)
        (package.folder / "model.bin").write_bytes(CONTENT[:24] + bytes(32) + CONTENT[56:])
    assert "use the one that was exported with this library" in package.command("model.bin", "in0.npy").stderr
