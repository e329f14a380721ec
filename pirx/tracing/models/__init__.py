"""What stands in for the functions of each library. Importing a module registers its models."""

from pirx.tracing.models import builtins, collections, functools, itertools, math, numpy, operator, output, random
from pirx.tracing.models.prelude import heaps

__all__ = [
    "builtins",
    "collections",
    "functools",
    "heaps",
    "itertools",
    "math",
    "numpy",
    "operator",
    "output",
    "random",
]
