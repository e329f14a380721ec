"""Smaller weights: int8 and float16."""

from pirx.quantization.calibration import quantize

__all__ = ["quantize"]
