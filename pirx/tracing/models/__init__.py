"""What stands in for the functions of each library. Importing a module registers its models."""

from pirx.tracing.models import (  # noqa: F401
    builtins,
    cmath,
    collections,
    functools,
    itertools,
    math,
    memory,
    numba,
    numpy,
    objects,
    operator,
    output,
    random,
    splines,
)
from pirx.tracing.models.prelude import heaps, libraries  # noqa: F401
