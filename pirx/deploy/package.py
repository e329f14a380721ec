"""Gathers a package's files, and writes them as an archive or a folder."""

from __future__ import annotations

import gzip
import io
import math
import shlex
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pirx.deploy import description
from pirx.deploy.building import Toolchain, build, find_toolchain
from pirx.deploy.folders import write_folder
from pirx.deploy.library import identifier, libraries, render
from pirx.errors import ExistingFileError
from pirx.ir import Program, dims
from pirx.ir.scanner import printable
from pirx.passes.rebuild import rebuild
from pirx.serialize.drafts import replacing
from pirx.serialize.files import reporting

ARCHIVE_SUFFIX = ".tar.gz"
_MARK = Path("include", "pirx.h")
_RUNNER = ("runner.c", "npy.c")
_FIXED_TIME = 1_700_000_000  # the same program gives the same archive


def write_package(program: Program, path: Path, system: str | None) -> None:
    """`program` holds only primitives. A `path` that does not end in .tar.gz is a folder."""
    name = path.name.removesuffix(ARCHIVE_SUFFIX) or "model"
    is_archive = path.name.endswith(ARCHIVE_SUFFIX)
    if not is_archive:
        _refuse_other_content(path)
    files = _package_files(rebuild(program), name, find_toolchain(system))
    if is_archive:
        _write_archive(files, name, path)
    else:
        write_folder(path, files, [f"bin/{name}"])


def _refuse_other_content(folder: Path) -> None:
    with reporting("write", folder):
        if folder.exists() and not (folder / _MARK).exists() and (folder.is_file() or any(folder.iterdir())):
            raise ExistingFileError(f"{folder} exists and is not a pirx package; give another name")


def _package_files(program: Program, name: str, toolchain: Toolchain) -> dict[str, bytes]:
    prefix = f"pirx_{identifier(name)}"
    (library,), weights = libraries(program, prefix, [toolchain.target])
    texts = library.sources(*_RUNNER, "pirx_MODEL.hpp")
    shared, static, runner = build(toolchain, texts, library.units, _RUNNER, f"lib{prefix}.so")
    common = {"prefix": prefix, "target": toolchain.target}
    texts["src/CMakeLists.txt"] = render(
        "CMakeLists.txt", **common, library=library.units, runner=_RUNNER, flags=toolchain.flags
    )
    texts["README.md"] = _readme(program, system=toolchain.system, runner=shlex.quote(printable(name)), **common)
    built = {f"lib/lib{prefix}.so": shared, f"lib/lib{prefix}.a": static, f"bin/{name}": runner}
    return {path: text.encode() for path, text in texts.items()} | built | {"model.bin": weights}


def _readme(program: Program, **values: object) -> str:
    inputs = description.inputs_of(program)
    listing = [
        *(f"input   {port}" for port in inputs),
        *(f"output  {port}" for port in description.outputs_of(program)),
    ]
    examples = []
    for port in inputs:
        shape: list[Any] = [dims.substitute(dim, dict.fromkeys(dims.symbols(dim), 1)) for dim in port.type.shape]
        size = math.prod(shape) * port.type.dtype.itemsize
        examples.append({"name": description.c_string(port.name), "dtype": port.dtype, "shape": shape, "bytes": size})
    return render("README.md", listing=listing, inputs=examples, **values)


def _write_archive(files: Mapping[str, bytes], name: str, path: Path) -> None:
    with (
        replacing(path) as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) as packed,  # weights hardly compress
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        for inner, content in files.items():
            member = tarfile.TarInfo(f"{name.lstrip('.') or 'model'}/{inner}")
            member.size, member.mtime, member.mode = (
                len(content),
                _FIXED_TIME,
                0o755 if inner.startswith("bin/") else 0o644,
            )
            archive.addfile(member, io.BytesIO(content))
