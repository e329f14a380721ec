"""How tracing says no: what is wrong, the user's line, and a way out."""

from __future__ import annotations

from pirx.errors import PirxError, TraceError
from pirx.ir import Location
from pirx.tracing.core.locations import quoted, raised_at


class Restart(BaseException):
    """Ends this attempt at a trace, after a change to its `Plan`. Users' `except Exception` does not catch it."""


class AlwaysRaises(BaseException):
    """Every path through a traced branch ends in a `raise`, so nothing after it runs."""


def refusal(problem: str, way_out: str = "") -> TraceError:
    return TraceError(f"{problem}\n{way_out}" if way_out else problem)


def placed(error: Exception, fallback: Location) -> Exception:
    """`error` as a `PirxError` that shows the user's line under its first one."""
    if getattr(error, "is_placed", False):
        return error
    location = raised_at(error) or fallback
    first, *rest = str(error).split("\n")
    if not isinstance(error, PirxError):
        first = f"{type(error).__name__}: {first}"
    line = f"  {quoted(location)}"
    if location and not any(other.startswith(line) for other in rest):
        rest.insert(sum(other.startswith("  ") for other in rest), line)
    keeps_type = isinstance(error, PirxError) and not isinstance(error, NotImplementedError)
    result = (type(error) if keeps_type else TraceError)("\n".join([first, *rest]))
    result.is_placed = True  # type: ignore[attr-defined]
    result.__cause__ = None if isinstance(error, PirxError) else error
    result.__suppress_context__ = True
    return result.with_traceback(error.__traceback__)
