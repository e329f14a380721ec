"""NumPy's functions, and those of `pirx.ops`, in terms of the primitives."""

__all__: list[str] = []
