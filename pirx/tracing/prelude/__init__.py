"""Python's built-ins that loop, written in Python. They are converted like a user's code, so they trace as loops."""

from pirx.tracing.prelude import arrays, iterators, lists, numbers, queues, sequences, tables

__all__ = ["arrays", "iterators", "lists", "numbers", "queues", "sequences", "tables"]
