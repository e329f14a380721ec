"""Rules that lower ONNX's ops, by family. Importing this package registers them."""

from pirx.interop.onnx.rules import (  # noqa: F401
    attention,
    control,
    detection,
    elementwise,
    fused,
    fused_quantized,
    images,
    linear_models,
    network,
    preprocessing,
    quantized,
    random,
    recurrent,
    reductions,
    signals,
    tensors,
    trees,
)
from pirx.interop.onnx.rules.functions import fallback_rule

__all__ = ["fallback_rule"]
