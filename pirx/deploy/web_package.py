"""The files of a package for Node.js and browsers: WebAssembly behind one ES module."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from pirx.deploy.building import Toolchain, workshop
from pirx.deploy.description import Port, interface_of
from pirx.deploy.library import OWN_SOURCES, identifier, libraries, render
from pirx.ir import Program
from pirx.serialize.content import Content

CODE_FILE = "pirx_model.wasm"
_PREFIX = "pirx_model"  # as in module.js. Each module has an instance of its own, so names never meet


def files(program: Program, name: str, toolchain: Toolchain) -> dict[str, Content]:
    interface = interface_of(program)
    (library,), weights = libraries(program, _PREFIX, [toolchain.target])
    sources = library.sources()
    exported = ["malloc", "free", *re.findall(rf"({_PREFIX}_\w+)\(", sources[f"include/{_PREFIX}.h"])]
    with workshop(toolchain, sources) as shop:
        code = shop.link(library.units, *(f"-Wl,--export={symbol}" for symbol in exported))
    manifest = {
        "name": identifier(name).lower().strip("_") or "model",
        "version": "0.1.0",
        "type": "module",
        "main": f"./{name}.js",
        "types": f"./{name}.d.ts",
    }
    members = {role: _members(getattr(interface, role)) for role in ("inputs", "outputs", "state")}
    texts = {
        f"{name}.js": (OWN_SOURCES / "module.js").read_text(encoding="utf-8"),
        f"{name}.d.ts": render("module.d.ts", **members),
        "package.json": json.dumps(manifest, indent=2) + "\n",
        "README.md": render("README.web.md", module=quote(name), listing=interface.listing()),
    }
    return {**{path: text.encode() for path, text in texts.items()}, CODE_FILE: code, "model.bin": weights}


def _members(ports: Iterable[Port]) -> list[str]:
    return [f'{json.dumps(port.name)}: Tensor<"{port.type.dtype.name}">;' for port in ports]
