"""A program's inputs from the command line."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pirx.cli.array_files import read_arrays
from pirx.cli.output import note
from pirx.errors import ArgumentError, PirxError
from pirx.inspector.check import random_array
from pirx.inspector.text import printable, table
from pirx.ir import Program, TensorType, Value, dims
from pirx.ir.program import initial_state
from pirx.ir.types import SHORT_NAMES, Array
from pirx.runtime.binding import Binder
from pirx.serialize.files import as_path

_DEFAULT_SIZE = 4
_SHAPE = re.compile(r"[\[(]?\s*(?:[0-9]{1,18}\s*(?:[,x]\s*|(?=[\])]|$)))*[\])]?")


def _named(program: Program, option: str, text: str) -> tuple[str, str]:
    """Split `NAME=VALUE`. Either part may hold `=`, so the program's own names decide where."""
    for value in sorted(program.inputs, key=lambda value: -len(value.name)):
        for prefix in (f"{value.name}=", f"%{value.name}="):
            if text.startswith(prefix):
                return value.name, text.removeprefix(prefix)
    names = ", ".join(map(repr, program.inputs)) or "none"
    raise ArgumentError(f"{option} takes NAME=VALUE for one of the program's inputs ({names}), not {text!r}")


def _one_input(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        arrays = read_arrays(as_path(os.path.expanduser(text)))
    if len(arrays) != 1:
        raise ArgumentError(f"{text} holds {len(arrays)} arrays, not one; give it with --inputs")
    return arrays.popitem()[1]


@dataclass
class InputOptions:
    file: Path | None
    singles: Sequence[str] | None
    is_random: bool
    shapes: Sequence[str] | None
    seed: int

    def __bool__(self) -> bool:
        return bool(self.file or self.singles or self.is_random or self.shapes)

    def leaves(self, program: Program) -> list[Any]:
        """A checked array for each input of a program of primitives."""
        given, sources = initial_state(program) | self._from_file(program), [str(self.file)] if self.file else []
        for text in self.singles or ():
            name, content = _named(program, "--input", text)
            given[name] = _one_input(content)
            sources += [content] * isinstance(given[name], np.ndarray)
        if self.is_random:
            given |= self._drawn(program, given)
        elif self.shapes:
            raise ArgumentError("--input-shape is for --random-inputs")
        names = [value.name for value in program.inputs]
        try:
            if missing := [name for name in names if name not in given]:
                advice = "use --inputs IN.npz, --input NAME=FILE.npy or --random-inputs"
                raise ArgumentError(f"nothing was given for {', '.join(map(repr, missing))}: {advice}")
            binder = Binder(program)
            leaves = binder.convert([given[name] for name in names])
            binder.check_sizes(leaves)
        except PirxError as error:
            source = f"{', '.join(sources)}: " if sources else ""
            raise ArgumentError("\n".join([f"{source}{error}", *_side_by_side(program, given)])) from None
        if unused := [name for name in given if name not in names]:
            note(f"warning: the program has no input for {', '.join(map(repr, unused))} in {self.file}")
        return leaves

    def _from_file(self, program: Program) -> dict[str, Any]:
        arrays = read_arrays(self.file) if self.file else {}
        names = [value.name for value in program.inputs]
        positions = {f"arr_{index}": name for index, name in enumerate(names) if name not in arrays}
        # `np.savez` turns a Python number into a 64-bit array, whose dtype the user never chose.
        return {
            key if key in names else positions.get(key, key): array.item()
            if array.shape == () and array.dtype in ("i8", "f8")
            else array
            for key, array in arrays.items()
        }

    def _drawn(self, program: Program, given: Mapping[str, Any]) -> dict[str, Array]:
        shapes = {name: content.shape for name, content in given.items() if isinstance(content, np.ndarray)}
        for text in self.shapes or ():
            name, shape = _named(program, "--input-shape", text)
            if not _SHAPE.fullmatch(shape):
                raise ArgumentError(f"--input-shape takes sizes such as {name}=1,3,224,224, not {shape!r}")
            shapes[name] = tuple(map(int, re.findall("[0-9]+", shape)))
        tensors = [value for value in program.inputs if isinstance(value.type, TensorType)]
        pairs = (
            pair for value in tensors for pair in zip(value.tensor_type.shape, shapes.get(value.name, ()), strict=False)
        )
        sizes = {symbol: size for dim, size in pairs if (symbol := dims.symbol_name(dim))}
        wanted = [value for value in tensors if value.name not in given]
        unshaped = [dim for value in wanted if value.name not in shapes for dim in value.tensor_type.shape]
        if free := [symbol for symbol in dims.symbols(*unshaped) if symbol not in sizes]:
            note(f"taking {_DEFAULT_SIZE} for {', '.join(free)}; --input-shape sets other sizes")
            sizes |= dict.fromkeys(free, _DEFAULT_SIZE)
        rng = np.random.default_rng(self.seed)
        return {
            value.name: _drawn_input(
                rng, value, shapes.get(value.name, [dims.substitute(d, sizes) for d in value.tensor_type.shape])
            )
            for value in wanted
        }


def _drawn_input(rng: np.random.Generator, value: Value, shape: Any) -> Array:
    """A random input. An array of integers holds 0 or 1, to suit indices. A scalar is 2 to 6, to suit a count."""
    dtype = value.tensor_type.dtype
    scale, shift = (2, 2) if dtype.kind in "iu" and not shape else (1, 0)
    try:
        return np.asarray(random_array(rng, dtype, shape, scale, shift))
    except ValueError as error:
        raise ArgumentError(f"cannot draw {value.name!r} with shape {list(shape)}: {error}") from None


def _side_by_side(program: Program, given: Mapping[str, Any]) -> list[str]:
    def described(content: Any) -> str:
        if not isinstance(content, np.ndarray):
            return f"{content!r:.40}"
        return f"{SHORT_NAMES.get(content.dtype, content.dtype)}[{','.join(map(str, content.shape))}]"

    expected = {value.name: str(value.type) for value in program.inputs}
    rows = [
        (printable(name), expected.get(name, "(no such input)"), described(given[name]) if name in given else "nothing")
        for name in expected | dict(given)
    ]
    return table([("input", "expected", "given"), *rows], "  ")
