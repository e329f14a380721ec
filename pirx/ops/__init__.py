"""Functions that take real arrays or traced ones: the layers of a network, and NumPy's functions under their names."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx.ops import primitives  # noqa: F401  (it fills the registry, which the composites need)

# isort: split
from pirx.ops import composites
from pirx.ops.composites import *  # noqa: F403
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.parameter import Parameter

__all__ = ["Parameter"]
__all__ += composites.__all__


def __getattr__(name: str) -> Any:
    function = vars(np).get(name)
    if callable(function) and function in FUNCTIONS:
        return function
    raise AttributeError(f"module 'pirx.ops' has no attribute {name!r}")
