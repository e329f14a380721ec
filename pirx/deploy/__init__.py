"""A program as a package that needs no pirx: a library for C, C++ and Java, an ES module, or a wheel."""

from pirx.deploy.package import write_package
from pirx.deploy.wheel import write_wheel

__all__ = ["write_package", "write_wheel"]
