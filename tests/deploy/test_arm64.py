"""Packages for arm64, under qemu."""

import itertools
import re
import subprocess
import sys

import numpy as np
import pytest

import pirx
from pirx.runtime import as_primitives
from tests.support import capture_cases
from tests.support.device import ARM, Package, tuned_network
from tests.support.native import merge
from tests.support.paddle_corpus import CORPUS, NAMES, assert_outputs, recorded_runs
from tests.support.samples import SIZES, sample_cases
from tests.support.sampling import RUN_ALL, sample

pytestmark = pytest.mark.slow
SAMPLES = sample_cases()
GROUPS = 12


@pytest.mark.parametrize("group", sample(range(GROUPS), 3))
def test_every_primitives_samples(group, tmp_path):
    cases = SAMPLES[group::GROUPS]
    package = Package(merge(case.program for case in cases), tmp_path / "model", ARM)
    for n, special in itertools.product(SIZES, (False, True)):
        package.assert_agrees([array for case in cases for array in case.inputs(n, special)])


@pytest.mark.parametrize("name", ["kv_cache", "greedy_decode"])
def test_a_decoding_loop_with_a_growing_cache(name, tmp_path):
    case = next(case for case in capture_cases.CASES if case.name == name)
    program = pirx.trace(case.fn, *(pirx.Spec(*spec) for spec in case.specs))
    Package(program, tmp_path / "model", ARM).assert_agrees(*case.samples)


@pytest.mark.parametrize("name", sample([name for name in NAMES if (CORPUS / name / "io.npz").exists()], 3))
def test_a_paddle_model(name, tmp_path):
    program = pirx.load_program(CORPUS / name)
    package = Package(program, tmp_path / "model", ARM)
    package.program = as_primitives(program)
    for inputs, outputs in recorded_runs(CORPUS / name):
        assert_outputs(package.run(*(inputs[value.name] for value in program.inputs)), outputs)


@pytest.mark.parametrize("compiler", ["gcc", "zig"] if RUN_ALL else ["gcc"])  # zig first builds its C library
def test_the_tuned_kernels_on_two_threads(compiler, tmp_path, monkeypatch):
    network, x = tuned_network()
    program = pirx.trace(network, pirx.Spec(["n", 3, 28, 28]))
    with monkeypatch.context() as patch:
        if compiler == "zig":
            patch.setenv("PATH", "")
        package = Package(program, tmp_path / "model", ARM)
    np.testing.assert_allclose(package.run(x, threads=2)[0], network(x), rtol=1e-3, atol=1e-3)


def test_lenet_from_its_checkpoint_to_a_cpp_program(tmp_path):
    subprocess.run([sys.executable, "examples/lenet.py", "train", tmp_path], check=True)
    printed = subprocess.check_output([sys.executable, "-m", "examples.device.run", tmp_path], text=True)
    assert "on 200 of 200 digits" in printed
    assert float(re.search(r"([\d.]+)% are right", printed)[1]) > 93
    assert int(re.search(r"(\d+) bytes", printed)[1]) <= 100_000
