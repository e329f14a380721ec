"""Shows programs and their runs: listings, run records, diffs, and all three as a web page."""

from pirx.inspector.page import program_html
from pirx.inspector.record import RunRecord
from pirx.inspector.recorder import debug

__all__ = ["RunRecord", "debug", "program_html"]
