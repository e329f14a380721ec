"""What depends on what in a program, and the oddities that this shows without running it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from pirx.errors import RunError
from pirx.ir import ABSENT, Block, Effect, Operation, Program, TensorType, Value
from pirx.ir.registry import REGISTRY
from pirx.ops.interpreter import run_primitive
from pirx.ops.primitive import definition_of

Node: TypeAlias = Operation | Value
_BRANCHES = ("if", "pd_op.if", "onnx.If")
_LOOPS = ("while", "pd_op.while")
_CONSTANTS = ("constant", "pd_op.full", "onnx.Constant")
_MAX_EVALUATED = 1024  # elements


class Finding(NamedTuple):
    kind: str
    op: Operation
    message: str


def _yielded(block: Block) -> Sequence[Value]:
    return block.last_op.operands if block.last_op else ()


def is_terminator(op: Operation) -> bool:
    return op.parent is not None and op.parent.parent is not None and op is op.parent.last_op and not op.results


def is_branch(op: Operation) -> bool:
    """Whether `op` is laid out as an `if`. A foreign op's layout is not verified, so it is checked here."""
    has_layout = len(op.operands) == 1 and len(op.regions) == 2
    return op.name in _BRANCHES and has_layout and all(len(_yielded(b)) == len(op.results) for b in op.blocks())


def is_loop(op: Operation) -> bool:
    """Whether `op` is laid out as a `while`."""
    if op.name not in _LOOPS or len(op.regions) != 1:
        return False
    body = op.regions[0].block
    return len(op.operands) == len(_yielded(body)) == len(body.args) + 1 == len(op.results) + 1


def _writes_in_place(op: Operation) -> bool:
    """Paddle ends such an op's name in `_`. If nothing uses its result, the write is all that it is there for."""
    return op.is_foreign and op.name.endswith("_") and bool(op.operands) and not any(v.is_used for v in op.results)


def _needs(op: Operation) -> Iterator[tuple[Node, Iterable[Node]]]:
    """What `op`, its results and its regions' arguments each need. An op stands for the fact that it runs."""
    blocks = op.blocks()
    holder = op.parent.parent_op if op.parent else None
    if holder:
        yield op, [holder]
    if blocks and is_branch(op):
        yield op, op.operands
        for index, result in enumerate(op.results):
            yield result, [op, *(_yielded(block)[index] for block in blocks)]
    elif blocks and is_loop(op):
        go, *following = _yielded(blocks[0])
        yield op, [op.operands[0], go]
        for arg, result, *sources in zip(blocks[0].args, op.results, op.operands[1:], following, strict=True):
            yield arg, [op, *sources]
            yield result, [arg]
    else:
        yield op, [*op.operands, *(value for block in blocks for value in _yielded(block))]
        for value in (*op.results, *(arg for block in blocks for arg in block.args)):
            yield value, [op]
        if _writes_in_place(op):
            yield op.operands[0], [op]


def _has_effect(op: Operation) -> bool:
    if op.is_foreign:
        return _writes_in_place(op) or not (op.results or op.regions or is_terminator(op))
    return op.name in REGISTRY and REGISTRY[op.name].effect == Effect.EFFECTFUL


class Dataflow:
    """A graph with an edge from each op or value to whatever it needs."""

    def __init__(self, program: Program) -> None:
        import networkx  # slow to import

        self.program, self.ops = program, list(program.walk())
        self.graph: networkx.DiGraph[Any] = networkx.DiGraph()
        needs = (pair for op in self.ops for pair in _needs(op))
        self.graph.add_edges_from((node, need) for node, others in needs for need in others if need is not ABSENT)
        self._constants: dict[Value, Any] = {}

    def needed_by(self, roots: Sequence[Node]) -> set[Node]:
        """`roots`, and all that they depend on, through regions and the conditions around them."""
        import networkx

        self.graph.add_nodes_from(roots)
        return {node for layer in networkx.bfs_layers(self.graph, roots) for node in layer}

    def findings(self) -> list[Finding]:
        live = self.needed_by([*self.program.outputs, *filter(_has_effect, self.ops)])
        found = []
        for op in self.ops:
            holder = op.parent.parent_op if op.parent else None
            if op not in live and not is_terminator(op) and (holder is None or holder in live):
                found.append(Finding("dead", op, "no output depends on it"))
            if op.regions:
                found += self._condition_findings(op)
            else:
                self._evaluate(op)
        # A loop's later conditions are defined inside it, so they are known only now.
        found += [finding for op in self.ops if is_loop(op) for finding in self._loop_findings(op)]
        position = {op: index for index, op in enumerate(self.ops)}
        return sorted(found, key=lambda finding: position[finding.op])

    def _evaluate(self, op: Operation) -> None:
        """Note a result that depends on no input: its content if that is cheap to get, else None."""
        constants = self._constants
        if len(op.results) != 1:
            return
        result = op.result()
        if isinstance(result.known, int):
            constants[result] = result.tensor_type.dtype.type(result.known)
        elif op.name in _CONSTANTS or (op.operands and all(value in constants for value in op.operands)):
            if op.is_foreign and (self.graph.out_degree(result) > 1 or "rand" in op.name.lower()):
                return  # it is overwritten in place, or drawn afresh
            constants[result] = op.attrs["value"] if op.name == "constant" else None
            size = result.type.size if isinstance(result.type, TensorType) else None
            operands = [constants[value] for value in op.operands]
            is_cheap = isinstance(size, int) and size <= _MAX_EVALUATED and not op.is_foreign
            if operands and is_cheap and definition_of(op.name).folds and all(item is not None for item in operands):
                try:
                    constants[result] = run_primitive(op.name, operands, op.attrs)
                except RunError:
                    del constants[result]

    def _truth(self, predicate: Value) -> bool | None:
        content = self._constants.get(predicate)
        return None if content is None or content.size != 1 else bool(content.item())

    def _condition_findings(self, op: Operation) -> Iterator[Finding]:
        if not op.operands or op.operands[0] not in self._constants:
            return
        truth = self._truth(op.operands[0])
        if is_branch(op):
            verdicts = {True: "always true, so `else` never runs", False: "always false, so `then` never runs"}
            message = "the same on every run" if truth is None else verdicts[truth]
            yield Finding("constant condition", op, f"constant condition: {message}")
        elif is_loop(op) and truth is False:
            yield Finding("constant condition", op, "constant condition: always false, so the body never runs")

    def _loop_findings(self, op: Operation) -> Iterator[Finding]:
        body = op.regions[0].block
        go, *following = _yielded(body)
        if self._truth(op.operands[0]) is False:
            return
        if self._truth(go) is False:
            yield Finding("constant condition", op, "constant condition: the body runs once at most")
            return
        inside = {*body.values(), *body.walk()}
        changing = {arg for arg, value in zip(body.args, following, strict=True) if value is not arg}
        pending: list[Node] = [go]
        seen: set[Node] = {go}
        while pending:
            node = pending.pop()
            if node in changing or (isinstance(node, Operation) and node in inside and _writes_in_place(node)):
                return
            needs = [need for need in self.graph.successors(node) if need not in seen]
            seen.update(needs)
            is_local = node in inside and node not in body.args
            pending += [need for need in needs if need in inside or (is_local and isinstance(need, Value))]
        message = "the loop's condition never changes: if the body runs twice, it runs for ever"
        yield Finding("unchanging condition", op, message)
