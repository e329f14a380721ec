"""Writes a program of Paddle's ops back as the files that Paddle loads."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pirx.errors import ArgumentError, ExistingFileError, UnsupportedError
from pirx.interop.paddle import encoding, pair, weights
from pirx.interop.paddle.reader import PARAMETER_FLAGS, usual_marks
from pirx.ir import ABSENT, Block, Operation, Program, Value
from pirx.serialize.drafts import write_files


def write_paddle(program: Program, path: Path) -> None:
    """Write the program to `path`, and its weights, if it has any, to the `.pdiparams` beside it."""
    if path.suffix != ".json":  # or `model.v1` and `model.v2` would share their weights
        stem = path.name.removesuffix(pair.SUFFIX).removesuffix(".pdmodel")
        raise ArgumentError(f"Paddle opens no model named {path.name}; export it as {stem}.json")
    others = sorted({op.name for op in program.walk() if encoding.encode_name(op.name) is None})
    if others or "paddle" not in program.metadata:
        holds = f"it holds {', '.join(others[:8])}{', ...' * (len(others) > 8)}" if others else "this one did not"
        raise UnsupportedError(
            f"only a program from Paddle 3, with only its ops, can be written as PADDLE: {holds}. "
            'Export it with file_format="ONNX" instead'
        )
    program.verify()
    fetched = [op.result() for op in program.global_block().ops if op.name == "pd_op.fetch"]
    if set(fetched) != set(program.outputs):
        raise UnsupportedError("the outputs of a program that is written as PADDLE must be its `pd_op.fetch` ops")
    document = {
        "base_code": {"magic": "pir", "trainable": program.trainable, "version": program.metadata["paddle"]["version"]},
        "program": {"regions": [_Writer(program).region(program.global_block())]},
    }
    try:
        text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        raise UnsupportedError(f"an attribute or a type cannot be written as Paddle's JSON: {error}") from None
    types, home = weights.stored_types(program), pair.home_of(path)
    if any(name in program.parameters for name in types):
        if (older := path.with_suffix(".pdmodel")).exists() and home.exists() and not path.exists():
            raise ExistingFileError(f"{home} holds the weights of {older.name}; export under another name")
        pair.commit(path, text, weights.encode_weights(program.parameters, types))
    elif types and home.exists():
        raise ExistingFileError(f"the program has no weights, and {home} would be taken for them; move it away")
    else:
        write_files({path: text})


class _Writer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.tags = program.metadata["paddle"]["tags"]
        self.numbers: dict[Value, int] = {ABSENT: 0}
        self.results, self.args, self.regions = itertools.count(1), itertools.count(-1, -1), itertools.count()

    def define(self, value: Value, key: str) -> Any:
        type_ = encoding.encode_type(value.type)
        is_absent = type_["#"] == "NULL" and not value.name
        self.numbers[value] = 0 if is_absent else next(self.args if key == "#" else self.results)
        return {key: self.numbers[value], "TT": type_}

    def region(self, block: Block) -> Any:
        number = next(self.regions)
        args = [self.define(arg, "#") for arg in block.args] if block.parent else []
        ops = [self.parameter(op) if op.name == "builtin.parameter" else self.operation(op) for op in block.ops]
        return {"#": f"region_{number}", "blocks": [{"#": f"block_{number}", "args": args, "ops": ops}]}

    def parameter(self, op: Operation) -> Any:
        attrs = op.attrs
        node = {"#": "p", "A": [*(int(attrs[key]) for key in PARAMETER_FLAGS), attrs["name"]], "DA": [], "QA": []}
        if "persistable" in attrs:
            node["OA"] = [int(attrs["persistable"]), int(op.result().stop_gradient), int(attrs["trainable"])]
        return node | {"O": self.define(op.result(), "%")}

    def attributes(self, op: Operation, owner: str, attrs: Mapping[str, Any]) -> Any:
        tags = _COMMON_TAGS | self.tags.get(owner, {}) | op.attrs.get(encoding.OVERRIDES, {})
        nodes = []
        for name, value in attrs.items():
            try:
                nodes.append({"N": name, "AT": encoding.encode_attribute(tags[name], value)})
            except (KeyError, TypeError, ValueError):
                raise ArgumentError(f"Paddle's type for attribute `{name}` of {op!r} is not known") from None
        return nodes

    def operation(self, op: Operation) -> Any:
        attrs = {key: value for key, value in op.attrs.items() if key[:1] != "@"}
        if op.location:
            attrs["struct_name"] = str(op.location)
        node = {
            "#": encoding.encode_name(op.name),
            "A": self.attributes(op, op.name, attrs),
            "I": [] if op.name == "pd_op.data" else [{"%": self.numbers[value]} for value in op.operands],
            "O": [self.define(value, "%") for value in op.results],
        }
        marks = op.attrs.get(encoding.RESULT_MARKS, usual_marks(op, self.program.trainable))
        if marks is not None:
            node["OA"] = self.attributes(op, encoding.RESULT_MARKS, marks)
        if op.regions:
            node["regions"] = [self.region(block) for block in op.blocks()]
        return node


_COMMON_TAGS = {"struct_name": "0.a_str", "stop_gradient": "0.a_array 0.a_bool"}
