"""What the models of a library's functions and objects share."""

from __future__ import annotations

from typing import Any

from pirx.tracing.core.containers import reachable
from pirx.tracing.environment.reads import environment
from pirx.tracing.values.lifting import holds_traced, is_numeric, is_traced, to_traced


def prefer_snapshot(*given: Any) -> None:
    """What a library computes from outer arrays alone is a constant, which unlike a call can be exported."""
    items = [item for item in reachable(given, into_objects=False) if is_traced(item)]
    tensors = [to_traced(item).held() for item in items if is_numeric(item)]
    unknown = [tensor for tensor in tensors if tensor.array is None]
    if len(tensors) == len(items) and all(map(environment().inputs.keys_behind, unknown)):
        environment().make_constant(unknown)


def stays_real(*given: Any) -> bool:
    """Whether the library's own code can run now, on an object and arguments. What it makes has all its methods."""
    if not environment().is_guarded:
        prefer_snapshot(given)
    return not holds_traced(given) and not (environment().is_guarded and environment().is_live(given[0]))


def attributes_of(owner: Any, names: str) -> list[Any]:
    """They may be properties, whose code is the library's."""
    is_live = environment().is_live(owner)
    return [environment().attribute(owner, name) if is_live else getattr(owner, name) for name in names.split()]
