"""The native back end: from a program to C, and from C to a library."""
