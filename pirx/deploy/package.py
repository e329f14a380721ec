"""Gathers a package's files, and writes them as an archive or a folder."""

from __future__ import annotations

import gzip
import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from pirx.deploy import c_package, web_package
from pirx.deploy.building import Toolchain, find_toolchain
from pirx.deploy.folders import write_folder
from pirx.deploy.library import LOADER_FILE
from pirx.deploy.platforms import platform_named
from pirx.errors import ExistingFileError
from pirx.ir import Program
from pirx.native.build.sources import source_files
from pirx.passes.calls import without_python
from pirx.passes.rebuild import rebuild
from pirx.serialize.content import Content, reader_of
from pirx.serialize.drafts import replacing
from pirx.serialize.files import reporting

ARCHIVE_SUFFIX = ".tar.gz"
_FIXED_TIME = 1_700_000_000  # the same program gives the same archive


class _Kind(NamedTuple):
    files: Callable[[Program, str, Toolchain], dict[str, Content]]
    mark: str
    """A file that tells a folder of this kind from any other."""


_KINDS = {"c": _Kind(c_package.files, "include/pirx.h"), "javascript": _Kind(web_package.files, web_package.CODE_FILE)}


def write_package(program: Program, path: Path, system: str | None) -> None:
    """`program` holds only primitives. A `path` that does not end in .tar.gz is a folder."""
    name, binding = path.name.removesuffix(ARCHIVE_SUFFIX) or "model", platform_named(system).binding
    is_archive = path.name.endswith(ARCHIVE_SUFFIX)
    if not is_archive:
        _refuse_other_content(path, _KINDS[binding].mark)
    files = _package_files(rebuild(without_python(program, "a package")), name, find_toolchain(system))
    if is_archive:
        _write_archive(files, name, path)
    else:
        optional = {f"src/{file}" for file in (*source_files(), LOADER_FILE)} if binding == "c" else set()
        write_folder(path, files, [f"bin/{name}"], obsolete=sorted(optional - files.keys()))


def _refuse_other_content(folder: Path, mark: str) -> None:
    with reporting("write", folder):
        if folder.exists() and not (folder / mark).exists() and (folder.is_file() or any(folder.iterdir())):
            raise ExistingFileError(f"{folder} exists and is not a pirx package of this kind; give another name")


def _package_files(program: Program, name: str, toolchain: Toolchain) -> dict[str, Content]:
    return _KINDS[toolchain.platform.binding].files(program, name, toolchain)


def _write_archive(files: Mapping[str, Content], name: str, path: Path) -> None:
    with (
        replacing(path) as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) as packed,  # weights hardly compress
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        for inner, content in files.items():
            member = tarfile.TarInfo(f"{name.lstrip('.') or 'model'}/{inner}")
            member.size, member.mtime = len(content), _FIXED_TIME
            member.mode = 0o755 if inner.startswith("bin/") else 0o644
            archive.addfile(member, reader_of(content))
