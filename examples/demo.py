"""Trace a loop with a branch in it, save it, load it, and run it natively. `make demo` runs this.

python examples/demo.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import pirx


def settle(x):
    steps = 0
    while np.abs(x).max() > 1:
        if x.sum() > 0:
            x = x / 2 - 1
        else:
            x = x / 3
        steps += 1
    return x, steps


def main(folder="out"):
    path = Path(folder) / "settle.json"
    pirx.serialize_program(pirx.trace(settle, pirx.Spec(["n"], "float32")), path)
    program = pirx.deserialize_program(path)
    print(f"{path} holds:\n\n{program}\n")

    session = pirx.Session(program)
    for x in (np.float32([9, -2, 40]), np.float32([-500])):
        print(f"{session.backend}: {session.run(x)}\n NumPy: {settle(x)}")
    print(f"\npirx.check: {pirx.check(settle, program)}\n")
    np.savez(Path(folder) / "inputs.npz", x=np.float32([9, -2, 40]))


if __name__ == "__main__":
    main(*sys.argv[1:])
