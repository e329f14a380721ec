"""Real Paddle, as the peer that writes models and says what they compute."""

from pathlib import Path

import numpy as np
import paddle


def export(make_layer, specs, prefix):
    """Save a new layer, with seeded weights. A vector that starts out as all zeros or all ones is given some spread."""
    paddle.seed(0)
    layer = make_layer()
    rng = np.random.default_rng(0)
    for parameter in layer.parameters():
        if parameter.ndim == 1 and np.ptp(parameter.numpy()) == 0:
            parameter.set_value(parameter.numpy() + rng.uniform(0, 0.2, parameter.shape).astype("float32"))
    layer.eval()
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=specs, full_graph=True), str(prefix))


def predict(prefix, arrays):
    weights = Path(f"{prefix}.pdiparams")
    config = paddle.inference.Config(f"{prefix}.json", str(weights) if weights.exists() else "")
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    for name, array in zip(predictor.get_input_names(), arrays, strict=True):
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]
