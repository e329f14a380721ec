"""Python's semantics: calls, attributes, operators, branches, loops and exceptions."""
