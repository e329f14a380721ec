"""Interleaved timing, and the rows that come of it."""

import importlib.util
import statistics
import sys
import time
from dataclasses import dataclass


@dataclass
class Row:
    work: str
    peer: str
    ours: float
    """Seconds, as `theirs` is."""
    theirs: float
    goal: float | None = None
    note: str = ""

    @property
    def ratio(self):
        return self.theirs / self.ours


def mean_row(work, rows, goal=None, note="", average=statistics.geometric_mean):
    means = (average([getattr(row, side) for row in rows]) for side in ("ours", "theirs"))
    return Row(work, rows[0].peer, *means, goal, note)


def race(*contenders, seconds=3.0, least_rounds=5, pause=0.0):
    """The median time of one call of each. They take turns, so that a slow spell of the machine hits them alike.

    A turn is one untimed call that refills the caches, unless a call takes long, and then about 20 ms of timed ones.
    `pause` lets the threads of the one before stop spinning.
    """
    estimates = [_timed(contender, 1) for contender in contenders]
    estimates = [first if first > 0.2 else _timed(each, 1) for first, each in zip(estimates, contenders, strict=True)]
    samples = [[] for _ in contenders]
    deadline = time.perf_counter() + seconds
    while len(samples[0]) < least_rounds or time.perf_counter() < deadline:
        for contender, estimate, times in zip(contenders, estimates, samples, strict=True):
            time.sleep(pause)
            if estimate < 0.2:
                contender()
            times.append(_timed(contender, max(1, int(0.02 / estimate))))
    return [statistics.median(times) for times in samples]


def _timed(contender, calls):
    start = time.perf_counter()
    for _ in range(calls):
        contender()
    return (time.perf_counter() - start) / calls


def load_module(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}" if seconds / size < 999.5 else f"{seconds / size:.0f} {unit}"


def table(header, rows):
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in (header, ["---"] * len(header), *rows))
