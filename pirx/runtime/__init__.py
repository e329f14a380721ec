"""Runs programs."""

from pirx.runtime.session import Session, as_primitives

__all__ = ["Session", "as_primitives"]
