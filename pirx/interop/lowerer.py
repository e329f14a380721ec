"""Builds a program of primitives from one with foreign ops, inferring every type afresh."""

from __future__ import annotations

import functools
import importlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pirx.errors import LimitError, PirxError, UnsupportedError
from pirx.interop import regions
from pirx.interop.any_rank import AnyRank
from pirx.interop.paddle.boundary import overwritten
from pirx.interop.rules import MAX_READ_INTEGERS, RULES, USER_RULES, Rule, UnsupportedAttributeError
from pirx.interop.size_folding import SizeFoldingBuilder
from pirx.ir import ABSENT, Block, OpaqueType, Operation, Program, TensorType, Value, assign_names
from pirx.ir.attributes import frozen
from pirx.ir.limits import MAX_RANK, MAX_RELOWERINGS, allowance
from pirx.ir.program import drop_unread_parameters, empty_like, result_structure
from pirx.ir.types import Array
from pirx.ops.basic import strong
from pirx.ops.control import TensorList, unwrap, wrap
from pirx.ops.tensor import Tensor, as_tensor, building
from pirx.passes import eliminate_dead_code
from pirx.process_wide import gc_paused

NEWEST_OPSET = 29
OPSET = "@opset"
"""The attribute that holds the version of an ONNX op's domain, where that is not the model's."""
_PACKAGES = {"onnx": "onnx", "pdmodel": "pdmodel", "pd_op": "paddle", "builtin": "paddle"}
_TERMINATORS = ("yield", "cf.yield")
_ALWAYS_KNOWN = 64  # elements: sizes, axes and pads, which rules need to know
_MISSING = object()
"""Stands for the result of an op that could not be lowered."""


def lower(program: Program) -> Program:
    """`program` with primitives in place of its foreign ops. One error lists every op that cannot be lowered."""
    with gc_paused():
        lowered = eliminate_dead_code(Lowerer(program).run())
    drop_unread_parameters(lowered)
    lowered.metadata = {key: item for key, item in lowered.metadata.items() if key not in _PACKAGES.values()}
    assign_names(lowered)
    return lowered


def output_ranks(program: Program) -> list[list[int]]:
    """The ranks that each output may have."""
    lowerer = Lowerer(program)
    with gc_paused():
        lowerer.run()
    items = (lowerer.items[lowerer.storage(value)] for value in program.outputs)
    return [list(AnyRank.of(item).by_rank) if isinstance(item, Tensor | AnyRank) else [] for item in items]


def _rule_for(op: Operation) -> Rule | None:
    package = _PACKAGES.get(op.name.partition(".")[0])
    module = importlib.import_module(f"pirx.interop.{package}.rules") if package else None
    return USER_RULES.get(op.name) or RULES.get(op.name) or (module.fallback_rule(op) if module else None)


@dataclass(frozen=True)
class Node:
    """What a rule may know of its op, beyond operands and attributes."""

    op: Operation
    lowerer: Lowerer

    @property
    def opset(self) -> int:
        """For an ONNX op, the version of its domain."""
        domain = self.op.name.removeprefix("onnx.").rpartition(".")[0]
        version = int(self.op.attrs.get(OPSET, self.lowerer.opsets.get(domain, 0)))
        if version > NEWEST_OPSET:
            raise UnsupportedError(f"it may mean something else in opset {version}: pirx knows up to {NEWEST_OPSET}")
        return version

    def wants(self, index: int) -> bool:
        return index < len(self.op.results) and self.op.results[index].is_used

    def parameter(self, name: str) -> Tensor:
        return self.lowerer.parameter(name, self.op.result().needs_gradient)

    def branch(self, condition: Tensor) -> list[Any]:
        """The results of the op's first region if `condition` holds, else those of its second."""
        lowerer, changed = self.lowerer, self.lowerer.overwritten_in(self.op)
        before = [lowerer.items[value] for value in changed]

        def side(block: Block) -> Callable[[], list[Any]]:
            return lambda: lowerer.run_block(block, (), dict(zip(changed, before, strict=True)))

        return lowerer.take_changed(changed, regions.branch(condition, *map(side, self.op.blocks())))

    def loop(self, go: Tensor, inits: Sequence[Any]) -> list[Any]:
        """Run the op's region, which maps the carried values to `(go, next...)`, for as long as `go` holds."""
        lowerer, changed = self.lowerer, self.lowerer.overwritten_in(self.op)

        def body(*carried: Any) -> list[Any]:
            outer = dict(zip(changed, carried[len(inits) :], strict=True))
            return lowerer.run_block(self.op.regions[0].block, carried[: len(inits)], outer)

        return lowerer.take_changed(changed, regions.loop(go, [*inits, *map(lowerer.items.get, changed)], body))

    def run_body(self, *args: Any) -> list[Any]:
        return self.lowerer.run_block(self.op.regions[0].block, args)


class _FailedRegionError(Exception):
    """A region yields the result of an op that could not be lowered, which is already on record."""


class _UnsettledError(Exception):
    """Loops inside loops, each lowered again until its sizes settle, have passed `MAX_RELOWERINGS`."""


class Lowerer:
    def __init__(self, source: Program) -> None:
        self.source = source
        self.builder = SizeFoldingBuilder(empty_like(source))
        self.opsets: Mapping[str, int] = source.metadata.get("onnx", {}).get("opsets", {})
        self.items: dict[Value, Any] = {ABSENT: None}
        """For each value of the source: a Tensor, a list type, a Python list for a vector, or None if absent."""
        self.problems: dict[tuple[str, str], dict[Operation, None]] = {}
        self._doubtful: set[Value] = set()
        """Values that follow from an op that could not be lowered, and so may be anything."""
        self._storage: dict[Value, Value] = {}
        """For the result of an in-place op, the value whose memory it shares."""
        self._passes: Counter[Block] = Counter()
        stored = 0
        for op in source.walk():
            stored += sum(item.nbytes for item in op.attrs.values() if isinstance(item, np.ndarray))
            for value, result in zip(overwritten(op), op.results, strict=False):
                self._storage[result] = self.storage(value)
        self._foldable = allowance(stored) // 8
        """The elements that folding constants may still make."""

    def storage(self, value: Value) -> Value:
        return self._storage.get(value, value)

    def overwritten_in(self, op: Operation) -> list[Value]:
        """The outer values that ops inside `op` change in place. They are carried out of its regions."""
        written = [self.storage(value) for inner in op.walk() for value in overwritten(inner)]
        inside = {value for block in op.blocks() for value in block.values()} if written else set()
        return [value for value in dict.fromkeys(written) if value not in inside]

    def take_changed(self, changed: Sequence[Value], results: list[Any]) -> list[Any]:
        count = len(results) - len(changed)
        self.items.update(zip(changed, results[count:], strict=True))
        return results[:count]

    def parameter(self, name: str, needs_gradient: bool) -> Tensor:
        array = np.asarray(self.source.parameters[name])
        if array.dtype.kind != "f" and array.size <= MAX_READ_INTEGERS:  # sizes, axes and the like
            return as_tensor(array.copy())
        value = self.builder.parameter(name, self.source.parameters[name])
        value.needs_gradient = needs_gradient
        return Tensor(value)

    def run(self) -> Program:
        builder = self.builder
        if self.opsets.get("", 0) > NEWEST_OPSET:
            raise UnsupportedError(
                f"ops may mean something else in opset {self.opsets['']}: pirx knows up to {NEWEST_OPSET}"
            )
        if stray := next((op for op in self.source.global_block().ops if op.name in _TERMINATORS), None):
            raise UnsupportedError(f"`{stray.name}` stands outside any branch or loop")
        with building(builder):
            inputs = []
            for value in self.source.inputs:
                if isinstance(value.type, OpaqueType):
                    advice = "; give its sizes with `fix_input_shapes` or --input-shape" * ("rank" in str(value.type))
                    raise UnsupportedError(f"input {value.name!r} has the type {value.type.description}{advice}")
                inputs.append(wrap(copy := builder.add_input(value.type, value.name)))
                copy.needs_gradient = value.needs_gradient
            try:
                self.run_block(self.source.global_block(), inputs)
            except _UnsettledError:
                raise LimitError(
                    f"its loops nest so deeply that their sizes take more than {MAX_RELOWERINGS:,} passes to settle"
                ) from None
            if self.problems:
                raise UnsupportedError(self._report())
            builder.program.outputs = [self._output(value) for value in self.source.outputs]
        for op in builder.program.walk() if builder.read_parameters else ():
            if op.name == "parameter" and op.attrs["name"] in builder.read_parameters:
                op.name, op.attrs = "constant", {"value": frozen(self.source.parameters[op.attrs["name"]])}
                op.result().needs_gradient = False
        return builder.program

    def _output(self, value: Value) -> Value:
        item = self.items[self.storage(value)]
        if isinstance(item, AnyRank):
            item = item.narrowed(value.type.rank if isinstance(value.type, TensorType) else None, "an output")
        if not isinstance(item, Tensor | TensorList):
            raise UnsupportedError(f"output {value.name!r} is neither a tensor nor a list of a known type")
        return unwrap(item)

    def _report(self) -> str:
        lines = []
        for (name, cause), ops in self.problems.items():
            first = next(iter(ops))
            place = str(first.location) or "".join(f"%{value.name}" for value in first.results[:1])
            where = f" ({f'{len(ops)} times, first ' * (len(ops) > 1)}at {place})" if place else ""
            lines.append(f"  {name}{where}: {cause}")
        advice = "`@pirx.lowering(name)` adds a rule for an op, and `pirx convert --cut-outputs` drops a model's tail."
        return "\n".join(["these ops cannot be lowered:", *lines, advice])

    def run_block(self, block: Block, args: Sequence[Any], outer: Mapping[Value, Any] | None = None) -> list[Any]:
        """Lower `block` at the insertion point. Returns what it yields, then what the values of `outer` hold after."""
        self._passes[block] += 1
        if self._passes[block] > MAX_RELOWERINGS:
            raise _UnsettledError
        self.items.update(zip(block.args, args, strict=True))
        self.items.update(outer or {})
        around = self.builder.location
        for op in block.ops:
            if op.name in _TERMINATORS:
                self.builder.location = around
                yielded = [*map(self.storage, op.operands), *(outer or ())]
                if any(self.items[value] is _MISSING or value in self._doubtful for value in yielded):
                    raise _FailedRegionError
                return [self.items[value] for value in yielded]
            self.builder.location = op.location or around
            for value, item in zip(op.results, self._results(op), strict=True):
                self.items[self.storage(value)] = item
                if isinstance(made := getattr(item, "content", None), Value):
                    made.name = made.name or value.name
        return []

    def _results(self, op: Operation) -> list[Any]:
        sources = [self.storage(value) for value in op.operands]
        operands = [self.items[value] for value in sources]
        is_doubtful = not self._doubtful.isdisjoint(sources)
        try:
            if any(operand is _MISSING for operand in operands):
                self._inspect(op)
            else:
                results = self._apply_within_allowance(op, operands)
                self._doubtful.update(map(self.storage, op.results) if is_doubtful else ())
                return results
        except _FailedRegionError:
            self._inspect(op)
        except regions.INVALID as error:
            if not is_doubtful or isinstance(error, UnsupportedAttributeError):
                cause = str(error) if isinstance(error, PirxError) else f"{type(error).__name__}: {error}"
                self.problems.setdefault((op.name, cause), {})[op] = None
            self._inspect(op)
        self._doubtful.update(map(self.storage, op.results))
        return [self._stand_in(value) for value in op.results]

    def _stand_in(self, value: Value) -> Any:
        """Something of the declared type, so that the ops that follow can show their own faults."""
        if not isinstance(value.type, TensorType):
            return _MISSING
        shape = (dim if isinstance(dim, int) and dim >= 0 else self.builder.fresh_symbol() for dim in value.type.shape)
        return Tensor(self.builder.add_input(TensorType(value.type.dtype, tuple(shape)), ""))

    def _inspect(self, op: Operation) -> None:
        """Record what is wrong with `op` and the ops inside it, as far as that shows without their operands."""
        for inner in op.walk():
            try:
                if inner.is_foreign and inner.name not in _TERMINATORS:
                    self._rule(inner).keywords(inner.attrs, len(inner.operands))
            except UnsupportedError as error:
                self.problems.setdefault((inner.name, str(error)), {})[inner] = None

    def _rule(self, op: Operation) -> Rule:
        rule = _rule_for(op)
        if rule is None:
            raise UnsupportedAttributeError("pirx has no rule for this op")
        return rule

    def _apply_within_allowance(self, op: Operation, operands: list[Any]) -> list[Any]:
        """Apply the op's rule. Past the allowance for folding, it gets large constants as run-time values."""
        if sum(array.size for array in _known(operands)) > self._foldable:
            operands = _as_values(operands)
        given, results = set(map(id, _known(operands))), self._apply(op, operands)
        self._foldable -= sum(array.size for array in _known(results) if given and id(array) not in given)
        return results

    def _apply_to_each_rank(self, op: Operation, operands: list[Any], varying: AnyRank) -> list[Any]:
        def case(tensor: Tensor) -> list[Any]:
            problems, doubtful = self.problems, self._doubtful
            self.problems, self._doubtful = {}, set(doubtful)  # what fails for one rank is not the model's problem
            try:
                return self._apply(op, _replaced(operands, varying, tensor))
            except _FailedRegionError:
                causes = "; ".join(f"{name}: {cause}" for name, cause in self.problems)
                raise UnsupportedError(causes or "it follows an op that cannot be lowered") from None
            finally:
                self.problems, self._doubtful = problems, doubtful

        cases = {rank: functools.partial(case, tensor) for rank, tensor in varying.by_rank.items()}
        return regions.switch(varying.rank, cases, f"{op.name} does not take an operand of the rank that it was given")

    def _apply(self, op: Operation, operands: list[Any]) -> list[Any]:
        if varying := list(dict.fromkeys(item for item in _flattened(operands) if isinstance(item, AnyRank))):
            if math.prod(len(item.by_rank) for item in varying) > MAX_RANK:
                raise LimitError(f"the ranks of its operands depend on the inputs in more than {MAX_RANK} ways")
            return self._apply_to_each_rank(op, operands, varying[0])
        node = Node(op, self)
        if op.name == "parameter":
            return [node.parameter(op.attrs["name"])]
        if op.name in ("if", "while"):
            return node.branch(operands[0]) if op.name == "if" else node.loop(operands[0], operands[1:])
        if not op.is_foreign:
            return [_settled(wrap(v)) for v in self.builder.create(op.name, [*map(unwrap, operands)], op.attrs).results]
        if any(self.storage(value).produced_by("builtin.parameter") for value in overwritten(op)):
            raise UnsupportedError("it changes a parameter in place, which would carry over to the next run")
        rule = self._rule(op)
        keywords = rule.keywords(op.attrs, len(operands))
        if rule.is_numpy:
            returned = self._traced(rule.function, operands, keywords)
        else:
            returned = rule.function(
                *operands, **keywords, **{"node": node} if "node" in rule.signature.parameters else {}
            )
        given = returned if isinstance(returned, tuple) else [returned]  # `...` stands for a result that is left out
        results = [*(_MISSING if item is ... else item for item in given), *[_MISSING] * len(op.results)]
        for value, item in zip(op.results, results, strict=False):
            if item is _MISSING and value.is_used:
                raise UnsupportedError(f"its result {value.index} is used, and is not supported")
        return [_settled(item) for item in results[: len(op.results)]]

    def _traced(self, function: Callable[..., Any], operands: list[Any], attrs: Mapping[str, Any]) -> Any:
        """What a plain NumPy function returns. An operand that is known now reaches it as a real array."""
        from pirx.tracing import Fixed, Spec, capture

        traced: list[Tensor] = []

        def described(item: Any) -> Any:
            if isinstance(item, list):
                return [described(inner) for inner in item]
            if not isinstance(item, Tensor | None):
                raise UnsupportedError("a rule written in NumPy cannot take a list whose length varies")
            traced.extend(() if item is None else [item])
            return None if item is None else Spec([d if isinstance(d, int) else str(d) for d in item.dims], item.dtype)

        args = [Fixed(x.array) if isinstance(x, Tensor) and x.array is not None else described(x) for x in operands]
        program = capture(function, args, {name: Fixed(value) for name, value in attrs.items()})
        block = program.global_block()
        for op in program.walk():
            op.location = self.builder.location
            if op.name == "parameter":  # an array that the function closes over
                op.name, op.attrs = "constant", {"value": program.parameters[op.attrs["name"]]}
        block.insert(Operation("yield", program.outputs))
        return result_structure(program).build(iter(self.run_block(block, traced)))


def _flattened(items: Sequence[Any]) -> Iterator[Any]:
    for item in items:
        yield from _flattened(item) if isinstance(item, list) else [item]


def _replaced(item: Any, old: Any, new: Any) -> Any:
    return [_replaced(inner, old, new) for inner in item] if isinstance(item, list) else new if item is old else item


def _known(items: Sequence[Any]) -> Iterator[Array]:
    return (item.array for item in _flattened(items) if isinstance(item, Tensor) and item.array is not None)


def _as_values(item: Any) -> Any:
    if isinstance(item, list):
        return [_as_values(inner) for inner in item]
    is_large = isinstance(item, Tensor) and item.array is not None and item.array.size > _ALWAYS_KNOWN
    return Tensor(item.value) if is_large else item


def _settled(item: Any) -> Any:
    """A rule's result in the form that rules take: a Tensor is never weak, and a constant is known."""
    if isinstance(item, list):
        return [_settled(inner) for inner in item]
    if not isinstance(item, Tensor | np.ndarray | np.generic | int | float):
        return item
    tensor = as_tensor(item)
    constant = tensor.content.produced_by("constant") if isinstance(tensor.content, Value) else None
    return strong(tensor) if constant is None else Tensor(constant.attrs["value"])
