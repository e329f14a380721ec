"""The primitives, by family. Importing this package registers them."""

from pirx.ops.arithmetic import register_ufuncs
from pirx.ops.primitives import (
    bits,
    calls,
    complex_parts,
    derivatives,
    draws,
    elementwise,
    entropy,
    indexing,
    layout,
    lists,
    network,
    reductions,
    sources,
    windows,
)

__all__ = [
    "bits",
    "calls",
    "complex_parts",
    "derivatives",
    "draws",
    "elementwise",
    "entropy",
    "indexing",
    "layout",
    "lists",
    "network",
    "reductions",
    "sources",
    "windows",
]

register_ufuncs()
