"""Packages that only some formats need."""

from __future__ import annotations

import importlib
from types import ModuleType

from pirx.errors import MissingDependencyError

_INSTALL = {
    "onnx": 'pirx\'s `onnx` extra (`pip install ".[onnx]"`, or `pip install onnx`)',
    "google.protobuf": 'pirx\'s `paddle2` extra (`pip install ".[paddle2]"`, or `pip install protobuf`)',
}


def require(package: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        advice = _INSTALL.get(package, f"it (`pip install {package}`)")
        raise MissingDependencyError(f"{purpose} needs the {package} package: install {advice}") from error
