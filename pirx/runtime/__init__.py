"""Runs programs."""

from pirx.runtime.lowering import as_primitives
from pirx.runtime.session import Session

__all__ = ["Session", "as_primitives"]
