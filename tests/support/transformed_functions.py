"""Judges the transforms of the random functions of `functions`.

    python -m tests.support.transformed_functions FIRST COUNT [BACKEND]

Those functions sit on ties and jumps, where finite differences say nothing. So the forward derivative, which needs no
tape, must be the transpose of the backward one; and a batch must be its items.
"""

import collections
import sys
import warnings

import numpy as np

import pirx
from pirx import passes
from pirx.ir import Signature, TensorType
from tests.support import functions


def _run(program, backend, *argument_sets):
    program.signature = Signature(result=pirx.ir.Structure("tuple", (pirx.ir.structure.LEAF,) * len(program.outputs)))
    session = pirx.Session(program, backend)
    return [session.run(*arguments) for arguments in argument_sets]


def _is_transpose(program, sample, backend, rng):
    inputs = {value.name: array for value, array in zip(program.inputs, sample, strict=True) if array.dtype.kind == "f"}
    tangents, count = [rng.integers(-2, 3, x.shape).astype(x.dtype) for x in inputs.values()], len(program.outputs)
    slopes = _run(passes.jvp(program, list(inputs)), backend, [*sample, *tangents])[0][count:]
    slopes = [slope for slope in slopes if slope.dtype.kind == "f"]
    weights = [rng.integers(-2, 3, slope.shape).astype(slope.dtype) for slope in slopes]
    gradients = _run(passes.vjp(program, list(inputs)), backend, [*sample, *weights])[0][count:]
    return np.isclose(sum(map(np.vdot, gradients, tangents)), sum(map(np.vdot, weights, slopes)), 1e-4, 1e-4)


def _is_batch(program, items, results, backend):
    columns = [np.stack(column) for column in zip(*items, strict=True)]
    pairs = zip(_run(passes.vmap(program), backend, columns)[0], zip(*results, strict=True), strict=True)
    return all(np.array_equal(got, np.stack(want)) for got, want in pairs)


def judge(seed, backend="numpy"):
    """ "right", "wrong", or "skipped" if the function is refused or faults."""
    _, function, specs, samples = functions.generate(seed)
    items = [samples[4], [np.flip(array) for array in samples[4]]]
    try:
        program = pirx.trace(function, *specs)
        program.outputs = [value for value in program.outputs if isinstance(value.type, TensorType)]
        results = _run(program, "numpy", *items)
    except (pirx.PirxError, AssertionError):
        return "skipped"
    is_right = all(a.dtype.kind != "f" for a in items[0]) or _is_transpose(
        program, items[0], backend, np.random.default_rng(seed)
    )
    if all(a.shape == b.shape for a, b in zip(*results, strict=True)):
        is_right = is_right and _is_batch(program, items, results, backend)
    return "right" if is_right else "wrong"


def main(first, count, backend="numpy"):
    warnings.simplefilter("ignore")
    verdicts = {seed: judge(seed, backend) for seed in range(int(first), int(first) + int(count))}
    wrong = [seed for seed, verdict in verdicts.items() if verdict == "wrong"]
    print(dict(collections.Counter(verdicts.values())), *wrong)
    return len(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
