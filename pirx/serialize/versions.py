"""The versions of the file format, and the limit on a file's size."""

from __future__ import annotations

from pirx.errors import LimitError
from pirx.ir.limits import MAX_OPS

MAGIC = "pirx"
KNOWN_VERSIONS = (1,)


def version_complaint(version: object) -> str | None:
    """Why `version` cannot be read or written, or None if it can."""
    if type(version) is int and version in KNOWN_VERSIONS:
        return None
    advice = "; a newer pirx may know it" if type(version) is int and version > max(KNOWN_VERSIONS) else ""
    return f"pir_version {version!r:.40} is unknown (known versions: {', '.join(map(str, KNOWN_VERSIONS))}){advice}"


def check_op_count(document: bytes) -> None:
    """Counting the key in the bytes refuses an oversized program before any memory is spent on it."""
    if len(document) > 4 * MAX_OPS and document.replace(b"\0", b"").count(b'"op"') > MAX_OPS:  # UTF-16 has zeros
        raise LimitError(f"a program file may hold at most {MAX_OPS:,} ops")
