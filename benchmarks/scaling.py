"""Whether the cost per op stays flat from 10,000 ops to 100,000."""

import statistics
import time

import numpy as np

import pirx
from benchmarks.timing import duration, table
from pirx.native.codegen.translation import generate
from pirx.native.optimize import optimize
from pirx.native.target import host_target


def _stages(count):
    factors = [1 + stage / count for stage in range(count)]  # a loop over a list is unrolled

    def staged(x):
        for factor in factors:
            x = np.tanh(x * factor + x.sum())
            if x.max() > 0.5:
                x = x - 1
            while x.min() < 0:
                x = x + factor
        return x

    return staged


def _costs_per_op(stages, path):
    times = {}

    def timed(name, function, *arguments):
        start = time.process_time()
        result = function(*arguments)
        times.setdefault(name, []).append(time.process_time() - start)
        return result

    program = timed("Trace", pirx.trace, _stages(stages), pirx.Spec((8,)))
    for _ in range(5):  # these are short, so one stall of the disk or of fresh memory would decide them
        timed("Save", pirx.serialize_program, program, path)
        timed("Load", pirx.deserialize_program, path)
    timed("C generation", generate, timed("Passes", optimize, program), host_target())
    count = sum(1 for _ in program.walk())
    return count, {name: statistics.median(seconds) / count for name, seconds in times.items()}


def measure(folder):
    path = folder / "scaling.json"
    stages = round(10_000 / (_costs_per_op(100, path)[0] / 100))
    before, (many, large), after = (_costs_per_op(stages * factor, path) for factor in (1, 10, 1))
    small = {name: (before[1][name] + after[1][name]) / 2 for name in large}
    rows = [[name, duration(small[name]), duration(large[name]), f"{large[name] / small[name]:.2f}"] for name in large]
    return table(["Cost per op", f"{before[0]:,} ops", f"{many:,} ops", "Ratio (goal: at most 1.5)"], rows)
