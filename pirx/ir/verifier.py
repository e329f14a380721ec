"""Checks every rule of the IR. A declared size is rejected only when it is refuted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pirx.errors import LimitError, OperandError, PirxError, VerifyError
from pirx.ir import dims
from pirx.ir.core import ABSENT, Block, Operation, Value
from pirx.ir.inference import fill_message, is_expressible
from pirx.ir.limits import MAX_NESTING
from pirx.ir.naming import unique_names
from pirx.ir.printer import format_op_line, format_value
from pirx.ir.program import Program, argument_inputs
from pirx.ir.registry import lookup
from pirx.ir.structure import Structure
from pirx.ir.types import BOOL, I64, ListType, OpaqueType, TensorType, Type, same_kind, shape_of, type_of, within_limits


def verify(program: Program) -> None:
    """Raise `VerifyError` at the first broken rule. Attributes are put in their stored form on the way."""
    verifier = _Verifier(program)
    try:
        verifier.check_program()
    except OperandError as error:
        op = verifier.op
        if op is None:
            raise VerifyError(str(error)) from None
        line = format_op_line(op, unique_names(program))
        raise VerifyError(f"{op.name!r} op: {error}\n  {line:.400}") from None


class _Verifier:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.op: Operation | None = None
        self.values: dict[Value, None] = {}  # in scope, innermost last
        self.symbols: dict[str, None] = {}
        # Large programs repeat themselves. These remember what was found right, by the `id` of each type and attribute.
        self.type_symbols: dict[int, set[str]] = {}
        self.passed: dict[tuple[Any, ...], tuple[dict[str, Any], dims.Dim | None, set[str], object]] = {}
        """For each op that passed: its stored attributes, its result's `known` and symbols, and its given attributes.
        The last are held only so that no other object takes the ids in the key."""

    def name(self, value: Value) -> str:
        return format_value(value, unique_names(self.program))

    def check_program(self) -> None:
        program = self.program
        names = [value.name for value in program.inputs]
        if len(set(names)) != len(names) or "" in names:
            raise OperandError(f"every input needs a name of its own, but they are {names}")
        self.define(program.inputs)
        self.check_ops(program.global_block(), 0)
        self.op = None
        for value in program.outputs:
            if value not in self.values:
                raise OperandError(f"output {self.name(value)} is not defined at the top level")
        _check_signature(program)

    def define(self, values: Sequence[Value], is_foreign: bool = False) -> None:
        """Bring values into scope, with the symbols that they introduce."""
        in_scope = self.symbols.keys()
        for value in values:
            needed = self.type_symbols.get(id(value.type))
            if needed is None or (needed and not in_scope >= needed):
                self.check_symbols(values, is_foreign)
            self.values[value] = None

    def check_symbols(self, values: Sequence[Value], is_foreign: bool) -> None:
        symbolic = [(value, dim) for value in values for dim in shape_of(value.type) if type(dim) is not int or dim < 0]
        for _, dim in symbolic:
            if (name := dims.symbol_name(dim)) is not None:
                self.symbols.setdefault(name)
        for value, dim in () if is_foreign else symbolic:
            if isinstance(dim, int):
                raise OperandError(f"{self.name(value)} has the negative size {dim}")
            for name in dim.symbols:
                if name not in self.symbols:
                    raise OperandError(f"the type of {self.name(value)} uses the size {name!r}, which is not in scope")
        for value in () if is_foreign else values:
            self.type_symbols[id(value.type)] = set(dims.symbols(*shape_of(value.type)))

    def check_ops(self, block: Block, depth: int) -> None:
        values, passed = self.values, self.passed
        for op in block.ops:
            self.op, results, given = op, op.results, op.attrs
            parts: list[Any] = [op.name]
            for value in op.operands:
                if value not in values and not (value is ABSENT and op.is_foreign):
                    what = "an absent operand" if value is ABSENT else self.name(value)
                    raise OperandError(f"it uses {what}, which is not defined before it in an enclosing block")
                parts += id(value.type), value.known
            if len(results) != 1 or op.regions:
                self.check_op(op, depth, is_last=depth > 0 and op is block.last_op)
                continue
            result = results[0]
            key = (id(result.type), *parts, *given, *map(id, given.values())) if given else (id(result.type), *parts)
            if (found := passed.get(key)) is None:
                if self.check_op(op, depth, is_last=False):
                    passed[key] = op.attrs, result.known, self.type_symbols[id(result.type)], given
                continue
            if given:
                op.attrs = found[0].copy()
            result.known = found[1]
            if found[2]:
                self.define(results)
            values[result] = None

    def check_op(self, op: Operation, depth: int, is_last: bool) -> bool:
        """Returns whether an op with the same name, types and attributes would be right anywhere."""
        is_settled = False
        is_foreign = op.is_foreign
        if op.name in ("if", "while"):
            self.check_control_flow(op, depth)
        elif is_foreign:
            for block in op.blocks():
                self.check_block(block, depth + 1, is_foreign=True)
        elif op.regions:
            raise OperandError("it takes no regions")
        elif op.name != "yield":
            is_settled = self.check_primitive(op, depth) and op.name != "parameter"
        elif not is_last or op.results or op.attrs:
            raise OperandError("`yield` must be the last op of a region, with no results or attributes")
        self.op = op
        self.define(op.results, is_foreign)
        return is_settled

    def check_block(self, block: Block, depth: int, is_foreign: bool) -> None:
        if depth > MAX_NESTING:
            raise LimitError(f"regions nest more than {MAX_NESTING} deep")
        marks = len(self.values), len(self.symbols)
        self.define(block.args, is_foreign)
        if not is_foreign and (block.last_op is None or block.last_op.name != "yield"):
            raise OperandError("a region must end in `yield`")
        self.check_ops(block, depth)
        while len(self.values) > marks[0]:
            self.values.popitem()
        while len(self.symbols) > marks[1]:
            self.symbols.popitem()

    def check_fits(self, declared: Value, actual: Type, role: str) -> None:
        """A size that `declared` introduces fits any other: in a loop, `n` may be followed by `n+1`."""
        if declared.type is actual or declared.type == actual:
            return
        sizes = zip(shape_of(declared.type), shape_of(actual), strict=False)
        pairs = ((a, b) for a, b in sizes if all(name in self.symbols for name in dims.symbols(a)))
        if not same_kind(declared.type, actual) or any(dims.equal(a, b) is False for a, b in pairs):
            raise OperandError(f"{self.name(declared)} is declared as {declared.type}, but {role} {actual}")

    def check_primitive(self, op: Operation, depth: int) -> bool:
        """Returns whether its rule holds with no guard, and gives just the declared types."""
        definition = lookup(op.name)
        if op.attrs or definition.attributes:
            op.attrs = definition.check_attrs(op.attrs)
        rule = definition.apply_rule(op.operands, op.attrs)
        if rule.failed and depth == 0:
            raise OperandError(fill_message(rule.failed.message, rule.failed.values))
        if len(rule.types) != len(op.results):
            raise OperandError(f"it has {len(rule.types)} results, not {len(op.results)}")
        for result, inferred in zip(op.results, rule.types, strict=True):
            if not rule.failed or not same_kind(result.type, inferred):
                self.check_fits(result, inferred, "the op gives")
            is_known = rule.known is not None and is_expressible(rule.known) and within_limits(rule.known)
            result.known = rule.known if is_known else None
        if op.name == "parameter":
            array = self.program.parameters.get(op.attrs["name"])
            if array is None:
                raise OperandError(f"the program has no parameter {op.attrs['name']!r}")
            self.check_fits(op.result(), type_of(array), "the stored array is")
        return not rule.failed and not rule.guards and [result.type for result in op.results] == list(rule.types)

    def check_control_flow(self, op: Operation, depth: int) -> None:
        is_loop = op.name == "while"
        carried = len(op.results) if is_loop else 0
        counts = (
            ("regions", op.regions, 2 - is_loop),
            ("operands", op.operands, 1 + carried),
            ("attributes", op.attrs, 0),
        )
        for what, items, wanted in counts:
            if len(items) != wanted:
                raise OperandError(f"it should have {wanted} {what}, not {len(items)}")
        _check_predicate(op.operands[0])
        for block in op.blocks():
            if len(block.args) != carried:
                raise OperandError(f"its region should take {carried} arguments, not {len(block.args)}")
            self.check_block(block, depth + 1, is_foreign=False)
            self.op, yielded = op, block.yielded
            if len(yielded) != len(op.results) + is_loop:
                wanted_text = f"{'the next predicate and ' * is_loop}{len(op.results)} values"
                raise OperandError(f"its region should `yield` {wanted_text}, but yields {len(yielded)} in all")
            for result, value in zip(op.results, yielded[is_loop:], strict=True):
                self.check_fits(result, value.type, "a region yields")
            if is_loop:
                _check_predicate(yielded[0])
                for arg, result, init, value in zip(block.args, op.results, op.operands[1:], yielded[1:], strict=True):
                    self.check_fits(result, init.type, "the loop starts with")
                    self.check_fits(arg, init.type, "the loop starts with")
                    self.check_fits(arg, value.type, "the body yields")


def _check_predicate(value: Value) -> None:
    if not isinstance(value.type, TensorType) or value.type.dtype != BOOL:
        raise OperandError(f"a predicate should be a bool tensor, not {value.type}")


def _check_structure(structure: Structure) -> None:
    if structure.kind == "labels":
        if structure.children or len({key for key in structure.keys if isinstance(key, str)}) != len(structure.keys):
            raise OperandError("labels should be distinct strings, and hold no items")
        return
    is_keyed = structure.kind in ("dict", "namedtuple", "dataclass")
    if len(structure.keys) != len(structure.children) * is_keyed or len(set(structure.keys)) != len(structure.keys):
        raise OperandError(f"a {structure.kind} has {len(structure.children)} items and keys {list(structure.keys)}")
    if structure.kind in ("leaf", "constant") and structure.children:
        raise OperandError(f"a {structure.kind} cannot hold items")
    if len(structure.children) != {"rows": 1, "either": 2}.get(structure.kind, len(structure.children)):
        raise OperandError(f"a structure of kind {structure.kind!r} cannot hold {len(structure.children)} items")
    try:
        if structure.kind not in ("rows", "either"):
            structure.assemble([None] * len(structure.children))
    except PirxError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise OperandError(f"{structure.label!r} is not a valid {structure.kind}: {error}") from None
    for child in structure.children:
        _check_structure(child)


def _check_leaves(structure: Structure, types: Iterator[Type], depth: int, what: str) -> None:
    """`depth` counts the "rows" around `structure`, each of which takes a list or an axis."""
    if structure.kind in ("rows", "either") and (what == "arguments" or not structure.leaf_count):
        raise OperandError(f"a structure of kind {structure.kind!r} is for results, and holds a value")
    if structure.kind == "labels":
        type_ = next(types)
        if not isinstance(type_, OpaqueType) and (depth or not isinstance(type_, TensorType) or type_.dtype != I64):
            raise OperandError(f"{type_} cannot stand for labels in the structure of the {what}")
    if structure.kind in ("leaf", "either"):
        type_ = next(types)
        rank = type_.rank + isinstance(type_, ListType) if isinstance(type_, TensorType | ListType) else 0
        is_flag = rank == depth and getattr(type_, "dtype", None) == BOOL
        if rank < depth or (structure.kind == "either" and not is_flag):
            raise OperandError(f"{type_} does not fit its place in the structure of the {what}")
    for child in structure.children:
        _check_leaves(child, types, depth + (structure.kind == "rows"), what)


def _check_state(program: Program) -> None:
    signature, inputs = program.signature, program.inputs
    if len(set(signature.state) & set(signature.updates)) != len(signature.state):
        raise OperandError(f"the state {list(signature.state)} should be distinct inputs, each of them updated")
    read = {op.attrs["name"] for op in program.walk() if op.name == "parameter"} if signature.state else ()
    for value in (inputs[position] for position in signature.state):
        first = program.parameters.get(value.name)
        if first is None or value.name in read:
            raise OperandError(f"the state {value.name!r} needs a parameter of its name, which no op reads")
        sizes = zip(shape_of(value.type), first.shape, strict=True)
        if not same_kind(value.type, type_of(first)) or any(type(dim) is int and dim != size for dim, size in sizes):
            raise OperandError(f"the state {value.name!r} is {value.type}, but starts as {type_of(first)}")


def _check_signature(program: Program) -> None:
    signature, inputs, outputs = program.signature, program.inputs, program.outputs
    returned = len(outputs) - len(signature.updates)
    if returned < 0 or len(set(signature.updates) & set(range(len(inputs)))) != len(signature.updates):
        raise OperandError(
            f"the updated inputs {list(signature.updates)} should be distinct inputs, each with an output"
        )
    for index, value in zip(signature.updates, outputs[returned:], strict=True):
        if not same_kind(inputs[index].type, value.type):
            raise OperandError(f"input {inputs[index].name!r} is {inputs[index].type}, but is updated to {value.type}")
    _check_state(program)
    inputs = argument_inputs(program)
    if signature.output_names and len(signature.output_names) != returned:
        raise OperandError(f"there are {len(signature.output_names)} output names for {returned} outputs")
    if signature.arguments is not None and signature.arguments.kind != "dict":
        raise OperandError("the arguments should be a dict from name to structure")
    for what, structure, count in (
        ("arguments", signature.arguments, len(inputs)),
        ("result", signature.result, returned),
    ):
        if structure is not None:
            _check_structure(structure)
            if structure.leaf_count != count:
                raise OperandError(f"the structure of the {what} holds {structure.leaf_count} values, not {count}")
            _check_leaves(structure, (value.type for value in (inputs if what == "arguments" else outputs)), 0, what)
