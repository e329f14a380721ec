"""The program type that came before SSA: numbered blocks, and variables that may be assigned many times."""

from pirx.legacy.from_ssa import from_pir
from pirx.legacy.program import LegacyProgram
from pirx.legacy.to_ssa import to_pir

__all__ = ["LegacyProgram", "from_pir", "to_pir"]
