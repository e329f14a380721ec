"""`pirx quantize`: smaller weights, and what that costs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import pirx
from pirx.api.formats import load_program, write_as
from pirx.cli.inputs import InputOptions
from pirx.cli.output import emit, note
from pirx.inspector.text import printable, table
from pirx.ir import Program
from pirx.runtime import as_primitives

_SHOWN_LAYERS = 5


def _sample(program: Program, file: Path) -> Any:
    signature, leaves = program.signature, InputOptions(file, None, False, None, 0).leaves(program)
    given = tuple(leaf for position, leaf in enumerate(leaves) if position not in signature.state)
    return given if signature.arguments is None else signature.arguments.build(iter(given))


def _report(report: dict[str, Any]) -> list[str]:
    outputs = [(printable(name), f"{error:.2%}") for name, error in report["errors"].items()]
    layers = [
        (printable(layer["name"]), f"{layer['error']:.2%}", "float32" if layer["kept_in_float"] else report["dtype"])
        for place, layer in enumerate(report["layers"])
        if place < _SHOWN_LAYERS or layer["kept_in_float"]
    ]
    return [
        *table([("Output", "Error"), *outputs], ""),
        "",
        *table([("Weight", "Its error", "Stored as"), *layers], ""),
    ]


def _megabytes(program: Program) -> str:
    constants = (op.attrs["value"] for op in program.walk() if op.name == "constant")
    return f"{sum(array.nbytes for array in (*program.parameters.values(), *constants)) / 1e6:.3g} MB"


def quantize(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A pirx, Paddle or ONNX model.")],
    destination: Annotated[
        Path, typer.Argument(metavar="OUT", help="The file to write. Its extension gives the format.")
    ],
    dtype: Annotated[str, typer.Option(help="int8 or float16.")] = "int8",
    samples: Annotated[
        list[Path] | None, typer.Option(help="An .npz of inputs to calibrate on. It may repeat.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="With samples, the most relative error; 0.1 by default.")
    ] = None,
) -> None:
    """Store a model's weights as int8 or float16."""
    if tolerance is not None and not samples:
        raise pirx.errors.ArgumentError("--tolerance is for --samples")
    program = as_primitives(load_program(source))
    given = [_sample(program, file) for file in samples] if samples else None
    result = pirx.quantize(program, dtype, given, **{} if tolerance is None else {"tolerance": tolerance})  # type: ignore[arg-type]
    written = write_as(result, (), destination, None, None, None)
    emit(_report(result.metadata["quantization"]) if samples else ())
    note(f"wrote {written}: {_megabytes(result)} of weights, from {_megabytes(program)}")
