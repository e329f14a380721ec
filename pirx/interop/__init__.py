"""Other tools' formats: Paddle and ONNX. Their ops stay foreign until `lower` turns them into primitives."""

from pirx.interop.edits import cut, fix_input_shapes, rename
from pirx.interop.lowerer import lower

__all__ = ["cut", "fix_input_shapes", "lower", "rename"]
