"""Writes a program as an ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from pirx.errors import ArgumentError, UnsupportedError
from pirx.interop.lowerer import lower
from pirx.interop.onnx import external, properties
from pirx.interop.onnx.collecting import is_tape
from pirx.interop.onnx.graph import Graph, prune, value_info
from pirx.interop.onnx.integers import use_integer_ops
from pirx.interop.onnx.legalize import legalize
from pirx.interop.onnx.nodes import WRITERS, Operand
from pirx.ir import Block, ListType, Operation, Program, Value, assign_names
from pirx.ir.naming import output_names
from pirx.ir.structure import Structure
from pirx.ir.types import INDEX, PREDICATE, Array
from pirx.ops.primitive import definition_of
from pirx.ops.primitives.elementwise import Elementwise
from pirx.passes import eliminate_common_subexpressions, eliminate_dead_code, simplify
from pirx.passes.calls import without_python

DEFAULT_OPSET, OLDEST_OPSET = 18, 11
MAX_NESTING = 31
"""Protobuf's parsers stop at 100 levels of messages, and a subgraph takes three."""
MAX_INLINE_BYTES = 2**31 - 2**26
"""A protobuf message holds less than 2 GiB. Weights past this go to a file beside the model."""


def write_onnx(program: Program, path: Path, opset: int | None = None) -> None:
    opset = DEFAULT_OPSET if opset is None else opset
    if type(opset) is not int or not OLDEST_OPSET <= opset <= onnx.defs.onnx_opset_version():
        raise ArgumentError(f"`opset` should be from {OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}, not {opset!r}")
    program.verify()
    if _has_labels(program):
        raise UnsupportedError("a program that takes or gives strings cannot be written as ONNX: cut them off first")
    names = output_names(program)
    lowered = lower(program) if any(op.is_foreign for op in program.walk()) else program
    primitives = simplify(without_python(lowered, "an ONNX model"))
    use_integer_ops(primitives)
    legal = eliminate_dead_code(eliminate_common_subexpressions(legalize(primitives, opset)), keeps_faults=False)
    assign_names(legal)
    graph, arrays = _Writer(legal, opset).write(names)
    imports = [helper.make_opsetid("", opset)]
    version = helper.find_min_ir_version_for(imports)
    model = helper.make_model(graph, opset_imports=imports, ir_version=version, producer_name="pirx")
    properties.write(program.metadata, model)
    _save(model, arrays, path)


def _has_labels(program: Program) -> bool:
    def holds(structure: Structure | None) -> bool:
        return structure is not None and (structure.kind == "labels" or any(map(holds, structure.children)))

    return holds(program.signature.arguments) or holds(program.signature.result)


def _save(model: onnx.ModelProto, arrays: Mapping[str, Array], path: Path) -> None:
    is_external = sum(array.nbytes for array in arrays.values()) > MAX_INLINE_BYTES
    apart = {name: array for name, array in arrays.items() if is_external and array.nbytes > 1024}
    external.save(model, {name: np.asarray(a) for name, a in arrays.items() if name not in apart}, apart, path)


class _Writer:
    def __init__(self, program: Program, opset: int) -> None:
        self.program, self.g = program, Graph(opset)
        self.names: dict[Value, str] = {}
        self.problems: dict[str, Operation] = {}
        self.anchors: list[str] = []
        """For each open subgraph, a scalar that is not constant there."""

    def write(self, wanted: Sequence[str]) -> tuple[onnx.GraphProto, dict[str, Array]]:
        g, program = self.g, self.program
        if not program.outputs:
            raise UnsupportedError("an ONNX model needs an output, and this program has none")
        self.names.update((value, g.name(value.name)) for value in program.inputs)
        taken = {value.name for value in program.inputs}
        names = [g.name(f"{name}_out" if name in taken else name) for name in wanted]
        self.block(program.global_block())
        for value, name in zip(program.outputs, names, strict=True):
            self.copy(value, name, value.op)
        if self.problems:
            lines = (f"  {f'{op.location}: ' * bool(op.location)}{cause}" for cause, op in self.problems.items())
            raise UnsupportedError("\n".join([f"the program cannot be written in ONNX's opset {g.opset}:", *lines]))
        needed = set(names)
        nodes = prune(g.nodes, needed)
        inputs = [value_info(value.name, value.type, True) for value in program.inputs]
        outputs = [value_info(name, value.type, True) for name, value in zip(names, program.outputs, strict=True)]
        arrays = {name: array for name, array in g.initializers.items() if name in needed}
        return helper.make_graph(nodes, "main", inputs, outputs), arrays

    def copy(self, value: Value, name: str, user: Operation | None) -> str:
        if isinstance(value.type, ListType) and self.g.opset < 14 and user is not None:
            self.problems.setdefault("a list that leaves a branch or a loop needs opset 14 or later", user)
        self.g.add("Identity", [self.names[value]], [name])
        return name

    def block(self, block: Block) -> None:
        for op in block.ops:
            self.g.hint = op.results[0].name if op.results else op.name
            try:
                if op.name != "yield":
                    self.names.update(zip(op.results, self.operation(op), strict=False))
            except UnsupportedError as error:
                self.problems.setdefault(str(error), op)
                self.names.update(dict.fromkeys(op.results, "?"))

    def operation(self, op: Operation) -> Sequence[str]:
        g = self.g
        if op.name in ("if", "while"):
            return self.control_flow(op)
        if op.name == "check":
            return self.check(op)
        if op.name == "list_stack" and is_tape(op.operands[0]):
            return [self.names[op.operands[0]]]
        if op.name == "parameter":
            return [g.initializer(op.attrs["name"], self.program.parameters[op.attrs["name"]])]
        if op.name not in WRITERS:
            raise UnsupportedError(f"ONNX has no op for `{op.name}`")
        is_elementwise = op.name == "where" or (not op.is_foreign and isinstance(definition_of(op.name), Elementwise))
        values = _without_broadcasts(op) if is_elementwise else op.operands
        return [WRITERS[op.name](g, *(Operand(self.names[value], value) for value in values), **op.attrs)]

    def check(self, op: Operation) -> Sequence[str]:
        """ONNX has no assertion, so a failed check reads past the end of a tensor, in a node named by the message."""
        g = self.g
        # ONNX Runtime would fold a check that always fails, and so fail before its branch is taken.
        held = g.vector([g("Cast", self.anchors[-1], to=onnx.TensorProto.INT64) if self.anchors else 0])
        g("Gather", held, g("Cast", g("Not", self.names[op.operands[0]]), to=onnx.TensorProto.INT64))
        g.nodes[-1].name = g.name(f"{op.attrs['error']}: {op.attrs['message']}")
        g.nodes[-1].doc_string = "A run-time check."
        return ()

    def predicate(self, value: Value) -> str:
        name = self.names[value]
        return self.g("Reshape", name, self.g.vector([])) if value.tensor_type.rank else name

    def control_flow(self, op: Operation) -> Sequence[str]:
        g = self.g
        if len(self.anchors) >= MAX_NESTING:
            raise UnsupportedError(f"ONNX cannot hold branches and loops nested more than {MAX_NESTING} deep")
        condition = self.predicate(op.operands[0])
        outputs = [g.name(value.name) for value in op.results] or [g.name("unused")]
        if op.name == "if":
            then, otherwise = (self.subgraph(op, block, condition) for block in op.blocks())
            g.add("If", [condition], outputs, then_branch=then, else_branch=otherwise)
        else:
            carried, tapes = _carried_and_tapes(op)
            inits = [self.names[op.operands[1 + at]] for at in carried] or [g.constant(0)]
            ordered = [*([outputs[at] for at in carried] or [g.name("unused")]), *(outputs[at] for at in tapes)]
            g.add("Loop", ["", condition, *inits], ordered, body=self.subgraph(op, op.regions[0].block, None))
        return outputs

    def subgraph(self, op: Operation, block: Block, condition: str | None) -> onnx.GraphProto:
        """A branch, or with no `condition` a loop's body. One with no results gets a spare, since ONNX needs one."""
        g, inputs, outputs = self.g, [], []
        carried, tapes = _carried_and_tapes(op)
        if condition is None:
            self.names.update((arg, g.name(arg.name)) for arg in block.args)
            inputs = [value_info(g.name("iteration"), INDEX), value_info(g.name("going"), PREDICATE)]
            inputs += [value_info(self.names[arg], arg.type) for arg in block.args if arg.index in carried] or [
                value_info(g.name("spare"), INDEX)
            ]
        self.anchors.append(condition or inputs[0].name)
        with g.subgraph() as nodes:
            self.block(block)
            if condition is None:
                outputs.append(value_info(g("Identity", self.predicate(block.yielded[0])), PREDICATE))
            yielded = block.yielded[condition is None :]
            for value, at in ((yielded[at], at) for at in carried):
                outputs.append(value_info(self.copy(value, g.name(value.name), op), op.results[at].type))
            if not carried:
                outputs.append(value_info(g("Identity", g.constant(0)), INDEX))
            for item in (append.operands[1] for at in tapes if (append := yielded[at].op)):
                outputs.append(value_info(self.copy(item, g.name(item.name), op), item.type))
        self.anchors.pop()
        return helper.make_graph(prune(nodes, {output.name for output in outputs}), g.name(op.name), inputs, outputs)


def _carried_and_tapes(op: Operation) -> tuple[list[int], list[int]]:
    """The positions of the results that ONNX's op yields as they are, and of those that are scan outputs."""
    tapes = [result.index for result in op.results if is_tape(result)]
    return [result.index for result in op.results if result.index not in tapes], tapes


def _without_broadcasts(op: Operation) -> Sequence[Value]:
    """The operands of an elementwise op, less the broadcasts that ONNX does by itself."""
    spread = [value.produced_by("broadcast_to") for value in op.operands]
    sources = [value if made is None else made.operands[0] for value, made in zip(op.operands, spread, strict=True)]
    shapes, wanted = [value.tensor_type.shape for value in sources], op.result().tensor_type.shape
    is_whole = any(made is None and len(shape) == len(wanted) for made, shape in zip(spread, shapes, strict=True))
    covered = (any(len(s) >= -axis and s[axis] == wanted[axis] for s in shapes) for axis in range(-len(wanted), 0))
    return sources if is_whole or all(covered) else op.operands
