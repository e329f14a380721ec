"""`pirx convert`: between formats, with the edits that deployment needs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from pirx import interop
from pirx.api.formats import format_of, load_program, write_as
from pirx.cli.inputs import InputOptions
from pirx.cli.output import DIFFERENT, emit, note
from pirx.errors import ArgumentError
from pirx.inspector.text import printable
from pirx.interop.optional import require
from pirx.ir import Program, Signature
from pirx.ir.differences import unequal
from pirx.ir.structure import flat_tuple
from pirx.ir.types import as_pairs, type_of
from pirx.runtime import Session, as_primitives


def _pairs(option: str, items: list[str], form: str) -> dict[str, str]:
    pairs = {}
    for item in items:
        name, equals, value = item.rpartition("=")
        if not name or not equals or name in pairs:
            raise ArgumentError(f"{option} takes {form}, once for each name, not {item!r}")
        pairs[name] = value
    return pairs


def _shape(text: str) -> list[int | str]:
    sizes = [size.strip() for size in text.strip("[]() ").split(",") if size.strip()]
    if not all(size.isidentifier() or re.fullmatch("[0-9]{1,18}|-1", size) for size in sizes):
        raise ArgumentError(f"--input-shape takes sizes such as 1,3,48,width, not {text!r}")
    return [size if size.isidentifier() else int(size) for size in sizes]


def _names(items: list[str] | None) -> list[str]:
    return [name.strip().removeprefix("%") for item in items or () for name in item.split(",")]


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A pirx, Paddle or ONNX model.")],
    destination: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write.")],
    to: Annotated[
        str | None, typer.Option(help="json, onnx, paddle, lite or wheel. By default OUT's extension decides.")
    ] = None,
    opset: Annotated[int | None, typer.Option(help="The ONNX opset: 11 and up, 18 by default.")] = None,
    target: Annotated[
        str | None, typer.Option(help="For a package or a wheel: aarch64-linux, x86_64-linux or wasm32.")
    ] = None,
    input_shape: Annotated[list[str] | None, typer.Option(help="Fix an input's sizes, as in x=1,3,48,320.")] = None,
    cut_inputs: Annotated[list[str] | None, typer.Option(help="Values to make the inputs, as in a,b.")] = None,
    cut_outputs: Annotated[list[str] | None, typer.Option(help="Values to make the outputs, as in a,b.")] = None,
    rename: Annotated[list[str] | None, typer.Option(help="Rename an input or output, as in old=new.")] = None,
    lower: Annotated[bool, typer.Option("--lower", help="Write pirx's primitives, not foreign ops.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Compare the ONNX file, in ONNX Runtime, with IN.")] = False,
    inputs: Annotated[
        Path | None, typer.Option(help="An .npz of inputs for --check. By default they are random.")
    ] = None,
) -> None:
    """Convert a model between pirx JSON, Paddle and ONNX, or to a device package."""
    file_format = to.upper() if to else format_of(destination)
    if file_format is None:
        raise ArgumentError(
            f"{destination} does not end in .json, .onnx, .tar.gz or .whl, so give its format with --to"
        )
    if (check and file_format != "ONNX") or (inputs and not check):
        raise ArgumentError("--check is for ONNX output, and --inputs is for --check")
    if check:
        require("onnxruntime", "--check")
    shapes = {
        name: _shape(text) for name, text in _pairs("--input-shape", input_shape or [], "name=1,3,48,320").items()
    }
    program = load_program(source)
    if cut_inputs or cut_outputs:
        program = interop.cut(program, _names(cut_inputs), _names(cut_outputs))
    if shapes:
        program = interop.fix_input_shapes(program, shapes)
    if rename:
        program = interop.rename(program, _pairs("--rename", _names(rename), "old=new"))
    if lower:
        program = interop.lower(program)
    # The inputs are read first, so that a mistake in them costs no conversion.
    runnable = as_primitives(program) if check else None
    leaves = InputOptions(inputs, None, inputs is None, None, 0).leaves(runnable) if runnable else []
    destination = write_as(program, (), destination, file_format, target, opset)
    note(f"wrote {destination}")
    if runnable and not _agrees_in_onnx_runtime(runnable, leaves, destination):
        raise typer.Exit(DIFFERENT)


def _as_exported(item: Any) -> Any:
    """ONNX has no complex numbers, so an export takes and gives pairs."""
    return item if isinstance(item, list) or not np.iscomplexobj(item) else as_pairs(item)


def _difference(ours: Any, theirs: Any) -> tuple[str, bool]:
    """How two outputs differ, and whether that is within rounding."""
    if isinstance(ours, list):
        parts = [_difference(*pair) for pair in zip(ours, theirs, strict=False)]
        lengths = f"{len(ours)} items in pirx and {len(theirs)} in ONNX Runtime", len(ours) == len(theirs)
        return next((part for part in parts if not part[1]), lengths)
    ours = np.asarray(_as_exported(ours))
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{type_of(ours)} in pirx, but {type_of(theirs)} in ONNX Runtime", False
    differs = unequal(ours, theirs)
    largest = np.abs(ours[differs].astype(float) - theirs[differs]).max(initial=0)
    rtol, atol = (1e-2, 1e-3) if ours.itemsize == 2 else (1e-3, 1e-4)
    is_close = np.allclose(ours, theirs, rtol, atol, equal_nan=True) if ours.dtype.kind == "f" else not differs.any()
    return f"{type_of(ours)}, largest error {largest:.3g}", bool(is_close)


def _agrees_in_onnx_runtime(program: Program, leaves: list[Any], path: Path) -> bool:
    runtime = require("onnxruntime", "--check")
    flat = program.clone()
    flat.signature = Signature(result=flat_tuple(len(flat.outputs)))
    wanted = Session(flat).run(*leaves)
    feed = {value.name: _as_exported(leaf) for value, leaf in zip(program.inputs, leaves, strict=True)}
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(str(path), options)
        got = session.run(None, feed)
    except Exception as error:  # its errors share no narrower base
        note(f"ONNX Runtime failed: {error}")
        return False
    names, results = [printable(output.name) for output in session.get_outputs()], list(map(_difference, wanted, got))
    emit(f"{name}: {text}{'' if ok else '  DIFFERENT'}" for name, (text, ok) in zip(names, results, strict=True))
    return all(ok for _, ok in results)
