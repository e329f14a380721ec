"""Bounds that keep a damaged or hostile program from exhausting the stack, the memory or the clock."""

MAX_NESTING = 100
"""Regions inside regions. Code may recurse over regions, but never along def-use chains."""

MAX_RANK = 32

MAX_DIM_WEIGHT = 200
"""Symbols, numbers and operators in one dimension expression. A size past it is given a fresh symbol."""

MAX_TEXT_NESTING = 64
"""Brackets inside brackets, in a dimension, an attribute or the structure of inputs and outputs."""

MAX_SIZE = 2**63 - 1
