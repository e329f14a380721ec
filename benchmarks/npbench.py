"""NPBench's NumPy kernels (github.com/spcl/npbench), unchanged and at preset S, beside NumPy and its numba ports."""

import contextlib
import copy
import functools
import json
import os
import statistics
import sys
import time
import warnings
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import pirx
from benchmarks.timing import Row, duration, load_module, mean_row, table
from pirx.native.build.sources import source_files
from pirx.runtime.native import host_compiler

_SECONDS, _LEAST_ROUNDS, _MOST_ROUNDS = 0.5, 3, 200


class Kernel:
    def __init__(self, folder, name):
        self.name = name
        self._info = info = json.loads((folder / "bench_info" / f"{name}.json").read_text())["benchmark"]
        self._stem = folder / "npbench" / "benchmarks" / info["relative_path"] / info["module_name"]
        values = dict(info["parameters"]["S"])
        if init := info.get("init"):
            initialize = getattr(load_module(self._stem.with_suffix(".py")), init["func_name"])
            made, names = initialize(*(values[key] for key in init["input_args"])), init["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=False))
        self.arguments = [values[key] for key in info["input_args"]]
        self.plain = self.port("numpy")
        self.expected = self.first_call(self.plain)[1]
        self._written = [
            at
            for at, (before, after) in enumerate(zip(self.arguments, self.expected, strict=False))
            if not np.array_equal(before, after)
        ]

    def port(self, suffix):
        path = self._stem.with_name(f"{self._stem.name}_{suffix}.py")
        return getattr(load_module(path), self._info["func_name"]) if path.exists() else None

    def first_call(self, function):
        """Its time, and the arguments and the results after it."""
        arguments = copy.deepcopy(self.arguments)
        start = time.perf_counter()
        result = function(*arguments)
        seconds = time.perf_counter() - start
        return seconds, [*arguments, *(result if isinstance(result, tuple) else [] if result is None else [result])]

    def is_right(self, found):
        """By NPBench's own rule and tolerances. A port need not return an argument that it has written to."""
        rtol, atol = self._info.get("rtol", 1e-5), self._info.get("atol", 1e-8)
        return all(
            np.shape(a) == np.shape(b)
            and (
                np.allclose(a, b, rtol, atol)
                or np.linalg.norm(np.ravel(a - b)) < self._info.get("norm_error", 1e-5) * np.linalg.norm(np.ravel(a))
            )
            for a, b in zip(self.expected, found, strict=False)
        )

    def race(self, *functions, pause=0.0):
        """The median time of each, as they take turns. What a call writes to is restored before it, untimed."""
        arguments = [item.copy() if at in self._written else item for at, item in enumerate(self.arguments)]
        samples, deadline = [[] for _ in functions], time.perf_counter() + _SECONDS
        while len(samples[0]) < (_MOST_ROUNDS if time.perf_counter() < deadline else _LEAST_ROUNDS):
            for function, times in zip(functions, samples, strict=True):
                time.sleep(pause)
                for _ in range(2):  # the first call refills the caches, unless it is long
                    for at in self._written:
                        arguments[at][...] = self.arguments[at]
                    start = time.perf_counter()
                    function(*arguments)
                    if (seconds := time.perf_counter() - start) > 0.05:
                        break
                times.append(seconds)
        return [statistics.median(times) for times in samples]


@contextlib.contextmanager
def _cores(count):
    """`jit` uses as many threads as the process has cores when it compiles."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def compiled(kernel, threads):
    """pirx's function and the time of its first call."""
    function = pirx.jit(kernel.plain, backend="native")
    with _cores(threads):
        seconds, found = kernel.first_call(function)
    if len(found) != len(kernel.expected) or not kernel.is_right(found):
        raise AssertionError(f"{kernel.name} is wrong")
    return function, seconds


def numba_port(kernel, suffix, cached=False):
    """The port and the time of its first call, or None if it is missing, fails or is wrong."""
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        function = kernel.port(f"numba_{suffix}")
        if cached and hasattr(function, "enable_caching"):
            function.enable_caching()
        seconds, found = kernel.first_call(function)
        return (function, seconds) if kernel.is_right(found) else None
    return None


def _kernels(folder, chosen):
    import numba
    import scipy.linalg  # noqa: F401  (numba's BLAS, which must be loaded before its threads can be limited)

    numba.njit(lambda x: x + 1)(np.ones(1))  # so that no kernel pays for either compiler's start
    pirx.jit(lambda x: x + 1)(np.ones(1))
    names = chosen or sorted(path.stem for path in (folder / "bench_info").glob("*.json"))
    if not names:
        raise FileNotFoundError(f"{folder} is no checkout of NPBench: it has no bench_info/*.json")
    return (Kernel(folder, _announced(name)) for name in names)


def _announced(name):
    """numba's compiles take minutes in all."""
    print(name, end=" ", file=sys.stderr, flush=True)
    return name


def one_thread(folder, scratch, chosen=()):
    """The summary rows, and a table of every kernel."""
    lines, against_best, against_numpy, first_calls = [], [], [], []
    with mock.patch.dict(os.environ, PIRX_CACHE_DIR=str(scratch / "npbench")):
        host_compiler()[0].library([name for name, path in source_files().items() if path.match("kernels/*.c")])
        kernels = _kernels(folder, chosen)
        with threadpool_limits(1):
            for kernel in kernels:
                (function, first), port = compiled(kernel, 1), numba_port(kernel, "n")
                ours, *peers = kernel.race(function, kernel.plain, *(port or ())[:1])
                against_best.append(Row(kernel.name, "the faster of NumPy and numba", ours, min(peers)))
                against_numpy.append(Row(f"NPBench, the worst: {kernel.name}", "NumPy", ours, peers[0], 0.8))
                first_calls += [Row(kernel.name, "numba", first, port[1])] if port else []
                numba = [duration(peers[1]), duration(port[1])] if port else ["fails", ""]
                ratio = f"**{min(peers) / ours:.2f}**"
                lines.append(
                    [kernel.name, *map(duration, (ours, peers[0])), numba[0], ratio, duration(first), numba[1]]
                )
    rows = [
        mean_row(f"NPBench, geometric mean of {len(lines)}", against_best, 2.0),
        min(against_numpy, key=lambda row: row.ratio),
        mean_row("NPBench, median first call", first_calls, 1.0, average=statistics.median),
    ]
    return rows, table(["Kernel", "pirx", "NumPy", "numba", "Ratio", "First call", "numba's"], lines)


def two_threads(folder, chosen=()):
    """The same with two threads for BLAS, and with numba's parallel port too: that with `prange`, if there is one.

    Some parallel ports compile for minutes, so numba keeps them in its cache.
    """
    import numba

    lines, rows, kernels = [], [], _kernels(folder, chosen)
    numba.set_num_threads(2)
    with threadpool_limits(2):
        for kernel in kernels:
            cached = functools.partial(numba_port, kernel, cached=True)
            ports = cached("n"), cached("npr") or cached("np")
            contenders = compiled(kernel, 2)[0], kernel.plain, *(port[0] for port in ports if port)
            ours, plain, *others = kernel.race(*contenders, pause=0.03)
            rows.append(Row(kernel.name, "the fastest of NumPy, numba and parallel numba", ours, min([plain, *others])))
            shown = [duration(others.pop(0)) if port else "none" for port in ports]
            lines.append([kernel.name, duration(ours), duration(plain), *shown, f"**{rows[-1].ratio:.2f}**"])
    row = mean_row(f"NPBench on two threads, geometric mean of {len(rows)}", rows)
    return [row], table(["Kernel, on two threads", "pirx", "NumPy", "numba", "Parallel numba", "Ratio"], lines)
