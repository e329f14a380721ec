"""A program as a package for a device: libraries with a C and C++ session API, a runner, weights and sources."""

from pirx.deploy.package import write_package

__all__ = ["write_package"]
