"""Rules that lower ONNX's ops, by family. Importing this package registers them."""

from pirx.interop.onnx.rules import (  # noqa: F401
    control,
    elementwise,
    images,
    network,
    quantized,
    recurrent,
    reductions,
    signals,
    tensors,
)
from pirx.interop.onnx.rules.functions import fallback_rule

__all__ = ["fallback_rule"]
