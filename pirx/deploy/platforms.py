"""The systems that a package can be built for."""

from __future__ import annotations

import platform
import sys
from dataclasses import dataclass
from typing import Literal

from pirx.errors import ArgumentError
from pirx.native.target import AVX2, AVX512, GENERIC, NEON, WASM, Target

_LINUX_LINK = ("-s", "-Wl,--gc-sections", "-pthread", "-lm")
_WASM_LINK = ("-s", "-mexec-model=reactor", f"-Wl,-z,stack-size={1 << 20}")


@dataclass(frozen=True)
class Platform:
    name: str
    target: Target
    """The one instruction set that a package is built for."""
    targets: tuple[Target, ...]
    """The instruction sets that a wheel holds, best first. The last runs on every processor."""
    zig_triple: str
    link_flags: tuple[str, ...]
    page_bytes: int
    """The largest page of memory that the system may have. Android has 16 KiB, and some arm64 Linux 64."""
    binding: Literal["c", "javascript"] = "c"

    @property
    def page_flag(self) -> str:
        return f"-Wl,-z,max-page-size={self.page_bytes}"


PLATFORMS = {
    each.name: each
    for each in (
        Platform("aarch64-linux", NEON, (NEON,), "aarch64-linux-gnu.2.17", _LINUX_LINK, 64 << 10),
        Platform("x86_64-linux", AVX2, (AVX512, AVX2, GENERIC), "x86_64-linux-gnu.2.17", _LINUX_LINK, 16 << 10),
        Platform("wasm32", WASM, (), "wasm32-wasi", _WASM_LINK, 64 << 10, "javascript"),
    )
}


def host_system() -> str:
    machine = platform.machine().lower()
    return f"{ {'arm64': 'aarch64', 'amd64': 'x86_64'}.get(machine, machine) }-{sys.platform}"


def platform_named(system: str | None) -> Platform:
    """The default is this machine."""
    chosen = host_system() if system is None else system
    if not isinstance(chosen, str) or chosen not in PLATFORMS:
        whose = f"this machine is {chosen}" if system is None else f"not {system!r}"
        raise ArgumentError(f"`target` should be one of {', '.join(PLATFORMS)}; {whose}")
    return PLATFORMS[chosen]
