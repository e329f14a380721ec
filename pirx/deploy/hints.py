"""A program's signature as Python source."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from pirx.deploy.library import identifier
from pirx.ir import ListType, Program, Structure, Value
from pirx.ir.program import argument_inputs, result_structure
from pirx.ir.structure import LEAF

_RESERVED = ("self", "_shared", "__debug__")  # the first two are used in wheel_init.py.in
_PYTHON_NUMBERS = {"b": "bool", "i": "int", "u": "int", "f": "float"}


class Parameter(NamedTuple):
    key: str
    """Its name in the program."""
    name: str
    structure: Structure
    hint: str
    default: str = ""


def parameters_of(program: Program) -> list[Parameter]:
    inputs, arguments = argument_inputs(program), program.signature.arguments
    keys = [value.name for value in inputs] if arguments is None else list(map(str, arguments.keys))
    parts = [LEAF] * len(inputs) if arguments is None else arguments.children
    parameters: list[Parameter] = []
    leaves, taken = iter(inputs), {*_RESERVED, *filter(_is_usable, keys)}
    for position, (key, part) in enumerate(zip(keys, parts, strict=True)):
        name = key
        if not _is_usable(key) or key in keys[:position]:
            name = identifier(key).strip("_")
            name = name if name[:1].isalpha() else f"x{name}"
            while name in taken or keyword.iskeyword(name):
                name += "_"
            taken.add(name)
        is_optional = all(later.kind == "constant" for later in parts[position:])
        parameters.append(Parameter(key, name, part, _hint(part, leaves, True), f" = {part.label!a}" * is_optional))
    return parameters


def result_hint(program: Program) -> str:
    return _hint(result_structure(program), iter(program.outputs), False)


def _is_usable(name: str) -> bool:
    is_plain = name.isidentifier() and unicodedata.normalize("NFKC", name) == name and not name.startswith("__")
    return is_plain and not keyword.iskeyword(name) and name not in _RESERVED


def _leaf_hint(value: Value, is_argument: bool) -> str:
    type_ = value.type if isinstance(value.type, ListType) else value.tensor_type
    scalar = "np.bool_" if type_.dtype.kind == "b" else f"np.{type_.dtype.name}"
    hint = f"NDArray[{scalar}]" if type_.rank else scalar
    if is_argument and not type_.rank:
        hint += f" | {_PYTHON_NUMBERS.get(type_.dtype.kind, 'complex')}"
    return f"list[{hint}]" if isinstance(type_, ListType) else hint


def _hint(part: Structure, leaves: Iterator[Value], is_argument: bool) -> str:
    own = next(leaves) if part.kind in ("leaf", "labels", "either") else None
    if own is not None and part.kind == "leaf":
        return _leaf_hint(own, is_argument)
    items = [_hint(child, leaves, is_argument) for child in part.children]
    any_item = items[0] if len(set(items)) == 1 else "Any"
    return {
        "constant": "None" if part.label is None else "str",
        "tuple": f"tuple[{', '.join(items) or '()'}]",
        "list": f"list[{any_item}]",
        "dict": f"dict[{'str' if all(isinstance(key, str) for key in part.keys) else 'Any'}, {any_item}]",
        "either": " | ".join(items),
        "rows": "list[Any]",
    }.get(part.kind, "Any")
