"""Small, lasting descriptions of run-time values, and a bounded way to keep a long series of them."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from pirx.ir.differences import unequal
from pirx.ir.types import SHORT_NAMES
from pirx.ops.array_list import ArrayList

T = TypeVar("T")
SPELT_OUT = 6  # elements
_HEAD, _TAIL = 100, 8


@dataclass(frozen=True, slots=True)
class Stats:
    """For a list, `shape` is its length and the numbers are None, as they are for an empty tensor."""

    shape: tuple[int, ...]
    min: float | None
    max: float | None
    mean: float | None
    text: str
    nans: int = 0
    infinities: int = 0


def number(item: Any) -> str:
    """A measure, such as a mean or a difference."""
    return f"{item:.6g}" if isinstance(item, float) else str(item)


def element(item: Any) -> str:
    """A NumPy scalar, in the fewest digits that tell it from every other of its dtype."""
    return str(item).removesuffix(".0")


def stats_of(content: Any) -> Stats:
    if isinstance(content, ArrayList | list):
        return Stats((len(content),), None, None, None, f"list of {len(content)}")
    if content.dtype.kind == "c":
        sizes = stats_of(abs(content))
        text = f"{SHORT_NAMES[content.dtype]} of magnitude {sizes.text}" if content.shape else element(content[()])
        return dataclasses.replace(sizes, text=text)
    if not content.shape:
        item = content.item()
        return Stats((), item, item, float(item), element(content[()]), int(item != item), int(math.isinf(item)))
    type_ = f"{SHORT_NAMES[content.dtype]}[{','.join(map(str, content.shape))}]"
    if not content.size:
        return Stats(content.shape, None, None, None, type_)
    low, high, mean = measures = _measures(content)
    nans = infinities = 0
    if not math.isfinite(mean):
        nans, infinities = int(np.isnan(content).sum()), int(np.isinf(content).sum())
    if content.size <= SPELT_OUT:
        text = "{" + ", ".join(map(element, content.flat)) + "}"
    else:
        parts = [f"{count:,} {kind}" for count, kind in ((nans, "NaN"), (infinities, "infinite")) if count]
        if nans + infinities < content.size:
            finite = map(number, _measures(content[np.isfinite(content)]) if parts else measures)
            parts.append("the rest " * bool(parts) + "min {} max {} mean {}".format(*finite))
        text = " " + ", ".join(parts)
    return Stats(content.shape, low, high, mean, type_ + text, nans, infinities)


def _measures(content: Any) -> tuple[Any, Any, float]:
    with np.errstate(all="ignore"):
        low, high, mean = content.min().item(), content.max().item(), float(content.mean(dtype=np.float64))
        if not math.isfinite(mean) and math.isfinite(low) and math.isfinite(high):  # only the sum overflowed
            mean = float((content / content.size).sum())
    return low, high, mean


def in_full(content: Any, limit: int = sys.maxsize, width: int = 75) -> str:
    """Every element, exactly. Of more than `limit`, those at the edges."""
    with np.printoptions(threshold=limit, linewidth=width, floatmode="unique"):
        return str(list(content) if isinstance(content, ArrayList) else content)


def first_unequal(a: Any, b: Any) -> str:
    """Where two arrays that are too large to spell out first differ, or nothing."""
    if not all(isinstance(each, np.ndarray) for each in (a, b)) or a.shape != b.shape or a.size <= SPELT_OUT:
        return ""
    differs = unequal(a, b)
    if not differs.any():
        return ""
    at = np.unravel_index(differs.argmax(), a.shape)
    count = f"{int(differs.sum()):,} of {a.size:,} elements differ"
    return f"{count}, first at {list(map(int, at))}: {element(a[at])} and {element(b[at])}"


def identical(a: Any, b: Any) -> bool:
    """Whether two values have the same bits."""
    if a is b:
        return True
    if isinstance(a, ArrayList) or isinstance(b, ArrayList):
        return type(a) is type(b) and len(a) == len(b) and all(map(identical, a, b))
    return bool(a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes())


def largest_difference(a: Any, b: Any) -> float | None:
    """None if the two cannot be subtracted. NaN on one side only counts as infinite."""
    if isinstance(a, ArrayList) or isinstance(b, ArrayList) or a.shape != b.shape:
        return None
    with np.errstate(all="ignore"):
        if a.dtype == b.dtype and a.dtype.kind in "iu":
            return float(np.max(np.subtract(np.maximum(a, b), np.minimum(a, b)).view(f"u{a.itemsize}"), initial=0))
        gaps = np.nan_to_num(
            np.abs(np.subtract(a, b, dtype=np.result_type(a, b, np.float64))), nan=np.inf, posinf=np.inf
        )
        return float(np.max(gaps, initial=0, where=unequal(a, b)))


def to_json(data: Any) -> Any:
    """`data` in JSON's own types. Numbers that JSON lacks become "nan", "inf" and "-inf", or a pair if complex."""
    if isinstance(data, float):
        return data if math.isfinite(data) else str(data)
    if isinstance(data, complex):
        return to_json((data.real, data.imag))
    if isinstance(data, np.ndarray | np.generic):
        return to_json(data.tolist())
    if isinstance(data, list | tuple | ArrayList):
        return list(map(to_json, data))
    if isinstance(data, dict):
        return {key: to_json(item) for key, item in data.items()}
    fields = getattr(data, "__dataclass_fields__", None)
    return {name: to_json(getattr(data, name)) for name in fields} if fields else data


class Series(Generic[T]):
    """Keeps every item up to `limit`; of more, the first, the last, and evenly spaced ones between.

    An item is offered as arguments to `make`, which is called only for those that are kept.
    """

    def __init__(self, make: Callable[..., T], limit: int) -> None:
        self.make, self.limit, self.head = make, limit, min(_HEAD, limit // 2)
        self.count, self.stride = 0, 1
        self.kept: dict[int, T] = {}
        self.latest: deque[tuple[int, Sequence[Any]]] = deque(maxlen=_TAIL)

    def offer(self, *arguments: Any) -> None:
        if self.count < self.head or self.count % self.stride == 0:
            self.kept[self.count] = self.make(*arguments)
            if len(self.kept) > self.limit:
                self.stride *= 2
                self.kept = {n: item for n, item in self.kept.items() if n < self.head or n % self.stride == 0}
        self.latest.append((self.count, arguments))
        self.count += 1

    def items(self, also: Iterable[tuple[int, Sequence[Any]]] = ()) -> list[T]:
        """`also` is what `latest` held at an earlier time that has since proved to matter."""
        items = self.kept | {n: self.make(*arguments) for n, arguments in (*also, *self.latest) if n not in self.kept}
        return [items[n] for n in sorted(items)]
