"""Threads, forks, retraces and changing sizes in one process: `python -m tests.support.soak SECONDS [--no-forks]`.

It fails at a wrong result, or if resident memory grows by a tenth over the second half of a run of minutes.
"""

import faulthandler
import itertools
import multiprocessing
import os
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np

import pirx

WEIGHT = np.random.default_rng(0).normal(size=(96, 96))


def settle(x, mode):
    while np.abs(x).max() > 1:
        x = x / len(mode) - np.sign(x) / 8
    return x


def layer(x):
    return np.tanh(x @ WEIGHT)


class Walker:
    def __init__(self, seed):
        self.generator, self.place = np.random.default_rng(seed), np.zeros(3)

    def step(self, count):
        for _ in range(count):
            self.place += self.generator.normal(size=3)
        return self.place.sum()


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def soak(seconds, forks=True):
    """The number of calls that were checked, and the resident megabytes in each tenth of the run."""
    shared = pirx.Session(pirx.trace(layer, pirx.Spec(["n", 96], "float64")), "native", threads=2)
    jitted, step = pirx.jit(settle, backend="native"), pirx.jit(Walker.step, backend="native")
    calls, failures, ended = itertools.count(), [], threading.Event()

    def one_round(rng, function):
        x, mode = rng.normal(size=(int(2 ** rng.uniform(0, 10)), 96)), "m" * int(rng.integers(2, 5))
        wanted = np.tanh(np.einsum("ij,jk", x, WEIGHT))  # OpenBLAS hangs if a fork meets its threads
        np.testing.assert_allclose(shared.run(x), wanted, atol=1e-12)
        np.testing.assert_array_equal(function(x * 9, mode), settle(x * 9, mode))
        ours, theirs, count = Walker(len(x)), Walker(len(x)), int(rng.integers(50))
        np.testing.assert_allclose(step(ours, count), theirs.step(count), atol=1e-12)
        assert ours.generator.random() == theirs.generator.random()
        next(calls)

    def in_child(rng):
        faulthandler.dump_traceback_later(100, exit=True)
        one_round(rng, jitted)

    def fork(rng):
        child = multiprocessing.get_context("fork").Process(target=in_child, args=(rng,))
        child.start()
        child.join(120)
        status = child.exitcode
        child.kill()
        assert status == 0, f"a forked child ended with {status}"

    def work(number):
        rng = np.random.default_rng(number)
        try:
            for turn in itertools.takewhile(lambda _: not ended.is_set(), itertools.count()):
                one_round(rng, jitted if turn % 16 else pirx.jit(settle, backend="native"))
                if forks and not number and turn % 32 == 1:
                    fork(rng)
        except BaseException as error:
            failures.append(error)
            ended.set()

    workers, memory = [threading.Thread(target=work, args=(number,)) for number in range(3)], []
    for worker in workers:
        worker.start()
    for _ in range(10):
        ended.wait(seconds / 10)
        memory.append(round(resident_megabytes()))
    ended.set()
    for worker in workers:
        worker.join()
    if failures:
        raise failures[0]
    return 3 * next(calls), memory


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    start = time.monotonic()
    count, memory = soak(float(sys.argv[1]), "--no-forks" not in sys.argv)
    print(f"{count:,} calls were right in {time.monotonic() - start:.0f} s. Resident MB, by tenths: {memory}")
    if float(sys.argv[1]) >= 120 and memory[-1] > 1.1 * memory[4]:
        sys.exit("memory is not flat")
