"""A hash that serves as random numbers, since it needs no state."""

from __future__ import annotations

from typing import Any

import numpy as np


def mixed(key: Any, counter: Any) -> Any:
    """SplitMix64, by Steele, Lea and Flood, on arrays of `uint64`."""
    bits = key + (counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return bits ^ (bits >> 31)
