"""Shows programs and their runs: listings, run records, diffs, and all three as a web page."""

from pirx.inspector.diff_report import compare
from pirx.inspector.overview import describe

__all__ = ["compare", "describe"]
