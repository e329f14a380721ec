"""Any iterable as `Steps`, so that it can be read at a traced position."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from pirx.ops import basic
from pirx.ops.tensor import Size
from pirx.tracing.core.markers import is_growing
from pirx.tracing.core.trace import call
from pirx.tracing.values.iterators import ENDLESS, StepIterator, Steps, TracedRange, require_fresh, use_up
from pirx.tracing.values.lifting import present, to_tensors
from pirx.tracing.values.traced import Traced, number


def steps_of(items: Any) -> Steps | None:
    items = present(items)
    if isinstance(items, StepIterator):
        require_fresh(items)
        return items.remaining()
    if isinstance(items, range | TracedRange):
        counted = TracedRange(items.start, items.stop, items.step) if isinstance(items, range) else items
        return Steps(
            lambda: counted.length,
            lambda index: items[index] if isinstance(items, range) and isinstance(index, int) else counted.at(index),
        )
    if isinstance(items, itertools.count):
        require_fresh(items)
        first, second = next(items), next(items)
        use_up(items)
        return Steps(lambda: ENDLESS, lambda index: number(index) * (second - first) + first)
    if isinstance(items, Traced | np.ndarray) or type(items) in (list, tuple):

        def length() -> Size:
            return basic.as_size(to_tensors(call(len, items)))

        can_roll = not isinstance(items, tuple | list) or is_growing(items)
        return Steps(length, lambda index: call(operator.getitem, items, number(index)), can_roll)
    return None
