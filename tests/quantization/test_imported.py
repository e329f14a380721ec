"""What ONNX Runtime's quantizer writes, in each of its three forms, reaches the integer kernels."""

import numpy as np
import pytest

import pirx
from pirx.runtime.introspection import compilation_stages

pytestmark = pytest.mark.slow


def network(g, x):
    x = g.conv(x, 40, 3, 2, activation="Relu", normalizes=False)
    x = g.conv(g.conv(x, 40, 3, groups=40, normalizes=False), 20, 1, activation="Relu", normalizes=False)
    return g.linear(g.pooled(x), 18)


@pytest.mark.parametrize(
    ("form", "activations", "weights"),
    [("dynamic", "", "QUInt8"), ("QOperator", "QUInt8", "QUInt8"), ("QDQ", "QInt8", "QInt8")],
)
def test_a_form(tmp_path, form, activations, weights):
    import onnxruntime
    from onnxruntime import quantization

    from benchmarks import networks

    feed = {"image": np.random.default_rng(0).standard_normal((2, 3, 11, 11), np.float32)}
    paths, kind = (tmp_path / "float.onnx", tmp_path / "small.onnx"), quantization.QuantType
    networks.save(network, feed["image"].shape, paths[0])

    class Once(quantization.CalibrationDataReader):
        feeds = iter([feed])

        def get_next(self):
            return next(self.feeds, None)

    if form == "dynamic":
        quantization.quantize_dynamic(*paths, weight_type=kind[weights])
    else:
        types = {"activation_type": kind[activations], "weight_type": kind[weights]}
        quantization.quantize_static(*paths, Once(), quantization.QuantFormat[form], per_channel=form == "QDQ", **types)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # its fused kernels saturate
    (wanted,) = onnxruntime.InferenceSession(paths[1], options).run(None, feed)
    program = pirx.load_program(paths[1])
    assert compilation_stages(program)[1].count("_integers(context") == 4
    one_step = np.ptp(wanted) / 250
    np.testing.assert_allclose(pirx.Session(program, "native").run(**feed), wanted, rtol=0, atol=one_step)
