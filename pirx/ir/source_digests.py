"""Digests of a program's source files as they were traced, by which a later reader can tell if they have changed."""

from __future__ import annotations

import hashlib
import linecache
from collections import defaultdict
from collections.abc import Iterable

from pirx.ir.program import Program

_KEY = "sources"


def current_lines(path: str) -> list[str]:
    """The lines of a file as it is now, or of a notebook's cell. They end in `\\n` on every system."""
    linecache.checkcache(path)
    return linecache.getlines(path)


def digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("".join(lines).encode(errors="backslashreplace")).hexdigest()[:16]


def record_sources(program: Program) -> Program:
    """Note, in the metadata of a program that was just traced, the digest of each file that its ops come from."""
    digests: defaultdict[str, set[str]] = defaultdict(set)
    for name, path in {(op.location.file, op.location.path) for op in program.walk()}:
        if path and (lines := current_lines(path)):
            digests[name].add(digest(lines))
    if digests:
        program.metadata[_KEY] = {name: tuple(sorted(digests[name])) for name in sorted(digests)}
    return program


def recorded_digests(program: Program, name: str) -> tuple[str, ...]:
    """One for each traced file called `name`. There are none if the program was made with no such record."""
    recorded = program.metadata.get(_KEY)
    digests = recorded.get(name) if isinstance(recorded, dict) else None
    return tuple(map(str, digests)) if isinstance(digests, tuple | list) else ()
