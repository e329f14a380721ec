"""Run a jitted function over the blocks of a Dask array, on a local cluster: `python examples/dask_blocks.py`.

The workers of one machine share a compile cache, so one of them compiles and the others wait for it.
"""

import dask.array as da
import numpy as np
from dask.distributed import Client

import pirx


@pirx.jit(backend="native")
def smooth(series, weight):
    """An exponential moving average along each row."""
    result = series.copy()
    for at in range(1, series.shape[1]):
        result[:, at] = weight * series[:, at] + (1 - weight) * result[:, at - 1]
    return result


def main():
    series = np.random.default_rng(0).normal(size=(1000, 500))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        blocks = da.from_array(series, chunks=(64, -1))
        smoothed = blocks.map_blocks(smooth, 0.1, meta=np.empty((0, 0))).compute()
    np.testing.assert_array_equal(smoothed, smooth.__wrapped__(series, 0.1))
    print(f"{blocks.npartitions} blocks match NumPy")


if __name__ == "__main__":
    main()
