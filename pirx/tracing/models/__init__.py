"""What stands in for the functions of each library. Importing a module registers its models."""

from pirx.tracing.models import (
    builtins,
    collections,
    functools,
    itertools,
    math,
    memory,
    numba,
    numpy,
    operator,
    output,
    random,
)
from pirx.tracing.models.prelude import heaps, libraries

__all__ = [
    "builtins",
    "collections",
    "functools",
    "heaps",
    "itertools",
    "libraries",
    "math",
    "memory",
    "numba",
    "numpy",
    "operator",
    "output",
    "random",
]
