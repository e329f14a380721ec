"""Other tools' formats: Paddle and ONNX."""
