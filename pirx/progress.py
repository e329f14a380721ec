"""Says what pirx is doing, on a terminal or in Jupyter, once that has taken a second."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

_TICK_SECONDS = 1.0
_line = threading.Lock()
"""There is one line to write on, and the wait that began first has it."""


def _count_seconds(stream: TextIO, text: str, ended: threading.Event) -> None:
    shown, ticks = "", 0
    with suppress(OSError, ValueError):  # the terminal has gone
        while not ended.wait(_TICK_SECONDS):
            ticks += 1
            shown = f"pirx: {text}, {ticks * _TICK_SECONDS:.0f} s"
            print(f"\r{shown}", end="", file=stream, flush=True)
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=stream, flush=True)


@contextmanager
def showing(activity: str) -> Iterator[None]:
    stream = sys.stderr
    is_watched = stream and not stream.closed and (type(stream).__module__.startswith("ipykernel.") or stream.isatty())
    if not is_watched or not _line.acquire(blocking=False):
        yield
        return
    ended = threading.Event()
    counter = threading.Thread(target=_count_seconds, args=(stream, activity, ended), daemon=True)
    try:
        counter.start()
        yield
    finally:
        ended.set()
        _line.release()
        if counter.is_alive():
            counter.join()
