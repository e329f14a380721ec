"""Comparing pirx with a peer on one drawn case, and counting the outcomes of many."""

import collections
import re
from typing import NamedTuple

import numpy as np

import pirx


class Verdict(NamedTuple):
    kind: str
    """"agrees", "explained", "refused", "no oracle", or "DIFFERS"."""
    detail: str = ""


def difference(got, wanted, tolerance=1e-4, steps=0):
    """How the first of the arrays that differs does, or None. Quantized integers may be `steps` apart."""
    if len(got) != len(wanted):
        return f"{len(got)} outputs, not {len(wanted)}"
    for index, (a, b) in enumerate(zip(map(np.asarray, got), map(np.asarray, wanted), strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"output {index} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
        if a.dtype.kind == "f":
            allowed = max(tolerance, 4e-3) if a.dtype == np.float16 else tolerance
            is_close = np.isclose(a.astype(float), b.astype(float), allowed, allowed, equal_nan=True)
        else:
            is_close = np.abs(a.astype(float) - b) <= steps if steps else a == b
        if not np.all(is_close):
            return f"output {index} has {a[~is_close][:4]}, not {b[~is_close][:4]}"
    return None


def run_pirx(path, arrays, backend):
    """The outputs, or else the reason for a refusal."""
    try:
        with np.errstate(all="ignore"):
            outputs = pirx.Session(pirx.load_program(path), backend=backend).run(*arrays)
    except pirx.PirxError as error:
        lines = str(error).split("\n")
        return re.sub(r" \(at .*?\)|-?\d+", "", lines[min(1, len(lines) - 1)]).strip()[:150]
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def summary(verdicts):
    """Of `(family, seed, verdict)`: the count of each kind, and of each reason with its first seed."""
    kinds = collections.Counter(verdict.kind for *_, verdict in verdicts)
    reasons = collections.defaultdict(list)
    for family, seed, verdict in verdicts:
        if verdict.kind not in ("agrees", "no oracle"):
            is_failure = verdict.kind == "DIFFERS"
            reasons[verdict.kind, family, "" if is_failure else verdict.detail].append(
                (seed, verdict.detail * is_failure)
            )
    lines = [
        f"{' '.join(key)} x{len(cases)}: seed {cases[0][0]} {cases[0][1]}" for key, cases in sorted(reasons.items())
    ]
    return "\n".join([*lines, ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())])
