"""From a caller's arguments to a program's flat inputs, and from its flat outputs back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir import ListType, Program, TensorType, dims
from pirx.ir.program import argument_inputs, initial_state, result_structure
from pirx.ir.structure import LEAF
from pirx.ir.types import SHORT_NAMES, Array, DType

_ACCEPTED_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}
"""For each kind of dtype, the kinds of Python number that may stand for it."""


class Binder:
    """An input is a C-contiguous array of its declared dtype, or for a list type a Python list of them."""

    def __init__(self, program: Program) -> None:
        self.inputs, self.updates, self.result = program.inputs, program.signature.updates, result_structure(program)
        self.state = dict(zip(program.signature.state, initial_state(program).values(), strict=True))
        """By position, what the next run takes for each input that is state."""
        structure = program.signature.arguments
        if structure is None:
            self.arguments = [(value.name, LEAF) for value in argument_inputs(program)]
        else:
            self.arguments = list(zip(map(str, structure.keys), structure.children, strict=True))

    @property
    def is_plain(self) -> bool:
        """Whether the arguments are the inputs, and the result is the one output or the tuple of all."""
        returned = self.result.children if self.result.kind == "tuple" else (self.result,)
        return not self.updates and all(part == LEAF for part in (*returned, *(part for _, part in self.arguments)))

    def _expected(self) -> str:
        taken = (value for position, value in enumerate(self.inputs) if position not in self.state)
        return f"the program takes ({', '.join(f'{value.name}: {value.type}' for value in taken)})"

    def flatten(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """One object for each input: the caller's own, or the state."""
        if len(positional) > len(self.arguments):
            raise ArgumentTypeError(f"{len(positional)} arguments were given, but {self._expected()}")
        rest = dict(self.arguments[len(positional) :])
        for name in named:
            if name not in rest:
                problem = "was given twice" if name in dict(self.arguments) else "is not an argument"
                raise ArgumentTypeError(f"`{name}` {problem}: {self._expected()}")
        leaves = []
        for index, (name, structure) in enumerate(self.arguments):
            if index < len(positional) or name in named:
                leaves += structure.leaves(positional[index] if index < len(positional) else named[name], name)
            elif structure.leaf_count:
                raise ArgumentTypeError(f"`{name}` is missing: {self._expected()}")
        for position in sorted(self.state):
            leaves.insert(position, self.state[position])
        return leaves

    def convert(self, leaves: Sequence[Any]) -> list[Any]:
        """The inputs, with the right dtypes and ranks. `check_sizes` does the rest."""
        inputs: list[Any] = []
        for value, leaf in zip(self.inputs, leaves, strict=True):
            type_ = value.type
            if isinstance(type_, TensorType):
                inputs.append(_as_array(leaf, type_, value.name))
            elif isinstance(type_, ListType) and isinstance(leaf, list | tuple):
                inputs.append([_as_array(item, type_, f"{value.name}[{index}]") for index, item in enumerate(leaf)])
            else:
                raise ArgumentTypeError(f"`{value.name}` should be {type_}, not a {type(leaf).__name__}")
        for index in self.updates:
            if index not in self.state:
                self._check_writable(index, leaves)
        return inputs

    def _check_writable(self, index: int, leaves: Sequence[Any]) -> None:
        name, leaf = self.inputs[index].name, leaves[index]
        if isinstance(self.inputs[index].type, ListType):
            if not isinstance(leaf, list):
                raise ArgumentTypeError(f"the program changes `{name}`, so it must be a list")
            return
        if isinstance(leaf, int | float | complex | np.generic):
            return  # Python would rebind a number, and the caller would see no change
        if not isinstance(leaf, np.ndarray) or not leaf.flags.writeable:
            raise ArgumentTypeError(f"the program writes to `{name}`, so it must be a writable array")
        for position, other in enumerate(leaves):
            if position != index and isinstance(other, np.ndarray) and np.shares_memory(leaf, other):
                shared = self.inputs[position].name
                raise ArgumentError(f"the program writes to `{name}`, which shares memory with `{shared}`: pass a copy")

    def check_sizes(self, inputs: Sequence[Any]) -> None:
        pairs = zip(self.inputs, inputs, strict=True)
        tensors = [(value, value.type.shape, array) for value, array in pairs if isinstance(value.type, TensorType)]
        sizes: dict[str, int] = {}
        origins: dict[str, str] = {}
        for value, shape, array in tensors:
            for dim, size in zip(shape, array.shape, strict=True):
                if (name := dims.symbol_name(dim)) is not None and name not in sizes:
                    sizes[name], origins[name] = size, value.name
        for value, shape, array in tensors:
            for dim, size in zip(shape, array.shape, strict=True):
                if dims.substitute(dim, sizes) != size:
                    known = "".join(f"; {name} is {sizes[name]} in `{origins[name]}`" for name in dims.symbols(dim))
                    raise ArgumentError(f"`{value.name}` should be {value.type}, not {_describe(array)}{known}")

    def finish(self, outputs: Sequence[Any], leaves: Sequence[Any]) -> Any:
        """Keep the state, write the other updated inputs back, and nest the other outputs."""
        for index, output in zip(self.updates, outputs[len(outputs) - len(self.updates) :], strict=True):
            if index in self.state:
                self.state[index] = np.asarray(output)
            elif isinstance(leaves[index], list):
                leaves[index][:] = output
            elif isinstance(leaves[index], np.ndarray):
                leaves[index][...] = output
        return self.result.build(iter(outputs))


def _describe(array: Array) -> str:
    return f"{SHORT_NAMES.get(array.dtype.newbyteorder('='), array.dtype)}[{','.join(map(str, array.shape))}]"


def _as_array(given: Any, type_: TensorType | ListType, name: str) -> Array:
    if type(given) is not np.ndarray and hasattr(given, "mask") and isinstance(given, np.ndarray):
        raise ArgumentTypeError(f"`{name}` is a masked array, whose mask would be ignored: pass `.filled()`")
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as error:
        raise ArgumentTypeError(f"`{name}` should be {type_}, but is not an array: {error}") from None
    if array.dtype != type_.dtype and _is_python_numbers(given):
        array = _from_python(array, type_.dtype, name)
    if array.dtype != type_.dtype and array.dtype.newbyteorder("=") != type_.dtype:
        if array.dtype.kind not in "biufc":
            found = f"an array of {array.dtype}" if isinstance(given, np.ndarray) else type(given).__name__
            raise ArgumentTypeError(f"`{name}` should be {type_}, not {found}")
        advice = f"convert it with `.astype(np.{type_.dtype})`"
        raise ArgumentTypeError(f"`{name}` should be {type_}, not {_describe(array)} ({array.dtype}): {advice}")
    if array.ndim != type_.rank:
        raise ArgumentError(f"`{name}` should be {type_}, not {_describe(array)}")
    array = np.asarray(array, type_.dtype, order="C")
    # The C knows a dtype by its address, and NumPy has one object for each name.
    return (array if array.flags.aligned else array.copy()).view(np.dtype(type_.dtype.str))


def _is_python_numbers(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return all(map(_is_python_numbers, given))
    return isinstance(given, int | float | complex | range) and not isinstance(given, np.generic)


def _from_python(array: Array, dtype: DType, name: str) -> Array:
    """Python numbers have no dtype of their own, so they take the input's if it can hold them."""
    if array.size and array.dtype.kind not in _ACCEPTED_KINDS[dtype.kind] + "O":
        return array
    try:
        return np.array(array.tolist(), dtype).reshape(array.shape)
    except OverflowError:
        raise ArgumentError(f"`{name}` holds a number that {dtype} cannot") from None
