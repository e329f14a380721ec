"""Walks a program and writes its C. The modules of `lowering` say what each primitive becomes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from pirx.errors import UnsupportedError
from pirx.ir import Block, Dim, Location, Operation, Program, TensorType, Value, dims
from pirx.ir.inference import DATA_DEPENDENT
from pirx.ir.registry import CONTROL_OPS
from pirx.ir.types import I64, shape_of
from pirx.native.codegen import nests, nodes
from pirx.native.codegen.liveness import Liveness, only_streamed, single_readers
from pirx.native.codegen.memory import Memory
from pirx.native.codegen.nodes import Buffer, Node, Order, Scalar, Shape, View
from pirx.native.codegen.scalars import is_cheap, literal, stored_type
from pirx.native.codegen.writer import Writer
from pirx.native.optimize.estimates import estimate
from pirx.native.optimize.fixed import fixed_values
from pirx.native.optimize.fused_ops import rule_with_fused
from pirx.native.optimize.views import unchecked
from pirx.native.target import Target

Lowering: TypeAlias = Callable[["Generator", Operation], Node | None]
"""Writes the code for an op whose guards have passed. It returns the result, if the op is a primitive that has one."""

LOWERINGS: dict[str, Lowering] = {}
_DEFERRED: set[str] = set()
_STREAMING: set[str] = set()
_MAX_EXPRESSION_NODES, _MAX_REPEATED_NODES = 96, 10
_UNCACHED_ELEMENTS = 1 << 16


def lowers(*names: str, defers: bool = False, streams: bool = False) -> Callable[[Lowering], Lowering]:
    """An op that `defers` as a rule writes no loop: it only makes a larger expression of its operands.

    One that `streams` writes a loop that computes such an expression as it goes.
    """

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        _DEFERRED.update(names if defers else ())
        _STREAMING.update(names if streams else ())
        return function

    return register


class Generator:
    def __init__(
        self, program: Program, target: Target, allows_winograd: bool, profiles: bool, in_python: bool
    ) -> None:
        self.target, self.allows_winograd = target, allows_winograd
        self.in_python = in_python
        """Whether the code runs in a Python process, where it can use NumPy's loops."""
        self.writer = Writer()
        self.memory = Memory(self.writer)
        self.liveness = Liveness()
        self.fixed = fixed_values(program)
        self.weights: dict[tuple[Value, str], int] = {}
        self.profiled: dict[Location, int] | None = {} if profiles else None
        self.dying: Sequence[Value] = ()
        """The values that nothing uses after the current op."""
        self.following: Operation | None = None
        """The op that is written after the current one, in the same block."""
        self.done_early: Operation | None = None
        """A `list_set` whose item was changed where it lies."""
        self.needless: Container[tuple[Operation, int]] = ()
        """The checks that cannot fail in the copy of a loop that is being written: see `lowering.ranges`."""
        self.forwarded: Mapping[Value, Scalar] = {}
        """In that copy, the variable for one element of an array, and for its reads: see `lowering.forwarding`."""
        self.scalars: dict[Value, Scalar] = {}
        """The variables of ops' results, which stay readable after their last use."""
        self._read_once: set[Value] = set()
        self._streamed: set[Value] = set()

    # Operands

    def weight(self, value: Value, layout: str) -> str:
        """The address of a fixed value, in one of `weights.LAYOUTS`."""
        number = self.weights.setdefault((value, layout), len(self.weights))
        return f"((const {stored_type(value.tensor_type.dtype)} *)weights[{number}])"

    def node(self, value: Value) -> Node:
        if value not in self.fixed:
            return self.memory.nodes[value]
        type_, constant = value.tensor_type, value.produced_by("constant")
        if constant is not None and type_.size == 1:
            return literal(constant.attrs["value"].reshape(()), type_.dtype)
        if constant is not None and (positions := nodes.progression(constant.attrs["value"])):
            return positions
        view = View(Buffer(self.weight(value, "plain"), type_.dtype), nodes.dense_strides(type_.shape))
        return view if type_.shape else nests.first_element(self.writer, view)

    def scalar(self, value: Value) -> Scalar:
        return nests.first_element(self.writer, self.node(value))

    def dim(self, value: Value) -> Dim:
        """An `i64[]`, for strides and offsets."""
        return value.known if value.known is not None else self.writer.as_dim(self.scalar(value))

    def shape(self, value: Value) -> Shape:
        return value.tensor_type.shape

    def in_memory(self, value: Value) -> View:
        return self.memory.in_memory(self.node(value), self.shape(value))

    def own(self, value: Value, order: Order | None = None) -> View:
        return self.memory.own(value, self.node(value), order)

    def to_write(self, op: Operation, part: Callable[[View], Node]) -> View:
        """The first operand, as memory that `op` may change: the list's own, for an item that goes right back.

        The second operand goes to a `part` of it, and stays an expression if it reads just the element it replaces.
        """
        x, store, memory = op.operands[0], self.following, self.memory
        read = unchecked(x).produced_by("list_get")
        if read and store and store.name == "list_set" and store.operands == (*read.operands, op.result()):
            node, items = self.node(x), read.operands[0]
            are_last = x in memory.spent and memory.movable.get(items) is memory.movable.get(op.result()) is store
            if are_last and isinstance(node, View) and memory.share_only(items, x):
                self.done_early = store
                return node
        whole, update = self.node(x), op.operands[1]
        if isinstance(whole, View) and whole.buffer and update in memory.spent and self.shape(update):
            target = part(whole)
            if isinstance(target, View) and nodes.reads_only_in_step(self.node(update), target, self.shape(update)):
                return memory.own(x, whole, readers=[update])
        return self.own(x)

    # Results

    def bind_size(self, dim: Dim, code: str) -> None:
        """Give its value to a size that the current op introduces."""
        name = dims.symbol_name(dim)
        assert name is not None
        self.writer.bind(name, self.writer.variable(I64, code).code)

    def unbound_axes(self, value: Value) -> list[tuple[int, str]]:
        names = enumerate(map(dims.symbol_name, shape_of(value.type)))
        return [(axis, name) for axis, name in names if name is not None and not self.writer.is_bound(name)]

    def define(self, value: Value, node: Node) -> None:
        if isinstance(value.type, TensorType) and not isinstance(node, Scalar):
            if all(size == 1 for size in value.type.shape):
                node = nests.first_element(self.writer, node)
            elif not isinstance(node, View) and not self._stays_an_expression(value, node):
                node = self.memory.materialize(node, value.type.shape)
        if isinstance(node, Scalar):
            self.scalars[value] = node
        self.memory.hold(value, node)

    def _stays_an_expression(self, value: Value, node: Node) -> bool:
        """Several loops may each compute a cheap function of one large array: that costs less than storing it."""
        parts, shape = nodes.walk(node), self.shape(value)
        if value in self._read_once:
            return len(parts) <= _MAX_EXPRESSION_NODES
        if value not in self._streamed or len(parts) > _MAX_REPEATED_NODES or not all(map(is_cheap, parts)):
            return False
        large = (
            view
            for view in nodes.views(node)
            if math.prod(estimate(shape[axis]) for axis in nodes.fullest_axes(view, shape)) >= _UNCACHED_ELEMENTS
        )
        return [view.dtype.itemsize <= 4 * node.dtype.itemsize for view in large] == [True]

    # Blocks

    @contextmanager
    def body(self, block: Block, given: Iterable[Value], last: Operation | None = None) -> Iterator[Operation]:
        """Write the ops of `block`, in which the outer values in `given` end. The caller handles the last op.

        That is the block's terminator, unless `last` stands for one.
        """
        memory, ops = self.memory, [*block.ops, *filter(None, [last])]
        outer = memory.movable, memory.spent, self.dying, self.writer.location
        memory.movable = last_uses = self.liveness.last_uses(ops, (*given, *block.args))
        deaths: dict[Operation | None, list[Value]] = {}
        for value, op in last_uses.items():
            deaths.setdefault(op, []).append(value)
        self._read_once |= single_readers(block, lambda op: op.name in _DEFERRED)
        self._streamed |= only_streamed(block, lambda op: op.name in _DEFERRED or op.name in _STREAMING)
        self._bury(deaths.get(None, ()))
        ops = [op for op in ops if not (op.results and op.results[0] in self.fixed)]
        for op, self.following in zip(ops, [*ops[1:], None], strict=True):
            self.dying = dying = deaths.get(op, [])
            counts, captured = Counter(op.operands), self.liveness.captures(op)
            memory.spent = [value for value in dying if counts[value] == 1 and value not in captured]
            self.writer.location = op.location or self.writer.location
            if op is ops[-1]:
                yield op
            else:
                self._write(op)
            self._bury(dying)
        memory.movable, memory.spent, self.dying, self.writer.location = outer

    def _bury(self, values: Iterable[Value]) -> None:
        for value in values:
            self.memory.release(value)
        self.memory.sweep()

    def _write(self, op: Operation) -> None:
        if op.name not in LOWERINGS:
            raise UnsupportedError(f"the native back end has no code for {op.name!r}")
        self.writer.location = op.location
        if self.profiled is not None:
            self.writer.mark(self.profiled.setdefault(op.location, len(self.profiled)))
        if op.name in CONTROL_OPS or self._check(op):
            result = LOWERINGS[op.name](self, op)
        else:  # the code after it is never reached, but must still compile
            for value in op.results:
                for _, name in self.unbound_axes(value):
                    self.writer.bind(name, "0")
                self.define(value, literal(0, value.tensor_type.dtype))
            return
        if result is not None:
            self.define(op.result(), result)

    def _check(self, op: Operation) -> bool:
        """Write the guards of `op`, and work out the sizes of its result. False if it is sure to fault."""
        rule = rule_with_fused(op)
        shape = [dim for type_ in rule.types for dim in shape_of(type_)]
        if not rule.guards and all(isinstance(dim, int) for dim in shape):
            return True
        operands = [self.scalar(value) if value.type == TensorType(I64) else None for value in op.operands]
        for guard in rule.guards:
            self.writer.guard(guard, operands)
        if rule.failed:
            return False
        stated = [dim for result in op.results for dim in shape_of(result.type)] if shape else []
        for inferred, declared in zip(shape, stated, strict=True):
            if inferred != DATA_DEPENDENT:
                code = self.writer.checked_size(inferred, operands)
                if declared != inferred and (name := dims.symbol_name(declared)) and not self.writer.is_bound(name):
                    self.writer.bind(name, code)
        return True
