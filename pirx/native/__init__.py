"""The native back end: `optimize` fits a program to the kernels, `codegen` writes its C, and `build` compiles that."""
