"""The names under which checkpoints store pirx's classes and functions. None is a module's, so code may move."""

from __future__ import annotations

import importlib
from typing import Any

_BUILDERS = ("joined_array", "decoded_program")
_HOMES = ("pirx.checkpoint", "pirx.ops", "pirx.nn", "pirx.legacy")


def find(module: str, name: str) -> Any:
    """What a stored name stands for, or None. `module` may lie inside the package, as plain pickle spells it."""
    for home in _HOMES:
        if f"{module}.".startswith(f"{home}."):
            package = importlib.import_module(home)
            if name in (_BUILDERS if home == "pirx.checkpoint" else package.__all__):
                return getattr(package, name)
    return None


def home_of(item: Any) -> str | None:
    """The package under whose name a class or a function is stored, if it is one that `find` gives."""
    is_own = str(item.__module__).startswith("pirx.")
    return next((home for home in _HOMES if is_own and find(home, item.__name__) is item), None)
