"""ONNX: reading, lowering and writing."""
