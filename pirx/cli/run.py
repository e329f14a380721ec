"""`pirx run`"""

from __future__ import annotations

import dataclasses
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import pirx
from pirx.cli import options
from pirx.cli.array_files import write_arrays
from pirx.cli.inputs import InputOptions
from pirx.cli.output import emit, emit_json, note
from pirx.errors import ArgumentError
from pirx.inspector.text import printable
from pirx.inspector.values import stats_of, to_json
from pirx.ir import Signature
from pirx.ir.naming import output_names
from pirx.ir.structure import flat_tuple
from pirx.runtime import Session, as_primitives


class Backend(StrEnum):
    AUTO = "auto"
    NATIVE = "native"
    NUMPY = "numpy"


def run(
    file: options.File,
    inputs: options.Inputs = None,
    one_input: options.Input = None,
    random_inputs: options.RandomInputs = False,
    input_shape: options.InputShape = None,
    seed: options.Seed = 0,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT.npz", help="Save the outputs.")] = None,
    backend: Annotated[Backend, Option(help="auto is native if a C compiler works.")] = Backend.AUTO,
    threads: Annotated[int | None, Option(min=1, help="The most threads that native code uses.")] = None,
    profile: Annotated[bool, Option("--profile", help="Give the native time of each source line.")] = False,
    source: options.Source = None,
    as_json: options.Json = False,
) -> None:
    """Run a model and print a summary of each output."""
    if profile and backend is Backend.NUMPY:
        raise ArgumentError("--profile times native code, so it cannot go with --backend numpy")
    program = as_primitives(pirx.load_program(file))
    leaves = InputOptions(inputs, one_input, random_inputs, input_shape, seed).leaves(program)
    names = output_names(program)
    program.signature = Signature(result=flat_tuple(len(names)))  # flat, with updated inputs last
    session = Session(program, "native" if profile else backend.value, threads)
    outputs = dict(zip(names, session.run(*leaves), strict=True))
    if output:
        write_arrays(output, outputs)
        note(f"wrote {output}")
    report: dict[str, Any] = {"backend": session.backend}
    lines = [f"{printable(name)} = {stats_of(content).text}" for name, content in outputs.items()]
    if profile:
        from pirx.inspector import compiler

        sources = options.sources_for(program, file, source)
        for objection in sources.objections():
            note(objection)
        times = compiler.profile(program, leaves, threads, sources)
        report["profile"] = to_json(times)
        lines += ["", *compiler.profile_lines(times)]
    if as_json:
        emit_json(report | {"outputs": {name: _described(content, not output) for name, content in outputs.items()}})
    else:
        emit(lines)


def _described(content: Any, with_data: bool) -> Any:
    described = dataclasses.asdict(stats_of(content))
    if not isinstance(content, list):
        described["dtype"] = content.dtype.name
    return to_json(described | ({"data": content} if with_data else {}))
