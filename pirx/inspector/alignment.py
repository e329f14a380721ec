"""Pairs up the items of two sequences, in order."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Hashable, Sequence

Pairs = list[tuple[int, int]]
_MAX_EDITS = 1000
_MAX_SCORED_PAIRS = 40_000
_CONTEXT = 2  # items on each side of a difference whose pairing is decided again with it


def common_items(a: Sequence[Hashable], b: Sequence[Hashable]) -> Pairs:
    """A longest common subsequence, by Myers's method, whose cost grows with the edits and not with repetition.

    For sequences that differ almost everywhere, difflib's approximation is enough.
    """
    history: list[dict[int, int]] = [{1: 0}]  # after each number of edits: how far along `a` each diagonal reaches
    for edits in range(_MAX_EDITS):
        history.append({})
        for diagonal in range(-edits, edits + 1, 2):
            _, i = _step(history[-2], diagonal)
            while i < len(a) and i - diagonal < len(b) and a[i] == b[i - diagonal]:
                i += 1
            history[-1][diagonal] = i
            if i >= len(a) and i - diagonal >= len(b):
                return _trace_back(history, diagonal)
    blocks = difflib.SequenceMatcher(None, a, b).get_matching_blocks()
    return [(block.a + n, block.b + n) for block in blocks for n in range(block.size)]


def _step(reach: dict[int, int], diagonal: int) -> tuple[int, int]:
    """The best diagonal to come from, and where one edit from there lands."""
    inserting, removing = reach.get(diagonal + 1, -1), reach.get(diagonal - 1, -2) + 1
    return (diagonal + 1, inserting) if inserting >= removing else (diagonal - 1, removing)


def _trace_back(history: list[dict[int, int]], diagonal: int) -> Pairs:
    pairs: Pairs = []
    for edits in range(len(history) - 1, 0, -1):
        previous, start = _step(history[edits - 1], diagonal)
        pairs += [(i, i - diagonal) for i in reversed(range(start, history[edits][diagonal]))]
        diagonal = previous
    return pairs[::-1]


def refined(pairs: Pairs, rows: int, columns: int, score: Callable[[int, int], float]) -> Pairs:
    """`pairs` of equal items, with the stretch around each difference paired again by `score`."""
    known = set(pairs)
    better: Pairs = []
    stretch: Pairs = []
    i0 = j0 = 0
    for i1, j1 in (*pairs, (rows, columns)):
        if i1 < rows and not all((i1 + n, j1 + n) in known for n in range(-_CONTEXT, _CONTEXT + 1)):
            stretch.append((i1, j1))
            continue
        if (i1 - i0) * (j1 - j0) <= _MAX_SCORED_PAIRS:
            scores = [[score(i, j) for j in range(j0, j1)] for i in range(i0, i1)]
            stretch = [(i0 + i, j0 + j) for i, j in _best_pairs(scores)]
        better += [*stretch, (i1, j1)]
        stretch, i0, j0 = [], i1 + 1, j1 + 1
    return better[:-1]


def _best_pairs(scores: Sequence[Sequence[float]]) -> Pairs:
    """The pairing with the highest total score. A pair that scores 0 is never made."""
    rows, columns = len(scores), max(map(len, scores), default=0)
    best = [[0.0] * (columns + 1) for _ in range(rows + 1)]
    for i in reversed(range(rows)):
        for j in reversed(range(columns)):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + scores[i][j])
    pairs, i, j = [], 0, 0
    while i < rows and j < columns:
        gain = scores[i][j]
        if gain and best[i][j] == best[i + 1][j + 1] + gain:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1
    return pairs
