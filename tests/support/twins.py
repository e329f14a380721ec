"""What the generators that compare `jit` with plain Python share."""

import collections
import dataclasses
import itertools
import linecache
import sys
import types
import warnings
from collections import abc

import numpy as np

_NUMBERS = itertools.count()


def module_of(source):
    """A new module, whose source pirx can find."""
    module, path = types.ModuleType("generated"), f"<generated {next(_NUMBERS)}>"
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def difference(got, want, rtol=1e-9):
    """Why two results differ, in class, shape, dtype or value, or else ""."""
    if type(got) is not type(want):
        return f"a {type(got).__name__} for a {type(want).__name__}"
    if isinstance(want, np.ndarray | np.generic | float | complex):
        got, want = np.asarray(got), np.asarray(want)
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return f"{got.dtype}{got.shape} for {want.dtype}{want.shape}"
        if want.dtype.kind in "fc":
            rtol = max(rtol, 100 * np.finfo(want.dtype).eps)
            scale = np.abs(want[np.isfinite(want)]).max(initial=1)
            return "" if np.allclose(got, want, rtol, rtol * scale, equal_nan=True) else f"{got} for {want}"
        return "" if np.array_equal(got, want) else f"{got} for {want}"
    if isinstance(want, abc.Mapping):
        return difference(list(got.items()), list(want.items()), rtol)
    if isinstance(want, list | tuple | collections.deque):
        parts = (difference(*pair, rtol) for pair in zip(got, want, strict=False))
        return f"{len(got)} items for {len(want)}" if len(got) != len(want) else next(filter(None, parts), "")
    if dataclasses.is_dataclass(want) or (hasattr(want, "__dict__") and not callable(want) and got is not want):
        return difference(vars(got), vars(want), rtol)
    return "" if got is want or got == want else f"{got!r} for {want!r}"


def run_seeds(judge):
    """The command line of a generator: FIRST COUNT [BACKEND]."""
    warnings.simplefilter("ignore")
    first, count = map(int, sys.argv[1:3])
    tally = collections.Counter()
    for seed in range(first, first + count):
        verdict, details = judge(seed, *sys.argv[3:])
        tally[verdict] += 1
        if verdict == "wrong":
            print(seed, details, flush=True)
    print(dict(tally))
    sys.exit(bool(tally["wrong"]))
