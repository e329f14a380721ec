"""In a process of its own: `python -m benchmarks.footprint pirx|onnxruntime MODEL INPUTS.npz`.

It prints the seconds from the file to a session that is ready to run, and the process's peak memory after three runs.
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np


def main(runtime, path, inputs):
    inputs = list(np.load(inputs).values())
    if runtime == "pirx":
        import pirx.interop.onnx.reader  # imports are not timed, on either side
        import pirx.interop.onnx.rules
        import pirx.interop.paddle.rules
        import pirx.runtime.native

        load, start = pirx.load_program, time.perf_counter()
        program = load(path)
        loaded = time.perf_counter()
        session = pirx.Session(program, "native", threads=1)
        del program
        ready, run = time.perf_counter(), lambda: session.run(*inputs)
    else:
        from benchmarks.peer import open_onnx

        start = loaded = time.perf_counter()
        run = open_onnx(path, 1)(*inputs)
        ready = time.perf_counter()
    for _ in range(3):
        run()
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    print(json.dumps({"load": loaded - start, "session": ready - loaded, "peak": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
