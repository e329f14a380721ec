"""From C to a shared library: the compiler, the sources in csrc/, and the cache."""
