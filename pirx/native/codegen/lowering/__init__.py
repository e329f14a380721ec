"""The C for each family of ops. Importing this package fills `generator.LOWERINGS`."""

from pirx.native.codegen.lowering import (  # noqa: F401
    arithmetic,
    attention,
    bits,
    calls,
    control,
    convolution,
    draws,
    entropy,
    indexing,
    integers,
    layout,
    lists,
    products,
    reductions,
    windows,
)
