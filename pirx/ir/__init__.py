"""The typed SSA form: its data structures, builder, verifier and text form."""

from pirx.ir import dims
from pirx.ir.builder import Builder
from pirx.ir.compare import first_difference
from pirx.ir.core import ABSENT, Block, Operation, Region, Use, Value
from pirx.ir.dims import Dim
from pirx.ir.location import Location
from pirx.ir.naming import assign_names, unique_names
from pirx.ir.parser import parse_program
from pirx.ir.printer import format_program
from pirx.ir.program import Program, Signature
from pirx.ir.registry import Effect, effect_of, rule_of
from pirx.ir.structure import Structure
from pirx.ir.types import ListType, OpaqueType, TensorType, Type, parse_type

__all__ = [
    "ABSENT",
    "Block",
    "Builder",
    "Dim",
    "Effect",
    "ListType",
    "Location",
    "OpaqueType",
    "Operation",
    "Program",
    "Region",
    "Signature",
    "Structure",
    "TensorType",
    "Type",
    "Use",
    "Value",
    "assign_names",
    "dims",
    "effect_of",
    "first_difference",
    "format_program",
    "parse_program",
    "parse_type",
    "rule_of",
    "unique_names",
]
