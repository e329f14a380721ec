"""Rules that lower Paddle 2's ops, mostly through those of their successors. Importing this package registers them."""

from __future__ import annotations

from pirx.interop.pdmodel.rules import renamed, retired  # noqa: F401
from pirx.interop.rules import Rule
from pirx.ir import Operation


def fallback_rule(op: Operation) -> Rule | None:
    return None
