"""Values, operations, blocks and regions, and the use-def chains between them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pirx.errors import OperandError, VerifyError
from pirx.ir.dims import Dim
from pirx.ir.location import UNKNOWN, Location
from pirx.ir.types import OpaqueType, TensorType, Type


class Use(NamedTuple):
    op: Operation
    position: int


class Value:
    """An op's result or a block's argument. It is assigned once."""

    __slots__ = ("_users", "index", "known", "name", "needs_gradient", "owner", "type")

    def __init__(self, type_: Type, owner: Operation | Block | None, index: int, name: str = "") -> None:
        self.type = type_
        self.owner = owner
        self.index = index
        self.name = name
        self.known: Dim | None = None
        """What a rank-0 i64 or bool value is known to hold. The builder and the verifier derive it."""
        self.needs_gradient = False
        self._users: Operation | dict[Operation, None] | None = None  # most have one, and a dict would outweigh them

    def __repr__(self) -> str:
        return f"%{self.name}: {self.type}"

    def _add_user(self, op: Operation) -> None:
        if isinstance(self._users, dict):
            self._users[op] = None
        elif self is not ABSENT:
            self._users = op if self._users is None else {self._users: None, op: None}

    def _drop_user(self, op: Operation) -> None:
        if isinstance(self._users, dict):
            self._users.pop(op, None)
        elif self._users is op:
            self._users = None

    @property
    def users(self) -> list[Operation]:
        """The ops that use this value, once each."""
        return [self._users] if isinstance(self._users, Operation) else list(self._users or ())

    @property
    def uses(self) -> list[Use]:
        return [Use(op, at) for op in self.users for at, value in enumerate(op.operands) if value is self]

    @property
    def is_used(self) -> bool:
        return bool(self._users)

    @property
    def op(self) -> Operation | None:
        """The op that made this value, unless it is a block's argument."""
        return self.owner if isinstance(self.owner, Operation) else None

    @property
    def block(self) -> Block | None:
        return self.owner.parent if isinstance(self.owner, Operation) else self.owner

    @property
    def tensor_type(self) -> TensorType:
        if not isinstance(self.type, TensorType):
            raise OperandError(f"expected a tensor, not {self.type}")
        return self.type

    def produced_by(self, name: str) -> Operation | None:
        return self.owner if isinstance(self.owner, Operation) and self.owner.name == name else None

    def replace_uses(self, other: Value) -> None:
        for op in self.users:
            op._replace_operands(tuple([other if value is self else value for value in op.operands]), self, other)

    @property
    def stop_gradient(self) -> bool:
        """Whether `grad` passes this value over by default. Setting it updates the values computed from it."""
        return not self.needs_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self.needs_gradient = not stop
        pending = [self]
        while pending:
            for op, position in pending.pop().uses:
                for value in fed_by(op, position):
                    needs = derive_needs_gradient(value)
                    if value is not self and needs != value.needs_gradient:
                        value.needs_gradient = needs
                        pending.append(value)


ABSENT = Value(OpaqueType("absent"), None, 0)
"""Stands for an optional operand that a foreign op leaves out. It records no uses."""


def fed_by(op: Operation, position: int) -> Sequence[Value]:
    """The values that an operand flows into."""
    holder = op.parent.parent_op if op.name == "yield" and op.parent else op
    if holder is None:
        return ()
    if holder.name == "while":
        return (holder.results[position - 1], holder.regions[0].block.args[position - 1]) if position else ()
    return holder.results[position : position + 1] if op.name == "yield" else op.results


def sources(value: Value) -> Sequence[Value]:
    """The values whose data flows into `value`: an op's operands, or what its regions yield."""
    op = value.owner.parent_op if isinstance(value.owner, Block) else value.owner
    if op is None:
        return ()
    if op.name == "if":
        return [block.yielded[value.index] for block in op.blocks()]
    if op.name == "while":
        return op.operands[value.index + 1], op.regions[0].block.yielded[value.index + 1]
    return op.operands


def derive_needs_gradient(value: Value) -> bool:
    for source in sources(value):
        if source.needs_gradient:
            is_float = isinstance(value.type, OpaqueType) or value.type.dtype.kind in "fc"
            return is_float and not value.produced_by("stop_gradient")
    return False


class Operation:
    """One op of any kind. What its name means is in the registry; a foreign op has no entry there."""

    __slots__ = ("_next", "_previous", "attrs", "location", "name", "operands", "parent", "regions", "results")

    def __init__(
        self,
        name: str,
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        attrs: Mapping[str, Any] | None = None,
        regions: Iterable[Region] = (),
        location: Location = UNKNOWN,
    ) -> None:
        self.name = name
        self.attrs: dict[str, Any] = dict(attrs) if attrs else {}
        self.location = location
        self.parent: Block | None = None
        self._previous: Operation | None = None
        self._next: Operation | None = None
        self.operands: tuple[Value, ...] = tuple(operands)
        for value in self.operands:
            if value._users is None and value is not ABSENT:  # the usual case, with no call
                value._users = self
            else:
                value._add_user(self)
        self.results: tuple[Value, ...] = ()
        if result_types:
            self.results = tuple([Value(type_, self, index) for index, type_ in enumerate(result_types)])
        self.regions = tuple(regions)
        for region in self.regions:
            region.parent = self

    def __repr__(self) -> str:
        return f"<{self.name} op{f' at {self.location}' if self.location else ''}>"

    @property
    def is_foreign(self) -> bool:
        """Foreign ops have a dialect in their name, as `onnx.Relu` does."""
        return "." in self.name

    @property
    def previous(self) -> Operation | None:
        """The op before this one in its block."""
        return self._previous

    def operand_source(self, index: int) -> Value:
        return self.operands[index]

    def result(self, index: int = 0) -> Value:
        return self.results[index]

    def blocks(self) -> list[Block]:
        return [region.block for region in self.regions]

    def walk(self) -> Iterator[Operation]:
        """This op, then every op inside it."""
        yield self
        for region in self.regions:
            yield from region.block.walk()

    def set_operands(self, operands: Iterable[Value]) -> None:
        for value in self.operands:
            value._drop_user(self)
        self.operands = tuple(operands)
        for value in self.operands:
            value._add_user(self)

    def _replace_operands(self, operands: tuple[Value, ...], old: Value, new: Value) -> None:
        self.operands = operands
        if old not in operands:
            old._drop_user(self)
        new._add_user(self)

    def detach(self) -> None:
        """Take this op out of its block, to insert it elsewhere."""
        block = self.parent
        if block is None:
            return
        if self._previous is None:
            block._first = self._next
        else:
            self._previous._next = self._next
        if self._next is None:
            block.last_op = self._previous
        else:
            self._next._previous = self._previous
        self.parent = self._previous = self._next = None

    def erase(self) -> None:
        if any(result.is_used for result in self.results):
            raise VerifyError(f"cannot erase {self!r}: its results are still used")
        for op in self.walk():
            op.set_operands(())
        self.detach()


class Block:
    """Arguments, then ops in the order that they run."""

    __slots__ = ("_first", "args", "last_op", "parent")

    def __init__(self, arg_types: Iterable[Type] = ()) -> None:
        self.args = [Value(type_, self, index) for index, type_ in enumerate(arg_types)]
        self.parent: Region | None = None
        self._first: Operation | None = None
        self.last_op: Operation | None = None

    @property
    def ops(self) -> list[Operation]:
        """A snapshot, so the block may be edited while it is walked."""
        ops, op = [], self._first
        while op is not None:
            ops.append(op)
            op = op._next
        return ops

    @property
    def parent_op(self) -> Operation | None:
        return self.parent.parent if self.parent else None

    @property
    def terminator(self) -> Operation:
        if self.last_op is None:
            raise VerifyError("an empty block has no terminator")
        return self.last_op

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.terminator.operands

    def add_arg(self, type_: Type, name: str = "") -> Value:
        self.args.append(Value(type_, self, len(self.args), name))
        return self.args[-1]

    def insert(self, op: Operation, before: Operation | None = None) -> Operation:
        """Put `op` ahead of `before`, or at the end."""
        if op.parent is not None:
            op.detach()
        op.parent, op._next = self, before
        op._previous = self.last_op if before is None else before._previous
        if op._previous is None:
            self._first = op
        else:
            op._previous._next = op
        if before is None:
            self.last_op = op
        else:
            before._previous = op
        return op

    def walk(self) -> Iterator[Operation]:
        """Every op, each before the ops inside it."""
        pending = self.ops[::-1]
        while pending:
            op = pending.pop()
            yield op
            for region in reversed(op.regions):
                pending.extend(reversed(region.block.ops))

    def values(self) -> Iterator[Value]:
        """Every value defined here or deeper, in the order of definition."""
        yield from self.args
        for op in self.ops:
            for region in op.regions:
                yield from region.block.values()
            yield from op.results

    def captures(self) -> list[Value]:
        """The outer values that this block uses, in the order of first use."""
        inside = {ABSENT, *self.values()}
        return list(dict.fromkeys(value for op in self.walk() for value in op.operands if value not in inside))

    def discard(self) -> None:
        """Drop the uses that this block's ops hold, for a block that will not join a program."""
        for op in self.walk():
            op.set_operands(())


class Region:
    """The body of an op: one block, which may use the values around it."""

    __slots__ = ("block", "parent")

    def __init__(self, block: Block) -> None:
        self.block = block
        self.parent: Operation | None = None
        block.parent = self
