"""The outer arrays that a function has reached. Each is a parameter, under `jit` a hidden input, or else a constant."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from pirx.ir.types import Array
from pirx.ops.tensor import Tensor
from pirx.tracing.core.containers import root_of
from pirx.tracing.core.refusals import Restart, refusal
from pirx.tracing.core.trace import CARRYING, current
from pirx.tracing.environment.inputs import Inputs, can_be_input
from pirx.tracing.environment.sources import Source
from pirx.tracing.values.storage import Storage
from pirx.tracing.values.traced import Traced


class OuterArrays:
    def __init__(self, inputs: Inputs, is_guarded: bool) -> None:
        self._inputs, self._is_guarded = inputs, is_guarded
        self.by_source: dict[Source, Array] = {}
        self._met: dict[int, tuple[Source, str, Hashable]] = {}
        """By id: its source, its path, and its key in `Plan.constants`."""
        self._roots: dict[int, str] = {}
        self._parameters: list[tuple[Array, Storage]] = []
        self._layer_names: dict[int, str] = {}
        self._layer_path = ""

    @property
    def is_carrying(self) -> bool:
        """Whether this is a snapshot that takes writes, as its program's state."""
        plan = current().plan
        return not self._is_guarded and plan is not None and CARRYING in plan.applied

    def add(self, array: Array, source: Source, path: str) -> str:
        """Note an array that is new to this trace, and give the path that names it."""
        path = self._layer_names.get(id(array), path)
        self.by_source[source], self._met[id(array)] = array, (source, path, self._inputs.key_for(path))
        self._roots.setdefault(id(root_of(array)), path)
        return path

    def name_layer(self, layer: Any, path: str) -> str:
        """The arrays of the traced layer, or of the only one, keep its own names, so that state dicts fit both."""
        plan = current().plan
        if not self._layer_names and not (path and plan and plan.has_two_layers):
            members = (*layer._arrays().items(), *(("", inner) for inner in layer._layers()))
            self._layer_names, self._layer_path = {id(item): name for name, item in members}, path
            return ""
        if plan and self._layer_path and id(layer) not in self._layer_names:
            plan.has_two_layers = True
            raise Restart
        return path

    def path_of(self, array: Array) -> str | None:
        """That of an outer array whose memory `array` is part of, if there is one."""
        return self._met[id(array)][1] if id(array) in self._met else self._roots.get(id(root_of(array)))

    def is_variable(self, array: Array) -> bool:
        """Whether it is a parameter or a hidden input, and no constant."""
        met = self._met.get(id(array))
        return (
            met is not None and not self._inputs.is_given_up(met[2]) and (not self._is_guarded or can_be_input(array))
        )

    def must_be_traced(self, array: Array) -> bool:
        """In a snapshot, NumPy may compute on outer integers at once. Floats stay parameters."""
        return (self._is_guarded or self.is_carrying or array.dtype.kind == "f") and self.is_variable(array)

    def stand_in(self, array: Array) -> tuple[Traced, Source]:
        source, path, key = self._met[id(array)]
        if self._is_guarded:
            value = self._inputs.add(array, source, path, key, any_sizes=False, is_hidden=True)
            return self._inputs.traced_for(value, array), source
        content = Tensor(self._inputs.parameter(array, path, key))
        storage = Storage(content, current().root, None if self.is_carrying else path)
        storage.name = path
        self._parameters.append((array, storage))
        return Traced(content, storage), source

    def require_unshared(self, written: Collection[Hashable]) -> None:
        """A snapshot copies each array, so a write to one of these storages must not be meant to reach another."""
        for array, storage in self._parameters:
            for other in self.by_source.values() if storage in written else ():
                if other is not array and np.shares_memory(array, other):
                    raise refusal(
                        f"the function writes to `{storage.name}`, which shares memory with `{self.path_of(other)}`",
                        "Keep a `.copy()`.",
                    )
