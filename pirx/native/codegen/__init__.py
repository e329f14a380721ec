"""From an optimized program to C. `translation` is the way in."""
