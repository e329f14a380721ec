"""Gradients for calls of SciPy: the call gives the value and the errors, and a formula the slope."""

from pirx.ops.composites.scipy_slopes import densities, linalg, sums  # noqa: F401  (each registers its formulas)
