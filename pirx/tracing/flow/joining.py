"""Runs Python code as one path through a traced region, and joins what several paths have written."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pirx.errors import LimitError
from pirx.ir import Location, Value
from pirx.ir.builder import Scope
from pirx.ir.types import PREDICATE, Type
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.core.locations import here
from pirx.tracing.core.markers import UNUSED
from pirx.tracing.core.refusals import AlwaysRaises, placed
from pirx.tracing.core.trace import Region, Slot, current
from pirx.tracing.flow import messages
from pirx.tracing.values import templates
from pirx.tracing.values.slots import Container, Variable
from pirx.tracing.values.storage import OVERLAP, Link, Storage
from pirx.tracing.values.templates import NOTHING, Key, Parts, Place, Same, Template

Pair = tuple[Key, Key | Storage]
"""A mutable part of a joined value, and another such part or an older storage that it may share memory with."""


class Path:
    """What one run of Python code left behind. Its writes are undone, and `entered` does them again."""

    def __init__(self, region: Region | None, verb: str) -> None:
        self.region, self.verb = region, verb
        """No region stands for the state before a loop."""
        self.slots: dict[Hashable, Slot] = {}
        self.values: dict[Hashable, Any] = {}
        self.is_dead = False
        """Whether it ends in an error."""
        self.raised: BaseException | None = None

    @classmethod
    def run(cls, scope: Scope, variables: Iterable[Slot], code: Callable[[], Any], verb: str, is_loop: bool) -> Path:
        with cls.running(scope, variables, verb, is_loop) as path:
            code()
        return path

    @classmethod
    @contextmanager
    def running(cls, scope: Scope, variables: Iterable[Slot], verb: str, is_loop: bool) -> Iterator[Path]:
        trace = current()
        region = Region(scope, is_loop or trace.region.in_loop)
        path = cls(region, verb)
        with trace.inside(region):
            for variable in variables:
                trace.touch(variable, always=True)
            try:
                yield path
            except AlwaysRaises:
                path.is_dead = True
            except (LimitError, RecursionError):
                raise
            except Exception as error:
                path.is_dead = True
                if any(error is raised for raised in trace.raised):
                    path.raised = error
                    messages.fail_unless(as_tensor(False), error)
                else:
                    region.error = region.error or placed(error, here())
            finally:
                for key, (slot, old) in region.journal.items():
                    path.slots[key], path.values[key] = slot, slot.get()
                    slot.set(old)
                region.journal.clear()

    def report(self) -> None:
        """Raise this path's error, or pass it to the region around, if that may yet be traced again."""
        outer, error = current().region, self.region.error if self.region else None
        if error and not outer.in_loop:
            raise error
        outer.error = outer.error or error

    @contextmanager
    def entered(self) -> Iterator[None]:
        trace = current()
        if self.region is None:
            with trace.keeping_books():
                yield
            return
        before = [(slot, slot.get()) for slot in self.slots.values()]
        for key, slot in self.slots.items():
            slot.set(self.values[key])
        try:
            with trace.inside(self.region, keeping_books=True):
                yield
        finally:
            for slot, value in before:
                slot.set(value)


class Join:
    """The templates of some slots, which grow until they fit every path."""

    def __init__(self, construct: str, is_live: Callable[[Path, Slot], bool], opened: Iterable[Slot] = ()) -> None:
        self.construct, self.is_live = construct, is_live
        self.opened = {slot.key for slot in opened}
        """Slots whose values pass through the op even if no path changes them."""
        self.depth = current().region.depth + 1
        self.slots: dict[Hashable, Slot] = {}
        self.templates: dict[Hashable, Template] = {}
        self.pairs: dict[Pair, bool] = {}
        """True if the two are one array or apart, so that a flag can tell; False if they may overlap."""

    def _value(self, path: Path, slot: Slot) -> Any:
        return slot.get() if not path.is_dead and self.is_live(path, slot) else UNUSED

    def widen(self, paths: Sequence[Path]) -> bool:
        """Make the templates fit `paths`, and say whether that changed them."""
        start, location = dict(self.templates), here()
        for path in paths:
            self.slots |= path.slots
        while True:
            before = dict(self.templates)
            for path in paths:
                with path.entered():
                    for key, slot in self.slots.items():
                        self.templates[key] = self._widened(self.templates.get(key, NOTHING), path, slot, location)
            if self.templates == before:
                return self.templates != start

    def _widened(self, template: Template, path: Path, slot: Slot, location: Location) -> Template:
        value = self._value(path, slot)
        location = current().assigned_at.get((slot.name, id(value))) or location
        place = Place(slot.name, self.construct, path.verb, location)
        opens = isinstance(slot, Container) or slot.key in self.opened
        return templates.widen(template, value, place, self.depth, opens)

    def types(self) -> dict[Key, Type]:
        """What the op must carry or yield, in order."""
        types = {key: type_ for slot, template in self.templates.items() for key, type_ in template.types((slot,))}
        return types | {("same", *pair): PREDICATE for pair, is_exact in self.pairs.items() if is_exact}

    def split(self, path: Path) -> Parts:
        parts = Parts()
        with path.entered():
            for key, slot in self.slots.items():
                templates.split(self.templates[key], self._value(path, slot), (key,), parts)
                if isinstance(slot, Container):
                    parts.memory.pop((key,), None)  # the container itself stays what it is
            for pair, link in self._links(parts).items():
                self.pairs[pair] = self.pairs.get(pair, True) and link is not OVERLAP and current().plan is not None
                if link is not OVERLAP:
                    parts.values[("same", *pair)] = link.value
        return parts

    def _links(self, parts: Parts) -> dict[Pair, Link]:
        """What the mutable parts share memory with on the present path."""
        links: dict[Pair, Link] = {}
        holders: dict[Storage, list[tuple[Key, bool]]] = {}
        always = as_tensor(True)
        for key, (storage, is_whole) in parts.memory.items():
            for other, link in ({storage: always} | storage.links()).items():
                if other.birth.depth < self.depth:
                    links[key, other] = link if is_whole else OVERLAP
                for earlier, is_also_whole in holders.get(other, ()):
                    links[key, earlier] = link if is_whole and is_also_whole else OVERLAP
            holders.setdefault(storage, []).append((key, is_whole))
        return links

    def yielded(self, path: Path, parts: Parts, unchanged: Sequence[Value] | None = None) -> list[Value]:
        """The values of `parts` in order. One that the path lacks is a placeholder, or else stays `unchanged`."""
        builder, values = current().builder, []
        with path.entered():
            for position, (key, type_) in enumerate(self.types().items()):
                value = parts.values.get(key)
                if value is None:
                    value = unchanged[position] if unchanged and key[0] != "same" else builder.placeholder(type_)
                values.append(value)
        return values

    def assign(self, results: Sequence[Value]) -> None:
        """Give every slot its joined value."""
        trace, parts = current(), Parts(dict(zip(self.types(), results, strict=True)))
        for part, value in parts.values.items():
            if part[0] in self.slots and "is set" not in part and (name := self.slots[part[0]].name)[:1] != ".":
                value.name = name
        # Containers come last, since one that cannot be joined spoils its node, which is a slot too.
        for key, slot in sorted(self.slots.items(), key=lambda entry: isinstance(entry[1], Container)):
            template = self.templates[key]
            if not isinstance(slot, Variable) and (template is NOTHING or _is_kept(template, slot)):
                continue
            trace.touch(slot)
            slot.set(template.build((key,), parts))
            if isinstance(slot, Container):
                parts.memory.pop((key,), None)
        for part, (storage, _) in parts.memory.items():
            storage.name = storage.name or self.slots[part[0]].name.lstrip(".")
        for (key, other), is_exact in self.pairs.items():
            target = other if isinstance(other, Storage) else parts.memory.get(other, (None,))[0]
            if key in parts.memory and target is not None:
                parts.memory[key][0].link(target, Tensor(parts.values["same", key, other]) if is_exact else OVERLAP)


def _is_kept(template: Template, slot: Slot) -> bool:
    return isinstance(template, Same) and template.value is slot.get()
