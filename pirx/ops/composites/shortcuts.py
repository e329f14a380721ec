"""The composites that NumPy's own code beats on large arrays. Under `jit`, the sizes of each call decide which runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pirx.ops import allow_list
from pirx.ops.composites.arguments import as_array
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.library import PORTABLE, Portable


def _register(names: str, is_quicker: Callable[..., Any]) -> None:
    for name in (f"numpy.{name}" for name in names.split()):
        PORTABLE[name] = Portable(FUNCTIONS[allow_list.resolve(name)].function, is_quicker)


def _few_elements(limit: int) -> Callable[..., Any]:
    return lambda *args, **kwargs: as_array(args[0]).size <= limit


def _small_matrices(limit: int) -> Callable[..., Any]:
    return lambda *args, **kwargs: as_array(args[0]).shape[-1] <= limit


def register_shortcuts() -> None:
    _register("linalg.cholesky linalg.det linalg.inv linalg.slogdet linalg.solve", _small_matrices(8))
    _register("median nanmedian", _few_elements(512))
