"""LegacyProgram to Program: a variable that a sub-block writes becomes a result of an `if`, or a carried value.

What a sub-block reads and writes is taken from its ops, not from the slots of the op that holds it. A variable that
is assigned on some paths only travels with a flag, which each read checks.
"""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from pirx.errors import ArgumentTypeError, OperandError, RunError
from pirx.ir import Builder, Program, Signature, Value
from pirx.ir.builder import Body, Varying, changed_sizes
from pirx.ir.types import I64
from pirx.legacy.executor import UNASSIGNED
from pirx.legacy.operators import only_name, operand_names, steps
from pirx.legacy.program import LegacyBlock, LegacyOp, LegacyProgram, Variable, name_of
from pirx.ops.tensor import Tensor, building
from pirx.process_wide import gc_paused


class _Held(NamedTuple):
    value: Value
    assigned: Value | None = None
    """A `bool[]`, unless the variable is assigned on every path."""


_State: TypeAlias = dict[Variable, _Held]


def to_pir(program: LegacyProgram, fetch_list: Iterable[Variable | str] | None = None) -> Program:
    """The SSA form of `program`. Its outputs are the program's own, or the global variables in `fetch_list`.

    The two share their parameters' arrays.
    """
    if not isinstance(program, LegacyProgram):
        raise ArgumentTypeError(f"`to_pir` takes a LegacyProgram, not a {type(program).__name__}")
    result = Program()
    result.parameters, result.metadata = dict(program.parameters), copy.deepcopy(program.metadata)
    result.signature, result.trainable = program.signature if fetch_list is None else Signature(), program.trainable
    fetched = program.outputs if fetch_list is None else fetch_list
    builder = Builder(result)
    with gc_paused(), building(builder):
        _Translator(program, builder, [program.global_block().var(name_of(item)) for item in fetched]).run()
        result.verify()
    return result


def _read_names(op: LegacyOp) -> list[str]:
    listed_only = {"conditional_block": "Input", "while": "X"}.get(op.type)
    return [name for slot, names in op.inputs.items() if slot != listed_only for name in names]


@contextmanager
def _translating(op: LegacyOp, builder: Builder) -> Iterator[None]:
    outer, builder.location = builder.location, op.location
    try:
        yield
    except (OperandError, RunError) as error:
        raise op.invalid(error) from None
    finally:
        builder.location = outer


class _Translator:
    def __init__(self, legacy: LegacyProgram, builder: Builder, fetched: Sequence[Variable]) -> None:
        self.legacy, self.builder, self.fetched = legacy, builder, fetched
        self.state: _State = {}
        self.reads = Counter(fetched)
        self.writes: dict[int, dict[Variable, None]] = {}  # by block: the outer variables that it assigns
        self.varying: defaultdict[LegacyOp, set[Varying]] = defaultdict(set)
        for block in reversed(legacy.blocks):  # children first
            self.reads.update(block.var(name) for op in block.ops for name in _read_names(op))
            written = (variable for op in block.ops for variable in self.written_by(block, op))
            self.writes[block.idx] = {v: None for v in written if block.vars.get(v.name) is not v}

    def written_by(self, block: LegacyBlock, op: LegacyOp) -> Iterable[Variable]:
        if "sub_block" in op.attrs:
            return self.writes[op.attrs["sub_block"]]
        return [block.var(name) for names in op.outputs.values() for name in names]

    def run(self) -> None:
        block, program = self.legacy.global_block(), self.builder.program
        for variable in map(block.var, self.legacy.inputs):
            self.define(variable, self.builder.add_input(variable.type, variable.name))
        self.fill(block)
        program.outputs = [self.read(variable) for variable in self.fetched]
        # A variable's name goes to its last value, which is what fetching it means.
        last = {variable.name: held.value for variable, held in self.state.items()}
        for value in program.global_block().values():
            if last.get(value.name, value) is not value and value.owner is not program.global_block():
                value.name += ".0"

    def define(self, variable: Variable, value: Value, assigned: Value | None = None) -> None:
        """Assign a value that was made for `variable`."""
        value.name = variable.name
        value.needs_gradient = not variable.stop_gradient and getattr(value.type, "dtype", I64).kind == "f"
        self.state[variable] = _Held(value, assigned)

    def read(self, variable: Variable) -> Value:
        held = self.state.get(variable) or self.unassigned(variable)
        if held.assigned is not None:
            message = UNASSIGNED.format(repr(variable.name)).replace("{", "{{").replace("}", "}}")
            if variable not in self.state and self.builder.scope.depth == 0:
                raise OperandError(UNASSIGNED.format(repr(variable.name)))
            self.builder.create("check", [held.assigned], {"message": message, "error": "UnboundLocalError"})
        return held.value

    def unassigned(self, variable: Variable, like: Value | None = None) -> _Held:
        return _Held(self.builder.placeholder((like or variable).type), self.builder.constant(np.False_))

    def flag(self, held: _Held) -> Value:
        return held.assigned or self.builder.constant(np.True_)

    def fill(self, block: LegacyBlock) -> None:
        ops, position = block.ops, 0
        while position < len(ops):
            op, count = ops[position], 1
            with _translating(op, self.builder):
                if op.type == "conditional_block":
                    count = self.branch(block, ops, position)
                elif op.type == "while":
                    self.loop(block, op)
                else:
                    self.compute(block, op)
            position += count

    def compute(self, block: LegacyBlock, op: LegacyOp) -> None:
        if op.type == "assign":
            value = self.read(block.var(only_name(op.inputs, "X")))
            self.state[block.var(only_name(op.outputs, "Out"))] = _Held(value)
        elif op.type == "select_input":
            self.select(block, op)
        else:
            results: list[Value] = []
            for step in steps(op, [self.read(block.var(name)) for name in operand_names(op)]):
                operands = [operand.value if isinstance(operand, Tensor) else operand for operand in step.operands]
                results += self.builder.create(step.name, operands, step.attrs).results
            names = op.outputs.get("Out", ())
            if len(names) != len(results):
                raise OperandError(f"it has {len(results)} outputs, not {len(names)}")
            for name, result in zip(names, results, strict=True):
                self.define(block.var(name), result)

    def select(self, block: LegacyBlock, op: LegacyOp) -> None:
        builder, choices = self.builder, [block.var(name) for name in op.inputs.get("X", ())]
        if not choices:
            raise OperandError("slot X should hold the variables to choose from")
        mask = self.read(block.var(only_name(op.inputs, "Mask")))
        index = builder.emit("reshape", builder.emit("cast", mask, dtype="int64"))

        def choose(position: int) -> Sequence[Value]:
            is_chosen = builder.emit("equal", index, builder.size(position))
            if position + 1 < len(choices):
                arms = (lambda: [self.read(choices[position])]), (lambda: choose(position + 1))
                return builder.build_if(is_chosen, *arms).results
            message = "select_input has no input {}"
            builder.create("check", [is_chosen, index], {"message": message, "error": "IndexError"})
            return [self.read(choices[position])]

        self.state[block.var(only_name(op.outputs, "Out"))] = _Held(choose(0)[0])

    def branch(self, block: LegacyBlock, ops: Sequence[LegacyOp], start: int) -> int:
        """Make one `if` from a `conditional_block` and the ops that complete it. Returns how many ops that was."""
        condition = block.var(only_name(ops[start].inputs, "Cond"))
        group = self.completion(block, ops, start, condition)
        arms = [op.attrs["sub_block"] for op in group if op.type == "conditional_block"]
        selects = [op for op in group if op.type == "select_input"]
        chosen = [[block.var(name) for name in reversed(op.inputs["X"])] for op in selects]  # then, else
        targets = [block.var(op.outputs["Out"][0]) for op in selects]
        consumed = Counter(variable for pair in chosen for variable in pair)
        written = dict.fromkeys(variable for idx in arms for variable in self.writes[idx])
        spent = {v for v in consumed if self.reads[v] == consumed[v] and block.vars.get(v.name) is v}
        merged = [variable for variable in written if variable not in targets and variable not in spent]

        def arm(side: int) -> None:
            if side < len(arms):
                self.fill(self.legacy.block(arms[side]))
            self.state.update(zip(targets, [_Held(self.read(pair[side])) for pair in chosen], strict=True))

        self.join(self.read(condition), arm, merged + targets, [*written, *targets], arms)
        return len(group)

    def completion(
        self, block: LegacyBlock, ops: Sequence[LegacyOp], start: int, condition: Variable
    ) -> list[LegacyOp]:
        """The `conditional_block` at `start`, its else-branch if one follows, and the `select_input`s after that."""

        def helper(position: int, kind: str) -> Variable | None:
            """The variable that the op at `position` computes from the condition."""
            op = ops[position] if position < len(ops) else None
            if op is None or op.type != kind or op.inputs != {"X": (condition.name,)}:
                return None
            return block.var(only_name(op.outputs, "Out"))

        negated, second = helper(start + 1, "logical_not"), ops[min(start + 2, len(ops) - 1)]
        is_else = negated and second.type == "conditional_block" and second.inputs.get("Cond") == (negated.name,)
        if not negated or not is_else or self.reads[negated] > 1 or negated is condition:
            return [ops[start]]
        if any(condition in self.writes[op.attrs["sub_block"]] for op in (ops[start], second)):
            return [ops[start]]
        mask, end = helper(start + 3, "cast"), start + 4
        seen = {condition.name, mask and mask.name}
        while mask and end < len(ops) and ops[end].type == "select_input":
            choices, target = ops[end].inputs.get("X", ()), only_name(ops[end].outputs, "Out")
            if ops[end].inputs.get("Mask") != (mask.name,) or len(choices) != 2 or seen & {*choices, target}:
                break
            seen.add(target)
            end += 1
        is_folded = mask and mask is not condition and self.reads[mask] == end - start - 4
        return list(ops[start : end if is_folded else start + 3])

    def join(
        self,
        predicate: Value,
        arm: Callable[[int], None],
        merged: Sequence[Variable],
        touched: Sequence[Variable],
        blocks: Sequence[int],
    ) -> None:
        """Emit an `if` whose regions `arm` fills, and whose results are the new values of `merged`."""
        builder, before = (
            self.builder,
            {variable: self.state[variable] for variable in touched if variable in self.state},
        )
        scopes, ends = [], []
        for side in range(2):
            scopes.append(builder.open_scope())
            with builder.inside(scopes[-1]):
                arm(side)
            ends.append({variable: self.state.pop(variable) for variable in touched if variable in self.state})
            self.state.update(before)
            if side < len(blocks):
                self.leave(self.legacy.block(blocks[side]))
        merged = [variable for variable in merged if variable in ends[0] or variable in ends[1]]
        doubtful = [v for v in merged if any(v not in end or end[v].assigned for end in ends)]
        bodies: list[Body] = []
        for scope, own, other in zip(scopes, ends, reversed(ends), strict=True):
            with builder.inside(scope):
                held = {v: own.get(v) or self.unassigned(v, other[v].value) for v in merged}
                bodies.append((scope, [*(h.value for h in held.values()), *(self.flag(held[v]) for v in doubtful)]))
        self.receive(merged, doubtful, builder.close_if(predicate, *bodies).results)

    def leave(self, block: LegacyBlock) -> None:
        for variable in block.vars.values():
            self.state.pop(variable, None)

    def receive(self, variables: Sequence[Variable], doubtful: Sequence[Variable], values: Sequence[Value]) -> None:
        """Assign `values`: one for each of `variables`, then a flag for each of `doubtful`."""
        flags = dict(zip(doubtful, values[len(variables) :], strict=True))
        for variable, value in zip(variables, values, strict=False):
            self.define(variable, value, flags.get(variable))

    def loop(self, block: LegacyBlock, op: LegacyOp) -> None:
        builder, body = self.builder, self.legacy.block(op.attrs["sub_block"])
        condition = block.var(only_name(op.inputs, "Condition"))
        # The condition need not be carried if nothing else reads it, and this op cannot run twice on one variable.
        is_private = self.reads[condition] == 1 and block.vars.get(condition.name) is condition
        carried = [variable for variable in self.writes[body.idx] if variable is not condition or not is_private]
        go = self.read(condition)
        start = {variable: self.state.get(variable) or self.unassigned(variable) for variable in carried}
        doubtful = [variable for variable in carried if start[variable].assigned]

        def flat(state: _State) -> list[Value]:
            return [*(state[v].value for v in carried), *(self.flag(state[v]) for v in doubtful)]

        def fill(args: Sequence[Value]) -> list[Value]:
            self.state[condition] = _Held(go)
            self.receive(carried, doubtful, args)
            self.fill(body)
            following = flat(self.state)
            self.varying[op] |= changed_sizes(args, following)  # kept, so that nested loops settle only once
            self.leave(body)
            return [self.read(condition), *following]

        results = builder.build_while(go, flat(start), fill, self.varying[op]).results
        if is_private:
            del self.state[condition]
        else:
            self.state[condition] = _Held(go)
        self.receive(carried, doubtful, results)
