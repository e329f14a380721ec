"""The memory of a traced array, and what else may be that memory at run time."""

from __future__ import annotations

import weakref
from typing import Any

from pirx.ir import dims
from pirx.ops import basic
from pirx.ops.control import branch
from pirx.ops.tensor import Tensor
from pirx.tracing.core.locations import here, quoted
from pirx.tracing.core.markers import Conflict
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import CARRYING, Region, current

OVERLAP = None
Link = Tensor | None
"""A condition under which two storages are one array, or `OVERLAP` if they may share memory in some other way."""

INTACT = "intact"
"""The content of a storage that stands for a container, until a write elsewhere may have changed that."""


def refuse_outer_write(name: str) -> Exception:
    if plan := current().plan:
        plan.remedies.add(CARRYING)
    return refusal(
        f"the function writes to `{name}`, which outlives it, in a way that a program cannot",
        "It can set attributes and items, and write into arrays. Work on a copy, or return the new value.",
    )


class Storage:
    """A `Slot` that holds a Tensor, or a `Conflict` once its content can no longer be known."""

    __slots__ = ("__weakref__", "_links", "birth", "content", "is_outer", "name", "origin")

    def __init__(self, content: Any, birth: Region | None = None, outer_name: str | None = None) -> None:
        self.content, self.birth = content, birth or current().region
        self.is_outer, self.name = outer_name is not None, outer_name or ""
        self.origin: Any = None
        """The `writeback.Origin`, if this is the copy of an item of a traced list."""
        # Weak, so that arrays which nothing holds any more cost no ops.
        self._links: weakref.WeakKeyDictionary[Storage, Link] | None = None

    @property
    def key(self) -> Storage:
        return self

    @property
    def is_array(self) -> bool:
        return isinstance(self.content, Tensor)

    def get(self) -> Any:
        return self.content

    def set(self, value: Any) -> None:
        self.content = value

    def read(self) -> Any:
        return self.content.refuse() if isinstance(self.content, Conflict) else self.content

    def links(self) -> dict[Storage, Link]:
        return {other: link for other, link in (self._links or {}).items() if other.birth.is_open}

    def link(self, other: Storage, link: Link) -> None:
        for one, two in ((self, other), (other, self)):
            if one._links is None:
                one._links = weakref.WeakKeyDictionary()
            one._links[two] = link

    def overlap(self, other: Storage) -> None:
        """Note that this new storage may share memory with `other`, and so with all that `other` may."""
        for related in (other, *other.links()):
            self.link(related, OVERLAP)

    def replace(self, content: Any) -> None:
        current().touch(self)
        self.content = content

    def write(self, content: Any, is_certain: bool = True) -> None:
        """Store `content`, and bring up to date whatever may be the same memory."""
        current().writes += 1
        links = self.links()
        if content is INTACT:  # a change to a container leaves every array as it is
            links = {other: link for other, link in links.items() if not other.is_array}
        for storage in (self, *links):
            if storage.is_outer:
                raise refuse_outer_write(storage.name)
        for other, link in links.items():
            if not isinstance(other.content, Conflict):
                other.replace(
                    unknown_content(other) if link is OVERLAP or not is_certain else _synced(other, link, content)
                )
        self.replace(content if is_certain else unknown_content(self))


def unknown_content(storage: Storage) -> Conflict:
    subject = f"`{storage.name}`" if storage.name else "a value"
    return Conflict(
        f"{subject} is read after a write that may or may not have changed it\n"
        f"  {quoted(here())}    writes to something that may share its memory\n"
        "Whether they share it is not known until the program runs. Take a `.copy()`, or write to the original."
    )


def _synced(other: Storage, is_same: Tensor, content: Tensor) -> Tensor:
    """The content of `other` after a write of `content` to an array that it is, if `is_same` holds."""
    old: Tensor = other.content
    if any(dims.equal(a, b) is False for a, b in zip(old.dims, content.dims, strict=True)):
        return old
    with current().keeping_books():
        synced: Tensor = branch(is_same, lambda: [basic.ensure_shape(content, old.shape)], lambda: [old])[0]
    return synced
