"""Python's containers, written in Python. This code is converted like a user's, so it traces as loops."""

from pirx.tracing.values.prelude import lists, queues, records, sequences, tables

__all__ = ["lists", "queues", "records", "sequences", "tables"]
