"""ONNX's own operator tests. A refusal is allowed; a wrong answer or any other exception is not."""

import functools
import warnings

import numpy as np
import pytest

import pirx
from pirx.ir.types import DTYPES
from tests.support.paddle_corpus import assert_outputs
from tests.support.sampling import sample

node_tests = pytest.importorskip("onnx.backend.test.case.node")
pytestmark = pytest.mark.slow
RANDOM = ("bernoulli", "training_dropout")  # their recorded outputs depend on one generator


@functools.cache
def plain_cases():
    def is_plain(case):
        arrays = [array for side in case.data_sets[0] for array in side]
        tensors = all(isinstance(array, np.ndarray | np.generic) and array.dtype in DTYPES.values() for array in arrays)
        return tensors and not any(word in case.name for word in RANDOM)

    with warnings.catch_warnings(action="ignore"):
        return list(filter(is_plain, node_tests.collect_testcases(None)))


def count_right(cases, backend, path):
    right = 0
    for case in cases:
        path.write_bytes(case.model.SerializeToString())
        inputs, wanted = case.data_sets[0]
        try:
            outputs = pirx.Session(pirx.load_program(path), backend=backend).run(*map(np.array, inputs))
        except pirx.PirxError:
            continue
        is_half = any(array.dtype == np.float16 for array in wanted)
        try:
            assert_outputs(outputs, wanted, *((1e-2, 1e-3) if is_half else (case.rtol, max(case.atol, 1e-5))))
        except AssertionError as error:
            pytest.fail(f"{case.name}: {error}")
        right += 1
    print(f"{backend}: {right} right and {len(cases) - right} refused")
    return right


def test_the_interpreter_gets_most_right_and_none_wrong(tmp_path):
    assert count_right(plain_cases(), "numpy", tmp_path / "m.onnx") >= 0.96 * len(plain_cases())


def test_native_code_gets_none_wrong(tmp_path):
    cases = sample(plain_cases(), 40)
    assert count_right(cases, "native", tmp_path / "m.onnx") == count_right(cases, "numpy", tmp_path / "m.onnx")
