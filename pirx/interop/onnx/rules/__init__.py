"""Rules that lower ONNX's ops, by family. Importing this package registers them."""

from pirx.interop.onnx.rules import control, elementwise, images, network, quantized, recurrent, reductions, tensors  # noqa: F401
from pirx.interop.onnx.rules.functions import fallback_rule

__all__ = ["fallback_rule"]
