"""Four bugs in control flow, and the one command that finds each.

    python examples/debug_control_flow.py [FOLDER]

It saves the programs and their inputs in FOLDER (a temporary one by default), then shows each command and runs it.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pirx


def anneal(x, rounds):
    """The temperature drops below zero, late in the third round."""
    temperature = np.float32(1.0)
    for _ in range(rounds):
        for _ in range(x.shape[0]):
            temperature = temperature - np.float32(0.045)
            x = x * np.sqrt(temperature)  # bug: NaN
    return x


def grade(scores):
    """The tests are in the wrong order."""
    points = 0.0
    for score in scores:
        if score > 50:
            points += 1.0
        elif score > 90:
            points += 5.0  # bug: never runs
    return points


def square_root(a):
    """Newton's method, with a tolerance that float32 cannot meet."""
    x, steps = a, 0
    while np.abs(x * x - a) > 1e-9:  # bug: never ends
        x = (x + a / x) / 2
        steps += 1
    return x, steps


def partial_sum(x, n):
    i, total = 0, np.float32(0)
    while i < n:
        total = total + x[i]
        i += 1
    return total


def partial_sum_edited(x, n):
    i, total = 0, np.float32(0)
    while i <= n:  # bug: off by one
        total = total + x[i]
        i += 1
    return total


COMMANDS = {
    "NaN": "debug anneal.json --inputs anneal.npz",
    "never runs": "debug grade.json --inputs grade.npz",
    "never ends": "debug square_root.json --input a=2 --max-steps 1000",
    "off by one": "diff partial_sum.json partial_sum_edited.json --inputs partial_sum.npz",
}


def prepare(folder):
    vector, count = pirx.Spec(("n",)), pirx.Spec((), "int64")
    for function, *specs in [
        (anneal, vector, count),
        (grade, vector),
        (square_root, pirx.Spec(())),
        (partial_sum, vector, count),
        (partial_sum_edited, vector, count),
    ]:
        pirx.serialize_program(pirx.trace(function, *specs), folder / f"{function.__name__}.json")
    x = np.linspace(1, 2, 8, dtype=np.float32)
    np.savez(folder / "anneal.npz", x=x, rounds=4)
    np.savez(folder / "grade.npz", scores=np.array([35, 72, 98, 64], np.float32))
    np.savez(folder / "partial_sum.npz", x=x, n=5)
    if folder.resolve() != Path(__file__).resolve().parent:
        shutil.copy(__file__, folder)  # source that lies beside a model is shown with it


def main(folder):
    prepare(folder)
    for command in COMMANDS.values():
        print(f"\n$ pirx {command}", flush=True)
        subprocess.run([sys.executable, "-m", "pirx", *command.split()], cwd=folder, check=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
