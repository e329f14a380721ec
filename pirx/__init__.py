"""pirx: a static-graph compiler for NumPy code, control flow included."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from pirx import errors, ops  # `ops` fills the op registry, which everything else reads
from pirx.errors import PirxError
from pirx.ir import Program

__version__ = "0.1.0"

if TYPE_CHECKING:
    from pirx import flags, inspector, interop, legacy, nn, passes, static, testing
    from pirx.api.callbacks import callback
    from pirx.api.debugging import debug
    from pirx.api.formats import export, load_program
    from pirx.api.gradients import grad, hessian, jacobian, jvp, value_and_grad, vjp, vmap
    from pirx.api.own_derivatives import with_derivative
    from pirx.api.saving import deserialize_program, serialize_program
    from pirx.api.tracing import jit, trace
    from pirx.checkpoint import load, save
    from pirx.inspector.check import check
    from pirx.inspector.record import RunRecord
    from pirx.interop.rules import lowering
    from pirx.quantization import quantize
    from pirx.runtime import Session
    from pirx.tracing import Spec, cond, while_loop

__all__ = [
    "PirxError",
    "Program",
    "RunRecord",
    "Session",
    "Spec",
    "callback",
    "check",
    "cond",
    "debug",
    "deserialize_program",
    "errors",
    "export",
    "flags",
    "grad",
    "hessian",
    "inspector",
    "interop",
    "jacobian",
    "jit",
    "jvp",
    "legacy",
    "load",
    "load_program",
    "lowering",
    "nn",
    "ops",
    "passes",
    "quantize",
    "save",
    "serialize_program",
    "static",
    "testing",
    "trace",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
    "with_derivative",
]

# Everything above `ops` loads on first use, so that `import pirx` costs little more than NumPy.
_HOMES = {
    "api.callbacks": ("callback",),
    "api.debugging": ("debug",),
    "api.formats": ("export", "load_program"),
    "api.gradients": ("grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp", "vmap"),
    "api.own_derivatives": ("with_derivative",),
    "api.saving": ("deserialize_program", "serialize_program"),
    "api.tracing": ("jit", "trace"),
    "checkpoint": ("load", "save"),
    "inspector.check": ("check",),
    "inspector.record": ("RunRecord",),
    "interop.rules": ("lowering",),
    "quantization": ("quantize",),
    "runtime": ("Session",),
    "tracing": ("Spec", "cond", "while_loop"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pirx' has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names), None)
    module = importlib.import_module(f"pirx.{home or name}")
    return globals().setdefault(name, getattr(module, name) if home else module)


def __dir__() -> list[str]:
    return __all__
