"""LegacyProgram: a flat list of blocks, whose ops read and write variables by name."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from pirx.errors import ArgumentError, LimitError, VerifyError
from pirx.ir import Location, Signature, TensorType, Type, dims, parse_type
from pirx.ir.attributes import frozen
from pirx.ir.limits import MAX_NESTING
from pirx.ir.location import UNKNOWN, parse_location
from pirx.ir.printer import format_tensor
from pirx.ir.scanner import DOTTED, quote_unless
from pirx.ir.state import checked_state
from pirx.ir.types import Array, ListType, as_dtype

_versions = itertools.count()


@dataclass(eq=False)
class Variable:
    """A name that ops may assign many times. Only an input's type binds; the others describe."""

    name: str
    type: Type
    stop_gradient: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """With -1 for a size that is not fixed. For a list, that of its items."""
        if isinstance(self.type, TensorType):
            return tuple(dim if isinstance(dim, int) else -1 for dim in self.type.shape)
        return (-1,) * getattr(self.type, "rank", 0)

    def __str__(self) -> str:
        kind = "LOD_TENSOR_ARRAY" if isinstance(self.type, ListType) else "LOD_TENSOR"
        details = f"shape{self.shape}.dtype({getattr(self.type, 'dtype', None)}).stop_gradient({self.stop_gradient})"
        return f"var {quote_unless(DOTTED, self.name)} : {kind}.{details}"


Slots: TypeAlias = Mapping[str, tuple[str, ...]]
GivenSlots: TypeAlias = Mapping[str, Variable | str | Sequence[Variable | str]]


@dataclass(frozen=True, eq=False)
class LegacyOp:
    """Immutable. `attrs["sub_block"]`, if there is one, is a block's index."""

    type: str
    inputs: Slots
    outputs: Slots
    attrs: Mapping[str, Any]
    location: Location = UNKNOWN

    def __str__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{slot}={list(names)}" for slot, names in slots.items()) for slots in (self.inputs, self.outputs)
        )
        attrs = "".join(f", {key} = {_format_attribute(key, self.attrs[key])}" for key in sorted(self.attrs))
        return f"{{{outputs}}} = {self.type}(inputs={{{inputs}}}{attrs})"

    def invalid(self, reason: object) -> VerifyError:
        return VerifyError(f"{f'{self.location}: ' if self.location else ''}{reason}\n  {self!s:.400}")


def _format_attribute(key: str, value: Any) -> str:
    if key == "sub_block":
        return f"block[{value}]"
    if isinstance(value, np.ndarray):
        return format_tensor(value)
    return repr(list(value) if isinstance(value, tuple) else value)


def _slots(given: GivenSlots | None) -> Slots:
    lists = {slot: [items] if isinstance(items, Variable | str) else items for slot, items in (given or {}).items()}
    return MappingProxyType({slot: tuple(map(name_of, items)) for slot, items in lists.items()})


def name_of(variable: Variable | str) -> str:
    return variable.name if isinstance(variable, Variable) else variable


def _stored(value: Any) -> Any:
    if isinstance(value, LegacyBlock):
        return value.idx
    if isinstance(value, np.ndarray):
        return frozen(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype | type):
        return as_dtype(value).name
    return tuple(map(_stored, value)) if isinstance(value, list | tuple) else value


class LegacyBlock:
    """Variables, and ops in the order that they run. An op sees the variables of this block and of its ancestors."""

    def __init__(self, program: LegacyProgram, idx: int, parent_idx: int) -> None:
        self.program, self.idx, self.parent_idx = program, idx, parent_idx
        self._vars: dict[str, Variable] = {}
        self._ops: list[LegacyOp] = []

    @property
    def vars(self) -> Mapping[str, Variable]:
        return MappingProxyType(self._vars)

    @property
    def ops(self) -> tuple[LegacyOp, ...]:
        return tuple(self._ops)

    def chain(self) -> Iterator[LegacyBlock]:
        """This block, then its ancestors."""
        idx = self.idx
        while idx >= 0:
            yield self.program.blocks[idx]
            idx = self.program.blocks[idx].parent_idx

    def var(self, name: str) -> Variable:
        for block in self.chain():
            if name in block._vars:
                return block._vars[name]
        raise ArgumentError(f"there is no variable {name!r} in block {self.idx} or around it")

    def add_var(self, variable: Variable) -> Variable:
        if not variable.name or variable.name in self._vars:
            raise ArgumentError(f"each variable of block {self.idx} needs a name of its own, unlike {variable.name!r}")
        self._vars[variable.name] = variable
        self.program._touch()
        return variable

    def create_var(
        self, name: str, shape: Sequence[int | str | None] = (), dtype: Any = "float32", stop_gradient: bool = False
    ) -> Variable:
        """A tensor variable. A size that is not fixed is -1, None or a name."""
        sizes = (f"{name}_{axis}" if size is None or size == -1 else size for axis, size in enumerate(shape))
        type_ = TensorType(as_dtype(dtype), tuple(dims.symbol(s) if isinstance(s, str) else int(s) for s in sizes))
        return self.add_var(Variable(name, type_, stop_gradient))

    def append_op(
        self,
        type: str,
        inputs: GivenSlots | None = None,
        outputs: GivenSlots | None = None,
        attrs: Mapping[str, Any] | None = None,
        location: Location = UNKNOWN,
    ) -> LegacyOp:
        """Each slot holds a variable, its name, or a list of these. `attrs["sub_block"]` is a child of this block."""
        stored = {key: _stored(value) for key, value in (attrs or {}).items()}
        op = LegacyOp(type, _slots(inputs), _slots(outputs), MappingProxyType(stored), location)
        for name in itertools.chain(*op.inputs.values(), *op.outputs.values()):
            self.var(name)
        if type in ("conditional_block", "while") or "sub_block" in stored:
            idx, blocks = stored.get("sub_block"), self.program.blocks
            if not isinstance(idx, int) or not 0 < idx < len(blocks) or blocks[idx].parent_idx != self.idx:
                raise op.invalid(f"`sub_block` should be a block whose parent is block {self.idx}")
        self._ops.append(op)
        self.program._touch()
        return op

    def __str__(self) -> str:
        head = f"{{ // block_idx:{self.idx}  parent_idx:{self.parent_idx}  forward_idx:-1  backward_idx:-1"
        variables, ops = ([f"    {item}" for item in items] for items in (self._vars.values(), self._ops))
        return "\n".join([head, *variables, "", *ops, "}"])


class LegacyProgram:
    """Numbered blocks, of which the first is the global one. It is not in SSA form."""

    def __init__(self) -> None:
        self.blocks = [LegacyBlock(self, 0, -1)]
        self.inputs: list[str] = []
        """The global variables that a caller feeds, in order."""
        self.outputs: list[str] = []
        """The global variables whose last values are the results."""
        self.parameters: dict[str, Array] = {}
        self.signature = Signature()
        self.trainable = True
        self.metadata: dict[str, Any] = {}
        self._touch()

    def _touch(self) -> None:
        self._edit = next(_versions)

    def global_block(self) -> LegacyBlock:
        return self.blocks[0]

    def block(self, idx: int) -> LegacyBlock:
        return self.blocks[idx]

    def create_block(self, parent: LegacyBlock | int = 0) -> LegacyBlock:
        """A new block, to be the `sub_block` of an op of `parent`."""
        parent = parent if isinstance(parent, LegacyBlock) else self.blocks[parent]
        if len(list(parent.chain())) > MAX_NESTING:
            raise LimitError(f"blocks nest more than {MAX_NESTING} deep")
        self.blocks.append(LegacyBlock(self, len(self.blocks), parent.idx))
        return self.blocks[-1]

    def create_input(self, name: str, shape: Sequence[int | str | None] = (), dtype: Any = "float32") -> Variable:
        """A global variable that the caller feeds."""
        variable = self.global_block().create_var(name, shape, dtype, stop_gradient=True)
        self.inputs.append(name)
        return variable

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters, by name."""
        return {name: array.copy() for name, array in self.parameters.items()}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace every parameter. If any entry is missing, unexpected or misshapen, nothing changes."""
        self.parameters.update(checked_state(self.parameters, state))

    def __str__(self) -> str:
        return "\n".join(map(str, self.blocks))

    def __repr__(self) -> str:
        return f"<pirx.legacy.LegacyProgram, {len(self.blocks)} blocks, {sum(len(b._ops) for b in self.blocks)} ops>"

    # The state is plain data, so that a checkpoint can hold it and every op is checked again on arrival.
    def __getstate__(self) -> dict[str, Any]:
        blocks = [
            (
                block.parent_idx,
                [(var.name, str(var.type), var.stop_gradient) for var in block._vars.values()],
                [
                    (op.type, dict(op.inputs), dict(op.outputs), _unshared(op.attrs), str(op.location))
                    for op in block._ops
                ],
            )
            for block in self.blocks
        ]
        plain = {key: getattr(self, key) for key in _PLAIN_FIELDS}
        return plain | {"blocks": blocks, "signature": self.signature.to_data()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.blocks = [LegacyBlock(self, 0, -1)]
        self._touch()
        self.__dict__.update({key: state[key] for key in _PLAIN_FIELDS})
        self.signature = Signature.from_data(state["signature"])
        for parent_idx, _, _ in state["blocks"][1:]:
            self.create_block(parent_idx)
        for block, (_, variables, ops) in zip(self.blocks, state["blocks"], strict=True):
            for name, type_, stop_gradient in variables:
                block.add_var(Variable(name, parse_type(type_), stop_gradient))
            for kind, inputs, outputs, attrs, location in ops:
                block.append_op(kind, inputs, outputs, attrs, parse_location(location))


_PLAIN_FIELDS = ("inputs", "outputs", "parameters", "trainable", "metadata")


def _unshared(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """`attrs` with views of its arrays, so that a pickle stores each once for every copy that loading will make."""
    return {name: item.view() if isinstance(item, np.ndarray) else item for name, item in attrs.items()}


def version_of(program: LegacyProgram) -> Hashable:
    """It compares equal only while the program is unchanged, the values of its parameters apart."""
    return program._edit, tuple(program.inputs), tuple(program.outputs), program.signature


def move_content(source: LegacyProgram, destination: LegacyProgram) -> None:
    """Give `destination` all of `source`, which must not be used afterwards."""
    destination.__dict__ = dict(source.__dict__)
    for block in destination.blocks:
        block.program = destination
    destination._touch()
