"""Runs NumPy code on symbolic arrays, and records it as a program. `docs/architecture.md` describes its layers."""

from pirx.tracing import models
from pirx.tracing.capture import Fixed, capture
from pirx.tracing.flow.explicit import call_method, cond, while_loop
from pirx.tracing.spec import Spec

__all__ = ["Fixed", "Spec", "call_method", "capture", "cond", "models", "while_loop"]
