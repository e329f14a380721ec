"""Programs as versioned JSON, with large tensors in a safetensors file beside it. docs/format.md is the reference."""

from pirx.serialize.reader import read_program
from pirx.serialize.writer import write_program

__all__ = ["read_program", "write_program"]
