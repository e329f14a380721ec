"""Every error that pirx raises on purpose. Each also inherits the built-in type that a caller would catch."""

from __future__ import annotations

from numpy.linalg import LinAlgError

__all__ = [
    "CheckError",
    "CompileError",
    "FileFormatError",
    "LimitError",
    "PirxError",
    "PirxWarning",
    "RunError",
    "TraceError",
    "UnsupportedError",
    "VerifyError",
]


class PirxError(Exception):
    """The base of every error that pirx raises on purpose."""


class ArgumentError(PirxError, ValueError):
    """An argument has a value that the function cannot take."""


class ArgumentTypeError(PirxError, TypeError):
    """An argument has a type that the function cannot take."""


class AxisError(ArgumentError, IndexError):
    """An axis or a static index is out of range."""


class OperandError(PirxError, ValueError, TypeError):
    """An op was given operands or attributes that its type rule rejects."""


class VerifyError(PirxError, ValueError):
    """A program breaks a rule of the IR."""


class ParseError(PirxError, ValueError):
    """Text is not a valid dimension, type or program."""


class LimitError(PirxError, ValueError):
    """A program is past one of the limits in `pirx.ir.limits`."""


class TraceError(PirxError, TypeError):
    """Python code cannot be captured exactly."""


class UnsupportedError(PirxError, NotImplementedError):
    """Something valid that pirx does not handle."""


class FileFormatError(PirxError, ValueError):
    """A file's content is damaged, or is not what it should be."""


class FileAccessError(PirxError, OSError):
    """A file could not be read or written."""


class MissingFileError(FileAccessError, FileNotFoundError):
    """A file is not there."""


class ExistingFileError(FileAccessError, FileExistsError):
    """A file is there, and may not be replaced."""


class MissingDependencyError(PirxError, ImportError):
    """An optional package is needed and not installed."""


class CompileError(PirxError, RuntimeError):
    """No C compiler works, or it failed."""


class CheckError(PirxError, AssertionError):
    """A program and its function give different results."""


class RunError(PirxError):
    """A program faulted while it ran. `fault` gives the subclass for each built-in type."""


class PirxWarning(UserWarning):
    """The category of every warning that pirx gives."""


_FAULT_BASES: tuple[type[Exception], ...] = (
    ArithmeticError,
    AssertionError,
    FloatingPointError,
    IndexError,
    KeyError,
    LinAlgError,
    LookupError,
    MemoryError,
    NotImplementedError,
    OverflowError,
    RuntimeError,
    TypeError,
    UnboundLocalError,
    ValueError,
    ZeroDivisionError,
)

#: The kinds of run-time fault, by the name of the built-in type that each inherits.
FAULTS: dict[str, type[RunError]] = {
    base.__name__: type(f"Run{base.__name__}", (RunError, base), {"__module__": __name__, "__str__": Exception.__str__})
    for base in _FAULT_BASES
}
globals().update({cls.__name__: cls for cls in FAULTS.values()})  # pickle finds classes by name


def fault(kind: str, message: str, where: object = None) -> RunError:
    """The error for a run-time fault of `kind`, a key of `FAULTS`, at the source location `where`."""
    return FAULTS[kind](f"{where}: {message}" if where else message)
