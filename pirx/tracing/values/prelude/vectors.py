"""What NumPy does to a vector one element at a time."""

from __future__ import annotations

from typing import Any


def copy_in_turn(memory: Any, to: Any, start: Any) -> None:
    """`memory[to] = memory[start]`, for two evenly spaced lists of positions, in the order that NumPy takes."""
    count = len(to)
    if count > 1 and (to[1] - to[0]) * (start[1] - start[0]) >= 0 and to[1] < to[0]:
        to, start = to[::-1].copy(), start[::-1].copy()
    if count < 2 or (to[1] - to[0]) * (start[1] - start[0]) <= 0:
        memory[to] = memory[start]
        return
    is_backwards = start[0] < to[0] < start[0] + count * (start[1] - start[0])
    for turn in range(count):
        at = count - 1 - turn if is_backwards else turn
        memory[to[at]] = memory[start[at]]
