"""Variables and containers as `Slot`s."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from types import CellType
from typing import Any, cast

from pirx.tracing.core.containers import can_remake, contents_of, refill, remade
from pirx.tracing.core.markers import UNBOUND, Conflict
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import Region, current, make_dynamic
from pirx.tracing.values.storage import INTACT, Storage, refuse_outer_write


class Variable:
    def __init__(self, name: str, cell: CellType | None = None) -> None:
        """With no `cell`, it is a temporary of the tracer's own."""
        self.name, self.cell = name, CellType() if cell is None else cell

    @property
    def key(self) -> Hashable:
        return id(self.cell)

    @property
    def birth(self) -> Region:
        """Only a variable that is written from a nested function has a record. Each region names the others."""
        trace = current()
        return trace.births.get(id(self.cell), (None, trace.region))[1]

    def get(self) -> Any:
        try:
            return self.cell.cell_contents
        except ValueError:
            return UNBOUND

    def set(self, value: Any) -> None:
        self.cell.cell_contents = value
        if value is UNBOUND:
            del self.cell.cell_contents


def variables_of(cells: Callable[[], Any]) -> dict[str, Variable]:
    """The variables that the function `cells` closes over."""
    pairs = zip(cells.__code__.co_freevars, cells.__closure__ or (), strict=True)
    return {name: Variable(name, cell) for name, cell in pairs}


class Container:
    """Its value is a shallow copy of the container."""

    def __init__(self, container: Any) -> None:
        self.container, self.key, self.birth = container, id(container), current().birth_of(container)
        self.name = next((name for name, held in current().assigned_at if held == id(container)), "")

    def get(self) -> Any:
        return remade(self.container, *contents_of(self.container) or ((), ()))

    def set(self, value: Any) -> None:
        if isinstance(value, Conflict):
            current().doubt(self.container)
            node_of(self.container).replace(value)
        else:
            refill(self.container, *contents_of(value) or ((), ()))


def node_of(container: Any) -> Storage:
    trace = current()
    if id(container) not in trace.nodes:
        node = Storage(INTACT, trace.birth_of(container), trace.outer.path(container))
        trace.nodes[id(container)] = container, node
        trace.outer.expose(container, depth=1, attributes=True)
    return cast(Storage, trace.nodes[id(container)][1])


def about_to_change(container: Any) -> None:
    """Call this before any change to a list, dict, set or object."""
    trace = current()
    if container in trace.outer:
        trace.outer.prefer_copy(container)
        raise refuse_outer_write(trace.outer.path(container) or type(container).__name__)
    trace.writes += 1
    for origin in trace.origins.get(id(container), ()):
        origin.revoke()
    if id(container) in trace.nodes:
        node_of(container).write(node_of(container).read())
    if not trace.is_fresh(container) and id(container) not in trace.region.journal:
        if isinstance(container, set):  # to fill it again could change its order
            make_dynamic(container)
        if contents_of(container) is None or not can_remake(container):
            raise refusal(
                f"a {type(container).__name__} is changed under a traced condition or loop",
                "pirx carries arrays, numbers, lists, dicts and plain objects. Keep the state in one of those.",
            )
        trace.touch(Container(container))
