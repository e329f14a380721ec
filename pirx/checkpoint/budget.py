"""Bounds the work of loading a pickle, which can refer to one object many times and have each use copied."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.checkpoint.sealing import CheckingReader
from pirx.errors import LimitError
from pirx.ir.limits import MAX_EXPANSION, allowance

_NUMBERS = {int, float, bool}
_TEXTS = (bytes, bytearray, str)
_CONTAINERS = (tuple, list, set, frozenset, dict)
_ITEM_BYTES = 64
_MAX_DEPTH = 1000  # Python hashes a tuple by recursion in C, with no check


class Budget:
    def __init__(self, reader: CheckingReader) -> None:
        self.reader, self.spent = reader, 0

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > allowance(self.reader.count):
            raise LimitError(f"it repeats its content until that passes {MAX_EXPANSION}")

    def spend_on(self, *items: Any) -> None:
        """Pay for copying or hashing `items`, and all that their plain containers hold."""
        level = list(items)
        for _ in range(_MAX_DEPTH):
            inner: list[Any] = []
            for item in level:
                if type(item) in _NUMBERS:
                    continue
                if isinstance(item, np.ndarray):
                    self.spend(item.nbytes)
                elif isinstance(item, _TEXTS):
                    self.spend(len(item))
                elif isinstance(item, _CONTAINERS):
                    self.spend(_ITEM_BYTES * len(item))
                    inner += item.values() if isinstance(item, dict) else item
                elif isinstance(item, slice):
                    self.spend(3 * _ITEM_BYTES)
                    inner += item.start, item.stop, item.step
            if not (level := inner):
                return
        raise LimitError(f"its containers nest more than {_MAX_DEPTH:,} deep")
