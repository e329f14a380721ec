"""The files of a package for C, C++ and Java."""

from __future__ import annotations

import math
import shlex
from typing import Any

from pirx.deploy.building import Toolchain, workshop
from pirx.deploy.description import Port, c_string, interface_of
from pirx.deploy.library import identifier, libraries, render
from pirx.ir import Program, dims
from pirx.ir.scanner import printable
from pirx.serialize.content import Content

_RUNNER = ("runner.c", "npy.c")


def files(program: Program, name: str, toolchain: Toolchain) -> dict[str, Content]:
    prefix, interface = f"pirx_{identifier(name)}", interface_of(program)
    (library,), weights = libraries(program, prefix, [toolchain.target])
    texts = library.sources(*_RUNNER, "java.c", "pirx_MODEL.hpp")
    with workshop(toolchain, texts) as shop:
        shared = "-shared", f"-Wl,-soname,lib{prefix}.so", toolchain.platform.page_flag
        built = {
            f"lib/lib{prefix}.so": shop.link([*library.units, "java.c"], *shared),
            f"lib/lib{prefix}.a": shop.archive(library.units),
            f"bin/{name}": shop.link([*library.units, *_RUNNER], "-static"),
        }
    common = {"prefix": prefix, "target": toolchain.target}
    texts[f"java/{prefix}/Model.java"] = render("Model.java", **common)
    texts["src/CMakeLists.txt"] = render(
        "CMakeLists.txt",
        **common,
        library=library.units,
        runner=_RUNNER,
        flags=toolchain.flags,
        page_size=toolchain.platform.page_flag,
    )
    texts["README.md"] = render(
        "README.md",
        **common,
        system=toolchain.platform.name,
        runner=shlex.quote(printable(name)),
        listing=interface.listing(),
        inputs=map(_example, interface.inputs),
    )
    return {**{path: text.encode() for path, text in texts.items()}, **built, "model.bin": weights}


def _example(port: Port) -> dict[str, Any]:
    shape: list[Any] = [dims.substitute(dim, dict.fromkeys(dims.symbols(dim), 1)) for dim in port.type.shape]
    size = math.prod(shape) * port.type.dtype.itemsize
    return {"name": c_string(port.name), "dtype": port.dtype, "shape": shape, "bytes": size}
