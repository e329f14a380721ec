"""The outer arrays and numbers that a program takes, as parameters or, under `jit`, as hidden inputs."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pirx.ir import TensorType, Value, dims
from pirx.ir.types import ALL_DTYPES, I64, Array, as_dtype, is_symbol_name
from pirx.ops.tensor import Tensor
from pirx.tracing.core.trace import current
from pirx.tracing.environment.sources import Source
from pirx.tracing.values.lifting import ARRAYS
from pirx.tracing.values.storage import Storage
from pirx.tracing.values.traced import Traced


class Input(NamedTuple):
    """An input of a trace under `jit`. Its source must give an object of `cls`, of the value's type."""

    value: Value
    source: Source
    cls: type
    is_hidden: bool

    def takes(self, item: Any) -> bool:
        type_ = self.value.tensor_type
        if type(item) is not self.cls or not isinstance(item, np.ndarray):
            return type(item) is self.cls
        if (item.dtype.newbyteorder("="), item.ndim) != (type_.dtype, type_.rank):
            return False
        return all(dim == size or not isinstance(dim, int) for dim, size in zip(type_.shape, item.shape, strict=True))


def can_be_input(item: Any) -> bool:
    if type(item) in ARRAYS or isinstance(item, np.generic):
        return item.dtype.newbyteorder("=") in ALL_DTYPES.values()
    return type(item) in (bool, int, float, complex)


def take_name(stem: str, taken: set[str]) -> str:
    """The first of `stem`, `stem_1` and so on that is not `taken`. It is from now on."""
    names = (f"{stem}_{number}" if number else stem for number in itertools.count())
    taken.add(name := next(name for name in names if name not in taken))
    return name


class Inputs:
    def __init__(self, taken: Iterable[str]) -> None:
        self.listed: list[Input] = []
        self.hidden: list[Any] = []
        """What the hidden inputs are in this call."""
        self.traced: dict[Value, Traced] = {}
        self.optional: set[Hashable] = set()
        """The keys of the inputs that could as well be constants: flags, and all hidden ones but arrays of floats."""
        self.counts: set[Hashable] = set()
        """The keys of the arguments that are ints."""
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()
        self._keys: dict[Value, Hashable] = {}

    def key_for(self, path: str) -> Hashable:
        """What stands in `Plan.constants` for the next value of this `path`, on every attempt."""
        self._counts[path] += 1
        return path, self._counts[path]

    def is_given_up(self, key: Hashable) -> bool:
        """Whether an earlier attempt found that tracing needs this value, which is therefore a constant."""
        plan = current().plan
        return plan is not None and key in plan.constants

    def reserve(self, name: str) -> None:
        """Keep `name`, an input's, from any parameter, so that `wrt` is never ambiguous."""
        self._taken.add(name)

    def parameter(self, array: Array, path: str, key: Hashable) -> Value:
        value = current().builder.parameter(
            take_name(path or "array", self._taken), np.array(array, as_dtype(array.dtype), order="C")
        )
        self._keys[value] = key
        return value

    def add(self, item: Any, source: Source, path: str, key: Hashable, any_sizes: bool, is_hidden: bool) -> Value:
        """A new input, for what `source` gives. With no `key`, it cannot be made a constant."""
        name, dtype = take_name(path or "array", self._taken), I64 if type(item) is int else np.asarray(item).dtype
        stem = name if is_symbol_name(f"{name}_0") else f"input{len(self.listed)}"
        plan = current().plan
        any_sizes = any_sizes and not (plan and plan.has_fixed_sizes)
        shape = [dims.symbol(f"{stem}_{axis}") if any_sizes else size for axis, size in enumerate(np.shape(item))]
        value = current().builder.add_input(TensorType(as_dtype(dtype), tuple(shape)), name)
        value.needs_gradient = dtype.kind == "f" and (not is_hidden or isinstance(item, np.ndarray))
        self.listed.append(Input(value, source, type(item), is_hidden))
        self.hidden += [item] * is_hidden
        current().builder.examples[value] = item
        if key is not None:
            self._keys[value] = key
        if key is not None and is_hidden and not value.needs_gradient:
            self.optional.add(key)
        elif key is not None and not is_hidden:
            (self.counts if type(item) is int else self.optional).add(key)
        return value

    def traced_for(self, value: Value, example: Any) -> Traced:
        """What the function gets for the input `value`. The caller may pass any strides."""
        tensor, root = Tensor(value, weak=type(example) in (bool, int, float, complex)), current().root
        is_array = bool(tensor.ndim) or isinstance(example, np.ndarray)
        traced = Traced(tensor, Storage(tensor, root) if is_array else None)
        traced.birth = root
        traced.take_name(value.name)
        self.traced[value] = traced
        return traced

    def classes_of(self, item: Any) -> list[type]:
        """The classes that `item` may have as an input or a view of one, such as `np.memmap`. Empty for all else."""
        storage = item.storage if isinstance(item, Traced) else None
        if storage is None:
            return []
        given = {self.traced[entry.value].storage: entry.cls for entry in self.listed if entry.value in self.traced}
        classes = [
            given[other] for other in (storage, *storage.links()) if given.get(other, np.ndarray) is not np.ndarray
        ]
        is_input = item.parent is None and storage in given
        return [given[storage]] if is_input else [*item.python_types, *classes] if classes else []

    def renew(self, value: Value) -> None:
        """Make what stands for the input `value` as it was given, and as new as the present region."""
        traced, region = self.traced[value], current().region
        traced.birth = region
        if traced.storage:
            traced.storage = Storage(Tensor(value), region)

    def keys_behind(self, tensor: Tensor) -> set[Hashable]:
        """The keys of the inputs that `tensor` is computed from. Empty unless they could all be constants."""
        pending, seen, keys = [tensor.content], set(), set[Hashable]()
        while pending:
            value = pending.pop()
            if isinstance(value, dims.Expr):
                value = current().builder.size(value)
            if not isinstance(value, Value) or (value not in self._keys and (value.op is None or value.op.regions)):
                return set()
            if value not in seen:
                seen.add(value)
                keys.update([self._keys[value]] if value in self._keys else ())
                pending += value.op.operands if value.op else ()
        return keys
