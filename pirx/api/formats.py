"""Opening and writing programs in every format that pirx knows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pirx.errors import ArgumentError, ArgumentTypeError, MissingFileError
from pirx.interop.optional import require
from pirx.interop.paddle.reader import read_paddle
from pirx.interop.paddle.writer import write_paddle
from pirx.ir import Program
from pirx.ir.source_digests import record_sources
from pirx.serialize import write_program
from pirx.serialize.files import ONNX_START, PathLike, as_path, read_settled, reporting
from pirx.serialize.reader import program_in

FORMATS = ("JSON", "ONNX", "PADDLE", "LITE", "WHEEL")
_FORMAT_OF_ENDING = {".json": "JSON", ".onnx": "ONNX", ".tar.gz": "LITE", ".whl": "WHEEL"}
_SUFFIXES = {"JSON": ".json", "ONNX": ".onnx", "PADDLE": ".json"}


def _model_in(folder: Path) -> Path:
    """The one model in a folder, which may hold other JSON files too."""
    named = [folder / name for name in ("inference.json", "model.json") if (folder / name).is_file()]
    paired = [path.with_suffix(".json") for path in folder.glob("*.pdiparams") if path.with_suffix(".json").is_file()]
    for candidates in ({*named, *paired}, *(set(folder.glob(f"*{end}")) for end in (".onnx", ".pdmodel", ".json"))):
        if len(candidates) > 1:
            names = ", ".join(sorted(path.name for path in candidates))
            raise ArgumentError(f"{folder} holds several models ({names}); give the path of one")
        if candidates:
            return candidates.pop()
    raise MissingFileError(f"the folder {folder} holds no model: no .json, .pdmodel or .onnx file")


def _locate(given: PathLike) -> Path:
    if isinstance(given, str | Path) and Path(given).is_dir():
        return _model_in(Path(given))
    path = as_path(given)
    if path.suffix == ".pdiparams":
        path = path.with_suffix("")
    elif path.exists():
        return path
    suffixed = (path.with_name(path.name + suffix) for suffix in (".json", ".pdmodel"))
    return next((candidate for candidate in suffixed if candidate.is_file()), path)


def load_program(path: PathLike) -> Program:
    """Open a pirx JSON file, an ONNX model, or a Paddle model by its JSON or .pdmodel file, its prefix or its folder.

    Paddle's and ONNX's ops stay foreign ops, so a model opens even if pirx cannot run it.
    """
    path = _locate(path)
    if path.suffix == ".pdmodel":
        require("google.protobuf", f"opening {path}")
        from pirx.interop.pdmodel.reader import read_pdmodel

        return read_pdmodel(path)
    with reporting("read", path), path.open("rb") as file:
        is_onnx = file.read(1) == ONNX_START
    if is_onnx or path.suffix.lower() == ".onnx":
        require("onnx", f"opening {path}")
        from pirx.interop.onnx.reader import read_onnx

        return read_onnx(path)
    return read_settled(path, lambda data: read_paddle(data, path) or program_in(data, path))


def format_of(path: Path) -> str | None:
    """The format that a file's extension stands for, if any."""
    return next((name for end, name in _FORMAT_OF_ENDING.items() if path.name.lower().endswith(end)), None)


def _completed(given: PathLike, file_format: str) -> Path:
    """The file that `export` writes: a name with no extension gets the format's."""
    path = as_path(given)
    return path if path.suffix else path.with_suffix(_SUFFIXES.get(file_format, ""))


def export(
    program_or_fn: Program | Callable[..., Any],
    *specs: Any,
    file_name: PathLike,
    file_format: str | None = None,
    target: str | None = None,
    opset: int | None = None,
) -> None:
    """Write a program, or a function or layer traced with `specs`, as "JSON", "ONNX", "PADDLE", "LITE" or "WHEEL".

    The default is ONNX for a `.onnx` name, LITE for a `.tar.gz`, WHEEL for a `.whl`, and otherwise JSON. A file's name
    with no extension gets the format's. `opset` is for ONNX (11 and up; 18 by default), `target` for LITE and WHEEL.
    """
    write_as(program_or_fn, specs, file_name, file_format, target, opset)


def write_as(
    program_or_fn: object,
    specs: tuple[Any, ...],
    file_name: PathLike,
    file_format: str | None,
    target: str | None,
    opset: int | None,
) -> Path:
    """`export`, which gives the path that it wrote."""
    path = as_path(file_name)
    chosen = (format_of(path) or "JSON") if file_format is None else str(file_format).upper()
    if chosen not in FORMATS:
        raise ArgumentError(f"`file_format` should be one of {', '.join(FORMATS)}, not {file_format!r}")
    for option, given, owners in (("opset", opset, ["ONNX"]), ("target", target, ["LITE", "WHEEL"])):
        if given is not None and chosen not in owners:
            raise ArgumentError(f"`{option}` is for the {' or '.join(owners)} format, not for {chosen}")
    program = _as_program(program_or_fn, specs)
    try:
        return _write(program, _completed(path, chosen), chosen, target, opset)
    except UnicodeEncodeError as error:
        name = error.object[max(error.start - 20, 0) : error.end + 20]
        raise ArgumentError(f"a name cannot be written as {chosen}, since it is not valid Unicode: {name!r}") from None


def _write(program: Program, path: Path, chosen: str, target: str | None, opset: int | None) -> Path:
    if chosen == "JSON":
        write_program(program, path)
    elif chosen == "PADDLE":
        write_paddle(program, path)
    elif chosen == "ONNX":
        require("onnx", "writing ONNX")
        from pirx.interop.onnx.writer import write_onnx

        write_onnx(program, path, opset)
    else:
        from pirx.deploy import write_package, write_wheel
        from pirx.runtime import as_primitives

        if chosen == "WHEEL":
            return write_wheel(as_primitives(program), path, target)
        write_package(as_primitives(program), path, target)
    return path


def _as_program(program_or_fn: object, specs: tuple[Any, ...]) -> Program:
    if isinstance(program_or_fn, Program):
        if specs:
            raise ArgumentTypeError("a Program has its input types already, so `export` takes no specs with it")
        return program_or_fn
    from pirx.legacy import LegacyProgram, to_pir

    if isinstance(program_or_fn, LegacyProgram):
        return _as_program(to_pir(program_or_fn), specs)
    if not callable(program_or_fn):
        raise ArgumentTypeError(f"`export` takes a Program, a function or a layer, not {type(program_or_fn).__name__}")
    from pirx.api.tracing import plain_form
    from pirx.nn import Layer
    from pirx.tracing import capture

    owner = getattr(program_or_fn, "__self__", program_or_fn)
    with owner.inference() if isinstance(owner, Layer) else nullcontext():
        return record_sources(capture(plain_form(program_or_fn), specs, {}))
