"""Shows programs and their runs: listings, run records, diffs, and all three as a web page."""

from pirx.inspector.diff_report import compare
from pirx.inspector.overview import describe, program_html
from pirx.inspector.record import RunRecord
from pirx.inspector.recorder import debug

__all__ = ["RunRecord", "compare", "debug", "describe", "program_html"]
