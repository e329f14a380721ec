"""An ONNX export of a quantized program has ONNX's integer ops, and comes back to the integer kernels."""

from collections import Counter

import numpy as np
import pytest

import pirx
from pirx.runtime.introspection import compilation_stages
from tests.support.native import assert_close
from tests.support.quantized import BYTE_PRODUCTS

pytest.importorskip("onnxruntime")
from tests.support.onnx_models import export_checked, onnx_runtime

pytestmark = pytest.mark.slow
ops = pirx.ops


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def network(x):
    x = ops.relu(ops.conv(x, normal(48, 3, 3, 3) / 4, padding=1, stride=2) + normal(48, 1, 1))
    x = x + ops.conv(x, normal(48, 1, 5, 5) / 5, padding=2, groups=48)
    return np.tanh(x.mean(axis=2).mT @ (normal(48, 40) / 7)) @ normal(40, 32)


def kernel_calls(program):
    return compilation_stages(program)[1].count("_integers(context")


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(
    ("is_calibrated", "expected"),
    [
        (True, {"QuantizeLinear": 4, "ConvInteger": 2, "MatMulInteger": 2}),
        (False, {"ConvInteger": 1, "Conv": 1, "MatMulInteger": 2}),
    ],
)
def test_onnx_runtime_and_pirx_both_compute_it_in_integers(tmp_path, is_calibrated, expected, opset):
    import onnx

    x = normal(2, 3, 9, 9)
    small = pirx.quantize(pirx.trace(network, pirx.Spec(["n", 3, 9, 9])), "int8", [x] if is_calibrated else None)
    path, wanted = export_checked(small, tmp_path / "m.onnx", opset), pirx.Session(small, "numpy").run(x)
    kinds = [node.op_type for node in onnx.load(path).graph.node]
    assert Counter(kind for kind in kinds if kind.startswith(("Conv", "MatMul", "Quantize"))) == expected
    back = pirx.load_program(path)
    assert kernel_calls(back) == kernel_calls(small) == 3 + is_calibrated
    for found in (*onnx_runtime(path)(x), pirx.Session(back, "native").run(x)):
        assert np.linalg.norm(found - wanted) < 1e-3 * np.linalg.norm(wanted)


@pytest.mark.parametrize("products", BYTE_PRODUCTS)
def test_products_of_bytes_stay_exact(products, tmp_path):
    program, argument_sets = products()
    peer, reference = onnx_runtime(export_checked(program, tmp_path / "m.onnx")), pirx.Session(program, "numpy")
    for arguments in argument_sets:
        assert_close(peer(*arguments), list(reference.run(*arguments)))
