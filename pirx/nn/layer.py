"""The base of every layer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from pirx.ir.state import Skipped, fitting_state
from pirx.ir.types import Array, type_of
from pirx.ops import Parameter
from pirx.tracing import call_method


def _members(item: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Each layer and array that `item` holds, once, under the first dotted path that leads to it."""
    if id(item) in seen or not isinstance(item, Layer | np.ndarray | list | tuple | dict):
        return
    seen.add(id(item))
    if isinstance(item, Layer | np.ndarray):
        yield path, item
    if not isinstance(item, np.ndarray):
        entries = vars(item) if isinstance(item, Layer) else item
        for key, child in entries.items() if isinstance(entries, dict) else enumerate(entries):
            yield from _members(child, f"{path}.{key}" if path else str(key), seen)


class Layer:
    """Subclass it and write `forward`. Its state is the arrays in its attributes, and in the layers, lists and dicts
    there: an optimizer updates each `Parameter`, and leaves a plain array alone.
    """

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError(f"{type(self).__name__} has no `forward` method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_method(self.forward, *args, **kwargs)

    def _layers(self) -> list[Layer]:
        return [item for _, item in _members(self, "", set()) if isinstance(item, Layer)]

    def _arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for name, item in _members(self, "", set()):
            if isinstance(item, np.ndarray) and item.dtype.kind in "biufc":
                if name in arrays:
                    raise ArgumentError(f"two arrays of this {type(self).__name__} have the dotted name {name!r}")
                arrays[name] = item
        return arrays

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Each Parameter with its dotted name. A shared one is listed once."""
        return [(name, array) for name, array in self._arrays().items() if isinstance(array, Parameter)]

    def parameters(self) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters()]

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters and other arrays, by dotted name."""
        return {name: np.array(array) for name, array in self._arrays().items()}

    def set_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> Skipped:
        """Overwrite the arrays in place. An entry that does not fit is an error, or without `strict` is skipped."""
        arrays = self._arrays()
        checked, skipped = fitting_state(arrays, state, strict)
        for name, array in arrays.items():
            if not array.flags.writeable and checked.pop(name, array).tobytes() != array.tobytes():
                raise ArgumentError(f"{name!r} is a read-only array, so nothing was changed")
        for name, content in checked.items():
            arrays[name][...] = content
        return skipped

    def train(self, mode: bool = True) -> Self:
        """Put this layer and those inside it in training mode, which Dropout and BatchNorm heed."""
        for layer in self._layers():
            layer.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    @contextmanager
    def inference(self) -> Iterator[Self]:
        """`eval()` inside a `with` block. Each layer then goes back to the mode that it had."""
        modes = [(layer, layer.training) for layer in self._layers()]
        try:
            yield self.eval()
        finally:
            for layer, mode in modes:
                layer.training = mode

    def __repr__(self) -> str:
        members = _members(self, "", set())
        lines = [
            f"\n  {name}: {type(item).__name__ if isinstance(item, Layer) else type_of(item)}"
            for name, item in members
            if name and isinstance(item, Layer | Parameter)
        ]
        return f"<{type(self).__name__}{''.join(lines)}>"


class Sequential(Layer):
    """Layers or functions applied in turn. They are named 0, 1 and so on."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for index, layer in enumerate(layers):
            if not callable(layer) or isinstance(layer, type):
                raise ArgumentTypeError(f"`Sequential` takes layers as separate arguments, not {layer!r:.60}")
            setattr(self, str(index), layer)

    def __iter__(self) -> Iterator[Any]:
        return iter([layer for name, layer in vars(self).items() if name.isdigit()])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = [*self][index]
        return Sequential(*chosen) if isinstance(index, slice) else chosen

    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x
