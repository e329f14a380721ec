"""Map one Session over a dataset on a Dask cluster.

    python examples/dask_batch.py                            # two worker processes on this machine
    python examples/dask_batch.py --scheduler tcp://HOST:8786

A Session pickles as its program, and each worker compiles that for its own CPU on arrival, through its cache. Workers
need pirx and `dask[distributed]`, and nothing of this file.
"""

import argparse
import os

import numpy as np
from dask.distributed import Client

import pirx


def escape_time(points):
    """How many of 200 steps each point survives in the Mandelbrot iteration. The loop ends when all have left."""
    x, y = np.zeros_like(points[:, 0]), np.zeros_like(points[:, 1])
    counts = np.zeros(len(points), np.int64)
    for _ in range(200):
        inside = x * x + y * y <= 4
        if not inside.any():
            break
        x, y = np.where(inside, x * x - y * y + points[:, 0], x), np.where(inside, 2 * x * y + points[:, 1], y)
        counts += inside
    return counts


def run_batch(points, session):
    return session.run(points), (os.getpid(), session.backend)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scheduler", help="the address of a running scheduler")
    parser.add_argument("--workers", type=int, default=2, help="how many to start, if there is no scheduler")
    arguments = parser.parse_args()
    local = {"n_workers": arguments.workers, "threads_per_worker": 1, "dashboard_address": None}
    points = np.random.default_rng(0).uniform(-2, 2, (200_000, 2))
    session = pirx.Session(pirx.trace(escape_time, pirx.Spec(("n", 2), "float64")), threads=1)

    with Client(arguments.scheduler) if arguments.scheduler else Client(**local) as client:
        everywhere = client.scatter(session, broadcast=True)  # sent once to each worker, not once for each batch
        batches = client.scatter(np.array_split(points, 20))
        results, workers = zip(*client.gather(client.map(run_batch, batches, session=everywhere)), strict=True)

    counts = np.concatenate(results)
    np.testing.assert_array_equal(counts, escape_time(points))
    backends = ", ".join(sorted({backend for _, backend in workers}))
    print(f"{len(counts):,} points on {len(set(workers))} workers ({backends}) match NumPy")
    print(f"the set's area is about {16 * np.mean(counts == 200):.2f}")


if __name__ == "__main__":
    main()
