"""Builds a program op by op, as Paddle's static graphs are built, and runs any part of it."""

from pirx.static.building import Program, create_parameter, data, full, program_guard
from pirx.static.executor import Executor
from pirx.static.parameters import load, save

__all__ = ["Executor", "Program", "create_parameter", "data", "full", "load", "program_guard", "save"]
