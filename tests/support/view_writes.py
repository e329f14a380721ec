"""Random loops that read and write through views, lists of arrays and choices. Run it with FIRST COUNT."""

import copy
import random

import numpy as np

import pirx
from tests.support.twins import difference, module_of, run_seeds

_SLICES = ("1:", "::-1", ":-1", "k::2", "-2::-2", "1:k + 3")
_SOURCE = """
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

def function(x, m, k):
    a, b, total = x * 2, m + 1, np.int64(0)
    u, w, t, rest, rows = a[{}], b[{}, {}], b.T, x + 5, [x + 1, x + 2, x + 3]
    for i in range(k + 2):
        {}
    {}
    return a, b, total, rest.copy(), rows[0].copy(), rows[1].copy(), rows[2].copy()
"""
_IN_A_TURN = (
    "u[i % 2] = total + a[i]",
    "u[-1 - i % 2] += u[0]",
    "u[[0, -1, 0]] = [i, 2, a[1]]",
    "u[1:] = u[:-1] + 1",
    "u[i:i + 2] = i",
    "u[i] -= 1",
    "w[i % 2, -1] = b[0, 0] + 1",
    "w[::-1][0] = w[0] * 2",
    "w[:, i % 2] += i",
    "t[i] = t[0] + 1",
    "t[1:, i] = 3",
    "rows[i % 3][i] = rows[(i + 1) % 3][i - 1] + 1",
    "rows[i % 3][1:] = rows[i % 3][:-1]",
    "rows[i % 2][::-1] = rows[k % 3]",
    "total += (a if i % 2 else x)[i]",
    "total += len(rest if total % 2 else a) + (rest if i else x)[-1]",
    "total += sliding_window_view(a, 3)[i::2].sum() + a[np.arange(3) * 2 + 1][i % 3]",
    "rest = rest[1:]",
    "rest = rest[i % 2:-1]",
    "total += rest.sum() + u.sum() + w[0, 0]",
    "x[i] = a[0]",
)
_AT_THE_END = ("m[k] = total", "m[:, ::-2] = 1", "x[[k, 0]] = a[:2]", "x[k:] = x[:len(x) - k] + 1", "pass")


def judge(seed):
    rng = random.Random(seed)
    turn, end = "\n        ".join(rng.choices(_IN_A_TURN, k=4)), "\n    ".join(rng.choices(_AT_THE_END, k=2))
    source = _SOURCE.format(*rng.choices(_SLICES, k=3), turn, end)
    function = module_of(source).function
    fast = pirx.jit(function, backend="native")
    for size, k in ((9, 0), (12, 2), (7, 3), (5, 4)):
        theirs = [np.arange(size) ** 2, np.arange(size * 7).reshape(size, 7), k]
        ours = copy.deepcopy(theirs)
        try:
            want = function(*theirs)
        except (IndexError, ValueError) as error:
            want = error
        try:
            got = fast(*ours)
        except pirx.errors.TraceError:
            return "refused", source
        except pirx.errors.RunError as error:
            got = error
        if isinstance(want, Exception):
            problem = "" if isinstance(got, type(want)) else f"{got!r} for {want!r}"
        else:
            problem = difference((got, ours), (want, theirs))
        if problem:
            return "wrong", f"{problem}, for size {size}\n{source}"
    return "right", source


if __name__ == "__main__":
    run_seeds(judge)
