"""Runs the independent turns of a scalar loop in groups, one to each lane of a vector, and the groups on threads.

A group only reads, and leaves its results in a buffer. It gives up if a lane would fault or index from the end, or if
too few lanes are busy. The groups before the first that gave up are stored, and the loop as written does the rest.
So results and faults are those of that loop, whatever the number of threads.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pirx.ir import Block, Dim, Operation, Value
from pirx.ir.types import BOOL, F32, I64, DType
from pirx.native.codegen import nests, scalars
from pirx.native.codegen.generator import Generator
from pirx.native.codegen.lowering.arithmetic import apply_elementwise
from pirx.native.codegen.nests import Nest, local
from pirx.native.codegen.nodes import Apply, Buffer, Node, Scalar, View
from pirx.native.codegen.scalars import held_type, integer_literal, stored_type
from pirx.native.optimize.independence import Turns, independent_turns
from pirx.native.optimize.index_forms import indices_of

_EACH_LANE = "for (int lane = 0; lane < PX_LANES; lane++)"
_SAFE_BITS = 61
NOTE = "independent turns in the lanes of vectors, on threads when they are long"


def _operand_bits(op: Operation) -> tuple[int, int]:
    """The bits that each operand of checked arithmetic may need, besides a sign. Two factors share them."""
    if op.name != "checked_multiply":
        return _SAFE_BITS, _SAFE_BITS
    for at, factor in enumerate(op.operands):
        if isinstance(factor.known, int):
            used = min(abs(factor.known).bit_length(), _SAFE_BITS)
            return (_SAFE_BITS - used, used) if at else (used, _SAFE_BITS - used)
    return _SAFE_BITS // 2, _SAFE_BITS // 2


class _Group:
    """Writes the code for one group. A value that varies by lane is an array, and consecutive ops share a loop."""

    def __init__(self, g: Generator, nest: Nest, turns: Turns, views: Mapping[Value, View]) -> None:
        self.g, self.nest, self.turns, self.views = g, nest, turns, views
        self.codes: dict[Value, str] = {}
        self._pending: list[str] = []
        self._count = 0
        floats = {value.tensor_type.dtype for value in turns.varying if value.tensor_type.dtype.kind == "f"}
        self._flag = "int" if floats == {F32} else "i64"  # as wide as the numbers, so that no lanes are shuffled

    def define(self, dtype: DType, code: str, varies: bool = True) -> str:
        """A new variable. One that is the same in all lanes reads nothing pending, so it is set at once."""
        self._count += 1
        name, c_type = f"x{self._count}", self._flag if dtype == BOOL else held_type(dtype)
        if not varies:
            self.nest.line(f"{c_type} {name} = {code};")
            return name
        self.nest.line(f"{c_type} {name}[PX_LANES];")
        self.for_each_lane(f"{name}[lane] = {code};")
        return f"{name}[lane]"

    def for_each_lane(self, line: str) -> None:
        self._pending.append(line)

    def flush(self) -> None:
        if self._pending:
            with self.nest.block(f"PX_SIMD {_EACH_LANE}"):
                for line in self._pending:
                    self.nest.line(line)
        self._pending = []

    def _node(self, value: Value) -> Scalar:
        return local(value.tensor_type.dtype, self.codes[value]) if value in self.codes else self.g.scalar(value)

    def _code(self, value: Value) -> str:
        return self.nest.value(self._node(value))

    def _set(self, value: Value, code: str) -> None:
        self.codes[value] = self.define(value.tensor_type.dtype, code, value in self.turns.varying)

    def _give_up_if(self, condition: str, mask: str = "", varies: bool = False) -> None:
        if varies:
            self.for_each_lane(f"fails[lane] |= {f'{mask} & ' * bool(mask)}({condition});")
        else:
            self.nest.line(f"if (PX_UNLIKELY({condition})) return;")

    def block(self, block: Block, mask: str) -> None:
        """`mask` is the C for whether a lane's turn runs `block`, or empty if all do. Idle lanes compute too."""
        for op in block.ops[:-1]:
            varies = not self.turns.varying.isdisjoint(op.operands)
            if op.name == "if":
                self._branch(op, mask)
            elif op.name == "while":
                self._loop(op, mask)
            elif op.name == "check":
                self._give_up_if(f"!{self._code(op.operands[0])}", mask, varies)
            elif op.name == "scatter":
                self._set(op.result(), self._code(op.operands[1]))
            elif op.name == "gather":
                self._set(op.result(), self._read(op, mask))
            elif op.name.startswith("checked_"):
                self._checked(op)
            elif op.name != "constant":
                self._set(op.result(), self._expression(apply_elementwise(op, list(map(self._node, op.operands)))))

    def _checked(self, op: Operation) -> None:
        """A test for overflow does not vectorize, so the group gives up unless the operands are too small for one."""
        name = op.name.removeprefix("checked_")
        for value, bits in zip(op.operands, _operand_bits(op), strict=True):
            if bits == _SAFE_BITS and value in self.codes and value.produced_by("checked_multiply"):
                continue  # its own operands were tested
            if isinstance(value.known, int) and abs(value.known).bit_length() <= bits:
                continue
            self._give_up_if(f"px_excess({self._code(value)}, {bits})", varies=value in self.turns.varying)
        self._set(op.result(), f"px_{name}_i64({', '.join(map(self._code, op.operands))})")

    def _expression(self, node: Node) -> str:
        if not isinstance(node, Apply):
            return self.nest.value(node)
        return self.g.writer.tuned(node.template.format(*map(self.nest.value, node.args)))

    def _place(self, view: View, indices: Sequence[str]) -> str:
        assert view.buffer is not None
        terms = (f"{index} * {self.nest.size(stride)}" for index, stride in zip(indices, view.strides, strict=True))
        return scalars.loaded(view.dtype, f"{self.nest.address(view)}[{' + '.join(terms)}]")

    def read_in_step(self, array: Value, position: tuple[Dim, ...]) -> str:
        """Each index is the same in all lanes or follows the counter, so the first lane and the last check all."""
        indices, counter = [], self.turns.counter
        for form, step, size in zip(position, self.turns.steps(position) or (), self.g.shape(array), strict=True):
            code = self.turns.forms.code(form, integer_literal, lambda v: "first" if v is counter else self._code(v))
            start, room = self.define(I64, code, varies=False), self.nest.size(size)
            self._give_up_if(f"{start} < 0 || {start} >= {room}{' - (PX_LANES - 1)' * step}")
            indices.append(f"({start} + lane)" if step else start)
        return self._place(self.views[array], indices)

    def _read(self, op: Operation, mask: str) -> str:
        """A lane whose index is out of range, as an idle one's may be, reads the first element instead."""
        turns, position = self.turns, self.turns.forms.position(op)
        if turns.reads_own(op):
            return self._code(op.operands[0])
        array = turns.arrays.get(op.operands[0], op.operands[0])
        if turns.steps(position) is not None:
            return self.read_in_step(array, position)
        indices = []
        for index, size in zip(map(self._code, indices_of(op)), map(self.nest.size, self.g.shape(array)), strict=True):
            self._give_up_if(f"!{size}")
            self._give_up_if(f"(u64){index} >= (u64){size}", mask, varies=True)
            indices.append(self.define(I64, f"(u64){index} < (u64){size} ? {index} : 0"))
        return self._place(self.views[array], indices)

    def _branch(self, op: Operation, mask: str) -> None:
        condition = self._code(op.operands[0])
        for side, holds in zip(op.blocks(), (condition, f"!{condition}"), strict=True):
            self.block(side, self.define(BOOL, f"{mask or 1} & {holds}"))
        for result, first, second in zip(op.results, *(side.yielded for side in op.blocks()), strict=True):
            self._set(result, f"{condition} ? {self._code(first)} : {self._code(second)}")

    def _loop(self, op: Operation, mask: str) -> None:
        """If lanes may stop on different turns, it runs until the last does, and the others keep their values."""
        body, nest, varying = op.regions[0].block, self.nest, self.turns.varying
        diverges = bool(mask) or op.operands[0] in varying or body.yielded[0] in varying
        go = self.define(BOOL, f"{mask or 1} & {self._code(op.operands[0])}", diverges)
        for arg, init, result in zip(body.args, op.operands[1:], op.results, strict=True):
            self._set(arg, self._code(init))
            self.codes[result] = self.codes[arg]
        self.flush()
        with nest.block("for (;;)"):
            if diverges:
                nest.line(f"{self._flag} busy = 0;")
                nest.line(f"{_EACH_LANE} busy += {go};")
            nest.line(f"if (!{'busy' if diverges else go}) break;")
            self._give_up_if("++spent > PX_MOST_LANE_TURNS" + " || (credit += busy - PX_LEAST_BUSY) < 0" * diverges)
            self.block(body, go if diverges else "")
            places = [*(self.codes[arg] for arg in body.args), go]
            updates = []  # through copies, since one may be the old value of another
            for place, value in zip(places, [*body.yielded[1:], body.yielded[0]], strict=True):
                code = f"{go} ? {self._code(value)} : {place}" if diverges else self._code(value)
                updates.append((place, self.define(value.tensor_type.dtype, code, place.endswith("]"))))
            self._pending += [f"{place} = {code};" for place, code in updates if place.endswith("]")]
            self.flush()
            for place, code in (update for update in updates if not update[0].endswith("]")):
                nest.line(f"{place} = {code};")


def _suits_target(g: Generator, body: Block) -> bool:
    """Narrow vectors hold too few lanes, and only the widest convert 64-bit integers."""
    casts = (op for op in body.walk() if op.name == "cast")
    kinds = ({op.operands[0].tensor_type.dtype.char, op.result().tensor_type.dtype.char} for op in casts)
    converts = any(pair & set("fd") and pair & set("lLqQ") for pair in kinds)
    return g.target.vector_bytes >= (64 if converts else 32)


def _write_task(g: Generator, body: Block, turns: Turns, views: Mapping[Value, View], counter: str, job: str) -> Nest:
    """The function for a run of groups. Each that finishes leaves its results and its cost, which is never zero."""
    nest = Nest(g.writer)
    group, costs = _Group(g, nest, turns, views), nest.address(View(Buffer(f"{job}_costs", I64), ()))
    nest.line("i64 credit = PX_LANE_CREDIT;")
    with nest.block("for (i64 group = begin; group < end; group++)"):
        nest.line(f"const i64 first = {nest.value(Scalar(I64, counter))} + group * PX_LANES;")
        nest.line("i64 spent = 1;")
        nest.line("u64 fails[PX_LANES] = {0}, has_failed = 0;")
        group.codes[turns.counter] = group.define(I64, "first + lane")
        for array, position in turns.elements.items():
            group.codes[array] = group.define(array.tensor_type.dtype, group.read_in_step(array, position))
        group.block(body, "")
        for array in turns.elements:
            results = nest.address(View(Buffer(f"{job}_{array.index}", array.tensor_type.dtype), ()))
            group.for_each_lane(f"{results}[group * PX_LANES + lane] = {group.codes[body.yielded[1 + array.index]]};")
        group.flush()
        nest.line(f"{_EACH_LANE} has_failed |= fails[lane];")
        nest.line("if (has_failed) return;")
        nest.line(f"{costs}[group] = spent;")
    return nest


def run_in_lanes(g: Generator, loop: Operation, go: str, carried: Mapping[Value, Node]) -> None:
    """Write what does the first turns of `loop`, if they are independent. It advances `go` and the `carried` values."""
    writer, body = g.writer, loop.regions[0].block
    turns = independent_turns(loop) if writer.is_hot else None
    if turns is None or not _suits_target(g, body) or len(carried) < len(body.args):
        return
    read = (op.operands[0] for op in body.walk() if op.name == "gather" and op.operands[0] not in turns.arrays)
    held = {value: g.node(value) for value in read} | {array: carried[array] for array in turns.elements}
    views = {value: node for value, node in held.items() if isinstance(node, View) and node.buffer}
    if len(views) < len(held):
        return
    counter, limit = nests.first_element(writer, carried[turns.counter]).code, g.scalar(turns.limit).code
    job, left = writer.name("lanes"), f"((u64){limit} - (u64){counter}) / PX_LANES"
    writer.notes.append((writer.location, NOTE))
    with writer.block(f"for (i64 most = PX_FIRST_GROUPS, cost = 0; {go} && {counter} < {limit} && {left};)"):
        writer.line(f"const i64 groups = px_min(most, (i64)({left}));")
        writer.line(f"i64 {job}_costs[PX_MOST_GROUPS], done = 0, spent = 0;")
        writer.line(f"for (i64 group = 0; group < groups; group++) {job}_costs[group] = 0;")
        for array in turns.elements:
            writer.line(f"{stored_type(array.tensor_type.dtype)} {job}_{array.index}[PX_MOST_GROUPS * PX_LANES];")
        function, arguments = _write_task(g, body, turns, views, counter, job).finish()
        writer.line(f"px_parallel(context, {function}, {arguments}, groups, cost * groups);")
        writer.line(f"while (done < groups && {job}_costs[done]) spent += {job}_costs[done++];")
        for array, position in turns.elements.items():
            view, codes = views[array], lambda value: counter if value is turns.counter else g.scalar(value).code
            starts = (turns.forms.code(form, integer_literal, codes) for form in position)
            moves = zip(starts, turns.steps(position) or (), map(writer.size, view.strides), strict=True)
            place = " + ".join(f"({start}{' + turn' * step}) * {stride}" for start, step, stride in moves)
            store = f"{nests.address(writer, view)}[{place}] = {job}_{array.index}[turn];"
            writer.line(f"for (i64 turn = 0; turn < done * PX_LANES; turn++) {store}")
        writer.line(f"{counter} += done * PX_LANES, {go} = {counter} < {limit}, budget -= spent * PX_LANES;")
        writer.line("if (done < groups) break;")
        writer.line(f"most = PX_MOST_GROUPS, cost = spent * {sum(1 for _ in body.walk())} / groups;")
        writer.line("PX_POLL(context, budget);")
