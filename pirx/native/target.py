"""The instruction sets that pirx generates code for."""

from __future__ import annotations

import importlib
import itertools
import os
import platform
from dataclasses import dataclass

from pirx.errors import ArgumentError


@dataclass(frozen=True)
class Target:
    """An instruction set. Weights are packed for its vectors, whose sizes csrc/kernels/kernels.h repeats."""

    name: str
    vector_bytes: int
    panel_vectors: int
    flags: tuple[str, ...] = ()
    """What selects it in gcc and clang."""
    zig_cpu: str = "baseline"
    needs: tuple[str, ...] = ()
    """Features of the processor, by NumPy's names."""

    def lanes(self, item_bytes: int) -> int:
        return self.vector_bytes // item_bytes


_X86_V3 = ("AVX2", "FMA3", "BMI", "BMI2", "F16C", "LZCNT", "MOVBE")  # zig may use any of them
_AVX2_FLAGS = ("-mavx2", "-mfma", "-mbmi", "-mbmi2")
_AVX512_FLAGS = (*_AVX2_FLAGS, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mprefer-vector-width=512")

AVX512 = Target("avx512", 64, 4, _AVX512_FLAGS, "x86_64_v4", (*_X86_V3, "AVX512_SKX"))
AVX2 = Target("avx2", 32, 2, _AVX2_FLAGS, "x86_64_v3", _X86_V3)
NEON = Target("neon", 16, 4)
GENERIC = Target("generic", 16, 2)
WASM = Target("simd128", 16, 2, ("-msimd128", "-mbulk-memory", "-mnontrapping-fptoint"), "generic")


def supported_targets() -> list[Target]:
    """What this processor runs, best first."""
    if platform.machine().lower() in ("aarch64", "arm64"):
        return [NEON]
    return [target for target in (AVX512, AVX2, GENERIC) if _host_features().issuperset(target.needs)]


def _host_features() -> set[str]:
    features = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return {name for name, is_there in features.items() if is_there}


def host_processor() -> str:
    """Text that differs between any two processors that run different instructions."""
    described = [platform.machine(), *sorted(_host_features())]
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as lines:
            first = itertools.takewhile(str.strip, lines)
            return " ".join([*described, *(line for line in first if line.startswith(("flags", "Features")))])
    except OSError:  # then only this machine is sure to have this processor
        return " ".join([*described, platform.node()])


def host_target() -> Target:
    """The best target for this processor, or the one that the environment variable PIRX_ISA names."""
    targets = {target.name: target for target in supported_targets()}
    name = os.environ.get("PIRX_ISA") or next(iter(targets))
    if name not in targets:
        raise ArgumentError(f"PIRX_ISA is {name!r}, but this processor runs {', '.join(targets)}")
    return targets[name]
