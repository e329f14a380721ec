"""A program as a wheel that needs only NumPy."""

from __future__ import annotations

import base64
import hashlib
import inspect
import json
import keyword
import re
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from pirx import errors
from pirx.deploy.building import find_toolchain, workshop, zig_toolchain
from pirx.deploy.description import interface_of
from pirx.deploy.hints import parameters_of, result_hint
from pirx.deploy.library import OWN_SOURCES, identifier, libraries, render
from pirx.deploy.platforms import PLATFORMS, Platform, platform_named
from pirx.errors import ArgumentError
from pirx.ir import ListType, Program, Value, structure
from pirx.ir.program import argument_inputs, result_structure
from pirx.passes.calls import without_python
from pirx.passes.rebuild import rebuild
from pirx.serialize.content import Content, reader_of
from pirx.serialize.drafts import replacing

_NAME_AND_VERSION = re.compile(r"(.*?)(?:-((?:0|[1-9][0-9]*)(?:\.(?:0|[1-9][0-9]*))+))?(?:\.whl)?", re.DOTALL)
_TAKEN_NAMES = {*sys.stdlib_module_names, "numpy", "pirx", "pip"}
_OLDEST_GLIBC = 17
_COPIED_BYTES = 1 << 20


def write_wheel(program: Program, path: Path, system: str | None) -> Path:
    """`program` holds only primitives. `path` is a folder, then `NAME` or `NAME-VERSION`. Gives the wheel's path."""
    platform = platform_named(system)
    if not platform.targets:
        suited = " or ".join(name for name, each in PLATFORMS.items() if each.targets)
        raise ArgumentError(f"a wheel is for {suited}, not for {platform.name}")
    found = _NAME_AND_VERSION.fullmatch(path.name)
    assert found is not None
    name, version = _module_name(found[1]), found[2] or "0.1.0"
    files = _module_files(rebuild(without_python(program, "a package")), platform)
    built = [reader_of(content).read() for file, content in files.items() if file.endswith(".so")]
    tag = f"py3-none-{_platform_tag(platform, built)}"
    project = f"{re.sub('_+', '_', name.lower()).rstrip('_')}-{version}"
    info = f"{project}.dist-info"
    files = {f"{name}/{file}": content for file, content in files.items()} | {
        f"{info}/METADATA": render("METADATA", name=project.partition("-")[0], version=version).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: pirx\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
    }
    wheel = path.with_name(f"{project}-{tag}.whl")
    with replacing(wheel) as file, zipfile.ZipFile(file, "w") as archive:
        records = [_add_member(archive, inner, content) for inner, content in files.items()]
        _add_member(archive, f"{info}/RECORD", "".join([*records, f"{info}/RECORD,,\n"]).encode())
    return wheel


def _add_member(archive: zipfile.ZipFile, name: str, content: Content) -> str:
    """Gives the member's line of RECORD."""
    member = zipfile.ZipInfo(name)  # with a fixed date, so the same program gives the same wheel
    member.external_attr, member.file_size, member.compress_type = 0o100644 << 16, len(content), zipfile.ZIP_DEFLATED
    member._compresslevel = 1  # type: ignore[attr-defined]  # `open` takes no level, and weights hardly compress
    digest, source = hashlib.sha256(), reader_of(content)
    with archive.open(member, "w") as file:
        while data := source.read(_COPIED_BYTES):
            digest.update(data)
            file.write(data)
    return f"{name},sha256={base64.urlsafe_b64encode(digest.digest()).rstrip(b'=').decode()},{len(content)}\n"


def _module_name(given: str) -> str:
    name = identifier(given).strip("_") or "model"
    return f"model_{name}" if name[0].isdigit() or keyword.iskeyword(name) or name.lower() in _TAKEN_NAMES else name


def _module_files(program: Program, platform: Platform) -> dict[str, Content]:
    found, weights = libraries(program, "pirx_model", platform.targets)
    files: dict[str, Content] = {"model.bin": weights}
    for library in found:  # zig links to an old glibc, so its wheel installs in more places
        toolchain = zig_toolchain(platform, library.target) or find_toolchain(platform.name, library.target)
        with workshop(toolchain, library.sources()) as shop:
            files[f"lib{library.target.name}.so"] = shop.link(library.units, "-shared", platform.page_flag)
    texts = {
        "__init__.py": render(
            "wheel_init.py",
            parameters=parameters_of(program),
            result=result_hint(program),
            listing=[ascii(line)[1:-1].replace('"', '\\"') for line in interface_of(program).listing()],
        ),
        "_session.py": (OWN_SOURCES / "wheel_session.py.in").read_text(encoding="utf-8"),
        "_structure.py": inspect.getsource(structure).replace("from pirx.errors ", "from .errors "),
        "errors.py": inspect.getsource(errors),
        "interface.json": json.dumps(_interface(program, platform)),
        "py.typed": "",
    }
    return files | {file: text.encode() for file, text in texts.items()}


def _interface(program: Program, platform: Platform) -> dict[str, object]:
    """What `_session.py` needs besides the library's own descriptions."""
    signature, inputs = program.signature, argument_inputs(program)
    returned = len(program.outputs) - len(signature.updates)
    updated = [program.inputs[position] for position in signature.updates if position not in signature.state]

    def ranks(values: Sequence[Value]) -> list[int | None]:
        return [value.type.rank if isinstance(value.type, ListType) else None for value in values]

    return {
        "targets": [(target.name, target.needs) for target in platform.targets],
        "arguments": [(each.key, structure.to_data(each.structure)) for each in parameters_of(program)],
        "result": structure.to_data(result_structure(program)),
        "input_lists": ranks(inputs),
        "output_lists": ranks([*program.outputs[:returned], *updated]),
        "updates": list(map(inputs.index, updated)),
    }


def _platform_tag(platform: Platform, built: Sequence[bytes]) -> str:
    """The oldest glibc that has every symbol which the libraries ask for."""
    machine = platform.name.partition("-")[0]
    minors = [int(minor) for content in built for minor in re.findall(rb"\0GLIBC_2\.([0-9]+)(?=[.\0])", content)]
    return f"manylinux_2_{max(_OLDEST_GLIBC, *minors)}_{machine}" if minors else f"linux_{machine}"
