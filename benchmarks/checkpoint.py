"""Take an array past 4 GiB through `pirx.save` and `pirx.load`, and print each step's peak memory.

    python benchmarks/checkpoint.py [--gib 4.1] [--protocols 2 4]

Each step has a process of its own. It needs Linux, about 12 GiB of memory and 7 GiB in the temporary folder.
"""

import argparse
import multiprocessing
import resource
import tempfile
import zlib
from pathlib import Path

import numpy as np

import pirx


def fingerprint_and_peak(array):
    return (array.shape, array.dtype, zlib.crc32(array)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def save(path, gib, protocol):
    array = np.random.default_rng(0).random((int(gib * 2**18), 1024), np.float32)
    pirx.save({"w": array}, path, pickle_protocol=protocol)
    return fingerprint_and_peak(array)


def load(path):
    return fingerprint_and_peak(pirx.load(path)["w"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gib", type=float, default=4.1)
    parser.add_argument("--protocols", type=int, nargs="+", default=[2, 4])
    arguments = parser.parse_args()
    for protocol in arguments.protocols:
        with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(1, maxtasksperchild=1) as pool:
            path = Path(folder, "big.pdparams")
            written, saving = pool.apply(save, (path, arguments.gib, protocol))
            read, loading = pool.apply(load, (path,))
            assert read == written, "the array changed"
            size = path.stat().st_size / 2**30
        print(f"protocol {protocol}: file {size:.1f} GiB, peak {saving:.1f} GiB saving, {loading:.1f} GiB loading")


if __name__ == "__main__":
    main()
