"""`if` and `while` as C's own. Rank-0 values cross them in variables, and the rest in slots that they own."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass

from pirx.ir import ListType, Operation, TensorType, Value
from pirx.ir.types import BOOL, I64, shape_of
from pirx.native.codegen import nodes
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.lowering.bursts import Burst, plan_burst
from pirx.native.codegen.lowering.forwarding import forward_stores, forward_yields
from pirx.native.codegen.lowering.lanes import run_in_lanes
from pirx.native.codegen.lowering.ranges import Ranges
from pirx.native.codegen.memory import slot_code, slot_of
from pirx.native.codegen.nodes import Buffer, Node, Order, Scalar, View
from pirx.native.codegen.scalars import stored_type
from pirx.ops.interpreter import AMBIGUOUS_CONDITION

_WRITES_FIRST_OPERAND = ("update_slice", "scatter", "concatenate", "list_append", "list_set", "list_truncate")
_CHEAP = {
    *("add", "subtract", "multiply", "checked_add", "checked_subtract", "checked_multiply"),
    *("negative", "minimum", "maximum", "absolute", "where"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("logical_and", "logical_or", "logical_not", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("left_shift", "right_shift"),
}
_CHEAP_BY_CONSTANT = ("floor_divide", "remainder")
_MAX_SPECULATED_OPS = 6
_MAX_UNROLLED_OPS = 28


def _is_scalar(value: Value) -> bool:
    return isinstance(value.type, TensorType) and all(size == 1 for size in value.type.shape)


def _predicate(g: Generator, value: Value) -> Scalar:
    if not _is_scalar(value):
        size = g.writer.scalar(value.tensor_type.size)
        g.writer.fault_if(f"{size.code} != 1", "ValueError", AMBIGUOUS_CONDITION, size)
    return g.scalar(value)


def _settle_captures(g: Generator, op: Operation) -> None:
    """An expression that a region uses is computed before it, and so only once."""
    for value in g.liveness.captures(op):
        if value in g.memory.movable and not isinstance(g.memory.nodes.get(value), Scalar | View | None):
            g.memory.hold(value, g.in_memory(value))


@dataclass
class _Home:
    """Where a result of a region op is, whichever way control came."""

    scalar: Scalar | None
    sizes: dict[int, str]
    """The variables for the sizes that it introduces, by axis."""
    slot: int = -1
    order: Order | None = None

    def node(self, g: Generator, value: Value, pointer: str = "") -> Node:
        for axis, name in g.unbound_axes(value):
            g.writer.bind(name, self.sizes[axis])
        if self.scalar:
            return self.scalar
        if isinstance(value.type, ListType):
            return g.memory.list_in(self.slot, value.type.dtype)
        type_ = value.tensor_type
        buffer = Buffer(pointer or self.load_pointer(g, type_), type_.dtype, self.slot)
        return View(buffer, nodes.dense_strides(type_.shape, self.order))

    def load_pointer(self, g: Generator, type_: TensorType) -> str:
        name = g.writer.name("p")
        g.writer.line(f"{stored_type(type_.dtype)} *{name} = (void *){slot_code(self.slot)}->data;")
        return name


def _new_home(g: Generator, value: Value) -> _Home:
    scalar = g.writer.variable(value.tensor_type.dtype, "0", is_constant=False) if _is_scalar(value) else None
    return _Home(
        scalar, {axis: g.writer.variable(I64, "0", is_constant=False).code for axis, _ in g.unbound_axes(value)}
    )


def _deliver(g: Generator, values: Sequence[Value], homes: Sequence[_Home]) -> list[View | None]:
    """Put `values` in their homes, all at once. A home that has no slot yet takes the one that its value is in."""
    writer, assignments, moves = g.writer, [], []
    owned: list[View | None] = []
    for value, home in zip(values, homes, strict=True):
        shape = shape_of(value.type)
        assignments += [
            (name, writer.variable(I64, writer.size(shape[axis])).code) for axis, name in home.sizes.items()
        ]
        if home.scalar:
            assignments.append((home.scalar.code, writer.variable(home.scalar.dtype, g.scalar(value).code).code))
            owned.append(None)
            continue
        if home.order is None:
            home.order = nodes.natural_order(g.node(value), shape)
        view = g.own(value, home.order)
        home.slot = slot_of(view) if home.slot < 0 else home.slot
        moves.append((slot_of(view), home.slot))
        owned.append(view)
    g.memory.permute(moves)
    for name, code in assignments:
        writer.line(f"{name} = {code};")
    return owned


def _may_be_written(value: Value) -> bool:
    return any(op.name == "while" or (op.name in _WRITES_FIRST_OPERAND and not at) for op, at in value.uses)


def _is_cheap_choice(op: Operation) -> bool:
    """Whether running both sides of an `if` costs less than a mispredicted branch, and is harmless."""
    inner = [each for block in op.blocks() for each in block.ops if each.name not in ("constant", "yield")]
    if len(inner) > _MAX_SPECULATED_OPS or not op.results or not all(map(_is_scalar, op.results)):
        return False
    return all(
        (each.name in _CHEAP or (each.name in _CHEAP_BY_CONSTANT and isinstance(each.operands[1].known, int)))
        and not each.result().tensor_type.rank
        for each in inner
    )


def _choose(g: Generator, op: Operation, condition: Scalar) -> None:
    sides, has_floats = [], any(result.tensor_type.dtype.kind == "f" for result in op.results)
    for block, is_taken in zip(op.blocks(), (condition.code, f"!{condition.code}"), strict=True):
        g.writer.speculation.append(is_taken)
        with g.body(block, ()) as terminator:
            sides.append([g.scalar(value).code for value in terminator.operands])
        g.writer.speculation.pop()
    for result, first, second in zip(op.results, *sides, strict=True):
        dtype = result.tensor_type.dtype
        either = "px_either_integer" if dtype.kind in "iu" and not has_floats else "PX_EITHER"
        g.memory.hold(result, g.writer.variable(dtype, f"{either}({condition.code}, {first}, {second})"))


@lowers("if")
def branch(g: Generator, op: Operation) -> None:
    memory, condition = g.memory, _predicate(g, op.operands[0])
    if g.writer.loop_depth and _is_cheap_choice(op):
        return _choose(g, op, condition)
    _settle_captures(g, op)
    given = [value for value in g.dying if value in memory.nodes]  # each branch may use these up
    for value in filter(_may_be_written, given):
        if value in g.liveness.captures(op):
            memory.make_sole_holder(value)
    before = {value: memory.nodes[value] for value in given}
    homes, delivered = [_new_home(g, result) for result in op.results], []
    for block, header in zip(op.blocks(), (f"if ({condition.code})", "else"), strict=True):
        for value, node in before.items():
            memory.hold(value, node)
        memory.recount()
        with g.writer.block(header), g.body(block, given) as terminator:
            delivered.append(_deliver(g, terminator.operands, homes))
            forward_yields(g, terminator.operands, op.results)
    for result, home, first, second in zip(op.results, homes, *delivered, strict=True):
        is_in_place = first is not None and second is not None and first.buffer is second.buffer
        memory.hold(result, home.node(g, result, first.buffer.pointer if is_in_place else ""))
    memory.recount()


def _carried_order(g: Generator, init: Value, home: _Home) -> Order:
    """An axis that grows goes outermost, so that `concatenate` can append in place."""
    order = nodes.natural_order(g.node(init), shape_of(init.type))
    return sorted(order, key=lambda axis: axis not in home.sizes)


@lowers("while")
def loop(g: Generator, op: Operation) -> None:
    memory, writer, body, inits = g.memory, g.writer, op.regions[0].block, op.operands[1:]
    go = writer.variable(BOOL, _predicate(g, op.operands[0]).code, is_constant=False)
    _settle_captures(g, op)
    homes = [_new_home(g, arg) for arg in body.args]
    for init, home in zip(inits, homes, strict=True):
        home.order = None if home.scalar else _carried_order(g, init, home)
    _deliver(g, inits, homes)
    for value in g.dying:
        if value not in g.liveness.captures(op):
            memory.release(value)
    pointers = [
        home.load_pointer(g, arg.type) if isinstance(arg.type, TensorType) and not home.scalar else ""
        for arg, home in zip(body.args, homes, strict=True)
    ]

    is_innermost = all(inner.name != "while" for inner in body.walk())
    carried = [home.scalar.code if home.scalar else "" for home in homes]
    plain = {  # the variables, and the pointers to row-major arrays of sizes that stay the same
        arg: code or pointer
        for arg, home, code, pointer in zip(body.args, homes, carried, pointers, strict=True)
        if code or (pointer and not home.sizes and list(home.order or ()) == sorted(home.order or ()))
    }

    def write_turn(needless: Container[tuple[Operation, int]]) -> None:
        outer, g.needless = g.needless, needless
        for arg, home, pointer in zip(body.args, homes, pointers, strict=True):
            memory.hold(arg, home.node(g, arg, pointer))
        memory.recount()
        with g.body(body, ()) as terminator:
            writer.location = op.location
            writer.line(f"{go.code} = {_predicate(g, terminator.operands[0]).code};")
            delivered = _deliver(g, terminator.operands[1:], homes)
            forward_yields(g, terminator.operands[1:], body.args)
        for view, home, pointer in zip(delivered, homes, pointers, strict=True):
            if pointer and view and view.buffer and view.buffer.pointer != pointer:
                writer.line(f"{pointer} = (void *){slot_code(home.slot)}->data;")
        g.needless = outer

    def write_loop(needless: frozenset[tuple[Operation, int]], turns: str, burst: Burst | None) -> None:
        """If `turns` bounds the loop and each is quick, it need not look for an interrupt itself."""
        charges = writer.charges
        if needless and is_innermost:
            g.forwarded = forward_stores(g, body, needless, plain)
        is_short = turns and is_innermost and sum(1 for _ in body.walk()) <= _MAX_UNROLLED_OPS
        if burst:
            with writer.block(f"while ({go.code} && !PX_UNLIKELY({burst.is_too_large(g, carried)}))"):
                with writer.block(f"PX_UNROLL_SHORT_LOOP for (int turn = 0; turn < {burst.turns}; turn++)"):
                    write_turn(needless | burst.needless)
                    writer.line(f"if (!{go.code}) break;")
                writer.line("PX_POLL(context, budget);")
        with writer.block(f"{'PX_UNROLL_SHORT_LOOP ' * bool(is_short)}while ({go.code})"):
            write_turn(needless)
            if not turns or not is_innermost or writer.charges > charges:
                writer.line("PX_POLL(context, budget);")
        g.forwarded = {}
        if turns:
            writer.line(f"budget -= {turns};")

    writer.loop_depth += 1
    settled = zip(body.args, homes, pointers, strict=True)
    run_in_lanes(g, op, go.code, {arg: home.node(g, arg, pointer) for arg, home, pointer in settled if not home.sizes})
    burst = None
    if Ranges.suits(op):
        ranges = Ranges(g, op, carried)
        burst = plan_burst(body) if writer.is_hot and is_innermost and not ranges.turns else None
        for version in ranges.versions:
            with writer.block(f"if (!PX_UNLIKELY(!{version.condition}))"):
                write_loop(version.needless, ranges.turns, burst)
            writer.line("else")
            burst = None
    write_loop(frozenset(), "", burst)
    writer.loop_depth -= 1
    for result, home, pointer in zip(op.results, homes, pointers, strict=True):
        for axis, _ in g.unbound_axes(result):
            home.sizes.setdefault(axis, writer.size(shape_of(inits[result.index].type)[axis]))
        memory.hold(result, home.node(g, result, pointer))
    memory.recount()
