"""Small models that Paddle wrote, each with Paddle's own outputs for two runs in `io.npz`."""

from pathlib import Path

import numpy as np

CORPUS = Path(__file__).parents[1] / "interop" / "paddle" / "corpus"
PDMODEL_CORPUS = CORPUS.parents[1] / "pdmodel" / "corpus"
NAMES = sorted(path.name for path in CORPUS.iterdir())


def recorded_runs(folder):
    """Pairs of the inputs by name, and the outputs in order."""
    recorded = np.load(folder / "io.npz")
    for run in sorted({key.split(".")[0] for key in recorded}):
        inputs = {key.split(".", 2)[2]: recorded[key] for key in recorded if key.startswith(f"{run}.in.")}
        count = sum(key.startswith(f"{run}.out.") for key in recorded)
        yield inputs, [recorded[f"{run}.out.{index}"] for index in range(count)]


def assert_outputs(got, wanted, rtol=1e-3, atol=1e-4):
    got = got if isinstance(got, tuple | list) else (got,)
    assert len(got) == len(wanted)
    for index, (ours, theirs) in enumerate(zip(map(np.asarray, got), wanted, strict=True)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"output {index}"
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol, err_msg=f"output {index}")
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=f"output {index}")
