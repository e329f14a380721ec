"""The attributes of a `pdmodel.*` op that name the slot of each operand, and of each result."""

INPUTS, OUTPUTS = "@inputs", "@outputs"
