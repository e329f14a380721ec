"""How flat inputs and outputs nest into the tuples, dicts and records that a function takes and returns."""

from __future__ import annotations

import dataclasses
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, Literal

import numpy as np

from pirx.errors import ArgumentTypeError, fault

Kind = Literal["leaf", "constant", "tuple", "list", "dict", "namedtuple", "dataclass", "rows", "either", "labels"]


@dataclasses.dataclass(frozen=True)
class Structure:
    """A tree whose leaves, in order, are values of the program.

    Two kinds occur only in results. "rows" is a list of any length: each leaf of its one child holds that part of every
    item. "either" has a leaf of its own, a bool, which picks its first child if true and else its second.

    "labels" is a leaf of integers that a caller sees as an array of strings: positions in `keys`, or -1 for any other.
    """

    kind: Kind = "leaf"
    children: tuple[Structure, ...] = ()
    keys: tuple[str | int, ...] = ()
    """A dict's keys, a record's fields, or the strings of "labels"."""
    label: str | None = None
    """A record's class name, or a constant: None or a string."""
    cls: type | None = dataclasses.field(default=None, compare=False, repr=False)
    """The record's own class, in the process that traced it. Elsewhere a class of the same name stands in."""

    @property
    def leaf_count(self) -> int:
        return (self.kind in ("leaf", "labels", "either")) + sum(child.leaf_count for child in self.children)

    def paths(self, prefix: str = "") -> list[str]:
        """A dotted name for each leaf."""
        if self.kind in ("leaf", "labels"):
            return [prefix]
        keyed = zip(self.keys or range(len(self.children)), self.children, strict=True)
        own = [f"{prefix}.which" if prefix else "which"] * (self.kind == "either")
        return own + [path for key, child in keyed for path in child.paths(f"{prefix}.{key}" if prefix else str(key))]

    def build(self, leaves: Iterator[Any]) -> Any:
        """Nest as many of `leaves` as this tree holds."""
        if self.kind == "leaf":
            return next(leaves)
        if self.kind == "labels":
            positions = np.asarray(next(leaves))
            if ((positions < 0) | (positions >= len(self.keys))).any():
                raise fault("IndexError", "a result is none of the program's labels")
            return np.array(self.keys, object)[positions]
        if self.kind == "rows":
            columns = list(islice(leaves, self.leaf_count))
            if len({len(column) for column in columns}) > 1:
                raise fault("ValueError", "the parts of a list of results differ in length")
            return [self.children[0].build(iter(row)) for row in zip(*columns, strict=True)]
        if self.kind == "either":
            is_first, first, second = next(leaves), *(child.build(leaves) for child in self.children)
            return first if is_first else second
        return self.assemble([child.build(leaves) for child in self.children])

    def assemble(self, items: Sequence[Any]) -> Any:
        """This one level, around `items`."""
        if self.kind == "constant":
            return self.label
        if self.kind in ("tuple", "list"):
            return tuple(items) if self.kind == "tuple" else list(items)
        if self.kind == "dict":
            return dict(zip(self.keys, items, strict=True))
        cls = self.cls or _stand_in(self.kind, self.label, self.keys)
        if self.kind == "namedtuple":
            return tuple.__new__(cls, items)
        record: Any = object.__new__(cls)  # `__init__` has run on these fields once already
        for key, item in zip(self.keys, items, strict=True):
            object.__setattr__(record, str(key), item)
        return record

    def leaves(self, nested: Any, path: str) -> list[Any]:
        """The leaves of `nested`, which must have this structure. `path` names it in errors."""
        if self.kind == "leaf":
            return [nested]
        if self.kind == "labels":
            strings, positions = np.asarray(nested, object), {key: at for at, key in enumerate(self.keys)}
            if not all(isinstance(item, str) for item in strings.flat):
                raise ArgumentTypeError(f"`{path}` should be an array of strings")
            return [np.array([positions.get(item, -1) for item in strings.flat], np.int64).reshape(strings.shape)]
        if self.kind == "constant":
            if type(nested) is not type(self.label) or nested != self.label:
                raise ArgumentTypeError(f"`{path}` was fixed to {self.label!r} when the program was traced")
            return []
        level = split(nested)
        keys = self.keys or tuple(range(len(self.children)))
        given = {} if level is None else dict(zip(level[0].keys or range(len(level[1])), level[1], strict=True))
        if isinstance(nested, tuple) and not self.keys:
            given = dict(enumerate(nested))
        if level is None or given.keys() != set(keys):
            wanted = f"with {', '.join(map(repr, self.keys))}" if self.keys else f"of {len(keys)} items"
            found = type(nested).__name__ + (f" with {', '.join(map(repr, given))}" if given else "")
            raise ArgumentTypeError(f"`{path}` should be a {self.label or self.kind} {wanted}, not a {found}")
        pairs = zip(keys, self.children, strict=True)
        return [leaf for key, child in pairs for leaf in child.leaves(given[key], f"{path}.{key}")]


LEAF = Structure()


def flat_tuple(count: int) -> Structure:
    return Structure("tuple", (LEAF,) * count)


@cache
def _stand_in(kind: Kind, label: str | None, keys: tuple[str | int, ...]) -> type:
    fields = [str(key) for key in keys]
    if kind == "namedtuple":
        return namedtuple(label or "Record", fields, rename=True)
    return dataclasses.make_dataclass(label or "Record", fields)


def split(nested: Any) -> tuple[Structure, list[Any]] | None:
    """One level of a container: its childless `Structure` and its items. None for anything else."""
    cls = type(nested)
    if isinstance(nested, tuple) and hasattr(cls, "_fields"):
        return Structure("namedtuple", (), tuple(cls._fields), cls.__name__, cls), list(nested)
    if isinstance(nested, tuple | list):
        return Structure("tuple" if isinstance(nested, tuple) else "list"), list(nested)
    if isinstance(nested, Mapping):
        return Structure("dict", (), tuple(nested)), list(nested.values())
    if dataclasses.is_dataclass(cls):
        names = tuple(field.name for field in dataclasses.fields(cls))
        return Structure("dataclass", (), names, cls.__name__, cls), [getattr(nested, name) for name in names]
    return None


def flatten(nested: Any, is_leaf: Callable[[Any], bool] = lambda item: False) -> tuple[Structure, list[Any]]:
    """The structure of `nested`, and its leaves. None and strings are constants."""
    if nested is None or isinstance(nested, str):
        return Structure("constant", label=nested), []
    level = None if is_leaf(nested) else split(nested)
    if level is None:
        return LEAF, [nested]
    for key in level[0].keys:
        if type(key) not in (str, int):
            raise ArgumentTypeError(f"a dict of inputs or outputs needs strings or ints as keys, not {key!r}")
    parts = [flatten(item, is_leaf) for item in level[1]]
    structure = dataclasses.replace(level[0], children=tuple(child for child, _ in parts))
    return structure, [leaf for _, leaves in parts for leaf in leaves]


def arguments_of(sample: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A sample is a tuple or a list of arguments, a dict of them by name, or the only one."""
    if isinstance(sample, Mapping):
        return (), dict(sample)
    return tuple(sample) if isinstance(sample, tuple | list) else (sample,), {}


def to_data(structure: Structure) -> Any:
    """`structure` as JSON data: "*" for a leaf, else an object. Keys are listed, since their order matters."""
    if structure.kind == "leaf":
        return "*"
    data: dict[str, Any] = {"kind": structure.kind}
    if structure.label is not None:
        data["label"] = structure.label
    if structure.keys:
        data["keys"] = list(structure.keys)
    if structure.children:
        data["items"] = [to_data(child) for child in structure.children]
    return data


def from_data(data: Any) -> Structure:
    """The inverse of `to_data`. The verifier checks the result."""
    if data == "*":
        return LEAF
    children = tuple(from_data(item) for item in data.get("items", ()))
    return Structure(data["kind"], children, tuple(data.get("keys", ())), data.get("label"))
