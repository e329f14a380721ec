"""Reads the text form that `pirx.ir.printer` writes."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.errors import LimitError, ParseError
from pirx.ir import structure
from pirx.ir.attributes import frozen
from pirx.ir.core import ABSENT, Block, Operation, Region, Value
from pirx.ir.limits import MAX_NESTING
from pirx.ir.location import UNKNOWN, parse_location
from pirx.ir.program import Program, Signature
from pirx.ir.scanner import DOTTED, IDENTIFIER, Scanner
from pirx.ir.types import Array, TensorType, Type, part_dtype, scan_type
from pirx.process_wide import gc_paused

_SCALAR = re.compile(r"(?:null|true|false|nan|-?inf|-?[0-9]{1,400}(?:\.[0-9]*)?(?:e[+-]?[0-9]+)?)(?!\w)")
_WORDS = {"null": None, "true": True, "false": False}
_ABSENT = re.compile(r"_(?=\s*[,)])")
_KEYWORD = {word: re.compile(rf"{word}(?![\w.(])") for word in ("at", "grad", "return")}


def parse_program(text: str, verify: bool = True) -> Program:
    """The program that `text` spells. Weights are there only if it was printed `in_full`."""
    with gc_paused():
        program = _Parser(text).program()
    if verify:
        program.verify()
    return program


class _Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.values: dict[str, Value] = {}

    def program(self) -> Program:
        program = Program()
        self.expect("program")
        self.arguments(program.global_block())
        self.expect("{")
        declared = {}
        while self.accept("."):
            key = self.name(IDENTIFIER, "a declaration")
            declared[key] = self.attribute()
        _declare(program, declared)
        while not self.match(_KEYWORD["return"]):
            program.global_block().insert(self.op(0))
        program.outputs = self.separated(self.use, "}")
        self.expect_end()
        return program

    def value_name(self) -> str:
        self.expect("%")
        return self.name(DOTTED, "a value's name")

    def use(self) -> Value:
        start, name = self.position, self.value_name()
        if name not in self.values:
            self.position = start
            self.fail("a value that is already defined")
        return self.values[name]

    def define(self, value: Value, name: str, needs_gradient: bool) -> None:
        if name in self.values:
            raise ParseError(f"%{name} is defined twice")
        value.name, value.needs_gradient = name, needs_gradient
        self.values[name] = value

    def marked_type(self) -> tuple[Type, bool]:
        return scan_type(self), bool(self.match(_KEYWORD["grad"]))

    def arguments(self, block: Block) -> None:
        def argument() -> None:
            name = self.value_name()
            self.expect(":")
            type_, needs_gradient = self.marked_type()
            self.define(block.add_arg(type_), name, needs_gradient)

        self.expect("(")
        self.separated(argument, ")")

    def op(self, depth: int) -> Operation:
        names = self.separated(self.value_name, "=") if self.peek("%") else []
        op_name = self.name(DOTTED, "an op")
        operands: list[Value] = []
        attrs: dict[str, Any] = {}

        def argument() -> None:
            if self.match(_ABSENT):
                operands.append(ABSENT)
            elif self.peek("%"):
                operands.append(self.use())
            else:
                key = self.name(IDENTIFIER, "an operand or an attribute")
                self.expect("=")
                attrs[key] = self.attribute()

        self.expect("(")
        self.separated(argument, ")")
        types = []
        for index in range(len(names)):
            self.expect("," if index else ":")
            types.append(self.marked_type())
        location = parse_location(self.string()) if self.match(_KEYWORD["at"]) else UNKNOWN
        regions = []
        while self.accept("{"):
            regions.append(Region(self.block(depth + 1)))
        op = Operation(op_name, operands, (type_ for type_, _ in types), attrs, regions, location)
        for result, name, (_, needs_gradient) in zip(op.results, names, types, strict=True):
            self.define(result, name, needs_gradient)
        return op

    def block(self, depth: int) -> Block:
        if depth > MAX_NESTING:
            raise LimitError(f"regions nest more than {MAX_NESTING} deep")
        block = Block()
        if self.peek("("):
            self.arguments(block)
        while not self.accept("}"):
            block.insert(self.op(depth))
        return block

    def scalar(self) -> Any:
        word = self.match(_SCALAR) or self.fail("a number")
        return _WORDS[word] if word in _WORDS else int(word) if word.lstrip("-").isdigit() else float(word)

    def attribute(self) -> Any:
        def entry() -> tuple[str, Any]:
            key = self.string()
            self.expect(":")
            return key, self.attribute()

        with self.nested():
            if self.peek('"'):
                result: Any = self.string()
            elif self.accept("["):
                result = tuple(self.separated(self.attribute, "]"))
            elif self.accept("{"):
                result = dict(self.separated(entry, "}"))
            else:
                result = self.scalar() if _SCALAR.match(self.text, self.position) else self.tensor()
        return result

    def tensor(self) -> Array:
        type_ = scan_type(self)
        self.expect("{")
        if self.peek("digest"):
            self.fail("a tensor's elements (print the program with `in_full=True`)")
        content: bytes | Sequence[Any]
        try:
            if self.accept("base64"):
                content = base64.b64decode(self.string())
                self.expect("}")
            else:
                content = self.separated(self.scalar, "}")
            if not isinstance(type_, TensorType):
                raise TypeError("it is not a tensor type")
            if type_.dtype.kind == "c" and not isinstance(content, bytes):
                content = np.array(content, part_dtype(type_.dtype)).tobytes()
            flat = np.frombuffer(content, type_.dtype) if isinstance(content, bytes) else np.array(content, type_.dtype)
            return frozen(flat.reshape(type_.shape))  # a symbolic size is a TypeError
        except (ValueError, TypeError, OverflowError) as error:
            raise ParseError(f"bad elements for {type_}: {error}") from None


def _declare(program: Program, declared: dict[str, Any]) -> None:
    try:
        arguments, result = (
            structure.from_data(declared.pop(key)) if key in declared else None for key in ("arguments", "result")
        )
        program.signature = Signature(
            arguments, result, *(declared.pop(key, ()) for key in ("output_names", "updates", "state"))
        )
        program.parameters = {name: array.copy() for name, array in declared.pop("parameters", {}).items()}
    except (KeyError, AttributeError, TypeError) as error:
        raise ParseError(f"a declaration is malformed: {error!r}") from None
    program.metadata = declared.pop("metadata", {})
    program.trainable = not declared.pop("untrainable", False)
    if declared:
        raise ParseError(f"unknown declaration .{next(iter(declared))}")
