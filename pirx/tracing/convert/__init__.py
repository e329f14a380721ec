"""Source conversion: rewrites a Python function so that its control flow and operations call the tracer."""

from pirx.tracing.convert.functions import NotConvertibleError, convert, is_converted

__all__ = ["NotConvertibleError", "convert", "is_converted"]
