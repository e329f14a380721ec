"""Bounds that keep a damaged or hostile program from exhausting the stack, the memory or the clock."""

MAX_OPS = 2_000_000
"""In one file, of any format."""

MAX_INLINED_OPS = 200_000
"""What inlining may add to an ONNX model, whose functions can call each other exponentially often."""

MAX_NESTING = 100
"""Regions inside regions. Code may recurse over regions, but never along def-use chains."""

MAX_RELOWERINGS = 1_000
"""Passes over one foreign loop's body. Each loop around it may double them, if what that carries changes size."""

MAX_LISTED = 4096
"""The sizes that a foreign op lists, or the pieces that it cuts a tensor into. Each becomes an op."""

MAX_RANK = 32

MAX_DIM_WEIGHT = 200
"""Symbols, numbers and operators in one dimension expression. A size past it is given a fresh symbol."""

MAX_PRODUCT_TERMS = 10_000
"""Terms in a product of sizes, such as a tensor's count of elements. Each factor that is a sum may double them."""

MAX_TEXT_NESTING = 64
"""Brackets inside brackets, in a dimension, an attribute or the structure of inputs and outputs."""

MAX_SIZE = 2**63 - 1

MAX_EXPANSION = "128 MiB plus 16 times its size"
"""How errors state `allowance`."""


def allowance(stored_bytes: int) -> int:
    """The bytes that a file's content may become, by being decompressed, repeated or folded."""
    return 2**27 + 16 * stored_bytes
