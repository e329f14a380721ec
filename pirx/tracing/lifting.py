"""Brings real arrays and numbers into the trace.

An outer array becomes a parameter. An array that the function made stays real, and is read as a constant, until the
trace must write to it or follow its aliases: from then on a traced array stands in for it and for its views.
"""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pirx import tracing
from pirx.ir import Value
from pirx.ir.types import I64, Array, as_dtype
from pirx.ops import basic
from pirx.ops.tensor import Tensor, apply, as_tensor
from pirx.tracing import purity
from pirx.tracing.alternatives import is_blank, require_set
from pirx.tracing.containers import reachable
from pirx.tracing.markers import Conflict, Marker, Maybe
from pirx.tracing.outer import root_of
from pirx.tracing.refusals import Restart, refusal
from pirx.tracing.state import current
from pirx.tracing.storage import Storage
from pirx.tracing.traced import Lens, Traced

NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)


def is_numeric(item: Any) -> bool:
    return isinstance(item, (Traced, Value, *NUMBERS)) or (isinstance(item, np.ndarray) and item.dtype.kind in "biuf")


def _is_parameter(array: Array) -> bool:
    trace = current()
    is_constant = trace.plan is not None and id(array) in trace.plan.constants
    return trace.outer.path(array) is not None and not is_constant


def is_traced(item: Any) -> bool:
    """Whether `item` itself must go through the tracer. Outer floats do, so that they stay parameters."""
    if isinstance(item, np.ndarray):
        is_weight = item.dtype.kind == "f" and _is_parameter(item)
        return is_weight or (id(root_of(item)) in current().stand_ins and item not in current().outer)
    return isinstance(item, Traced | Marker | Value) or spoilt_by(item) is not None


def spoilt_by(container: Any) -> Conflict | None:
    """Why a container's real content is no longer what the program holds, if it is not."""
    found = current().nodes.get(id(container))
    return found[1].content if found and isinstance(found[1].content, Conflict) else None


def require_intact(item: Any) -> None:
    """Call this before a library's code reads `item`, since that may read any container inside it."""
    for inner in () if isinstance(item, (*purity.CONTAINERS, tuple, range)) else reachable(item):
        if conflict := spoilt_by(inner):
            conflict.refuse()


def has_open_identity(item: Any) -> bool:
    """Whether `item` is an object that is compared by identity, and may be another one at run time."""
    found = current().nodes.get(id(item))
    return found is not None and inspect.getattr_static(item, "__eq__") is object.__eq__ and bool(found[1].links())


def holds_traced(*items: Any, into_objects: bool = False) -> bool:
    return any(is_traced(item) or has_open_identity(item) for item in reachable(*items, into_objects=into_objects))


def present(item: Any) -> Any:
    """`item`, which must not be None on the path that the program takes."""
    if type(item) is Traced:
        return item
    if isinstance(item, Maybe):
        if not is_blank(item.otherwise):
            way_out = "It can be compared, called, or used as a key, and its attributes can be read."
            raise refusal(f"{item.name} is a label that differs by path", way_out)
        require_set(item)
        return present(item.value)
    conflict = item if isinstance(item, Conflict) else spoilt_by(item)
    return item if conflict is None else conflict.refuse()


def scattering(get: Callable[[Tensor], Tensor]) -> Lens:
    """The lens of any view: it writes back to the positions that `get` picks."""

    def put(parent: Tensor, content: Tensor) -> Tensor:
        picked = get(basic.reshape(basic.iota(parent.size), parent.shape))
        flat = apply("scatter", basic.reshape(parent, [parent.size]), content, picked, axis=0, mode="set")
        return basic.reshape(flat, parent.shape)

    return Lens(get, put)


def reshaping(get: Callable[[Tensor], Tensor]) -> Lens:
    return Lens(get, lambda parent, content: basic.reshape(content, parent.shape))


def _lens_of(view: Array, root: Array) -> Lens:
    if view.dtype != root.dtype or not (root.flags.c_contiguous or root.flags.f_contiguous):
        raise refusal("an array is seen through a view of another dtype or layout", "Take a `.copy()` of the view.")
    if view.size == root.size and view.flags.c_contiguous and root.flags.c_contiguous:
        return reshaping(lambda parent: basic.reshape(parent, view.shape))
    numbered = np.empty_like(root, I64, subok=False)
    numbered[...] = np.arange(root.size).reshape(root.shape)
    offset = (view.ctypes.data - root.ctypes.data) // root.itemsize * I64.itemsize if view.size else 0
    strides = [stride // root.itemsize * I64.itemsize for stride in view.strides]
    picked = np.ndarray(view.shape, I64, numbered.ravel("K"), offset, strides).copy()
    return scattering(lambda parent: apply("gather", basic.reshape(parent, [root.size]), picked, axis=0))


def _snapshot(array: Any) -> Tensor:
    tensor = as_tensor(array)
    return Tensor(np.array(tensor.array, order="C"), tensor.weak)


def _taken_over(array: Array) -> Tensor:
    content = _snapshot(array)
    current().originals.append((array, np.asarray(content)))
    return content


def _stand_in(array: Array) -> Traced:
    trace, root = current(), root_of(array)
    if array in trace.outer:
        content = _taken_over(array)
        name = trace.outer.path(array) or trace.outer.path(root) or ""
        if _is_parameter(array):
            name = trace.outer.parameter_name(array)
            content = Tensor(trace.builder.parameter(name, np.asarray(content)))
        return Traced(content, Storage(content, trace.root, name))
    if root is not array:
        parent, lens = lift(root), _lens_of(array, root)
        with trace.keeping_books():
            view = parent.seen_through(lens.get(parent.held()), lens)
        view.birth = trace.birth_of(array)
        return view
    content = _taken_over(array)
    return Traced(content, Storage(content, trace.birth_of(array)))


def lift(item: Any) -> Traced:
    """The traced array or scalar that stands for `item` from now on."""
    item = present(item)
    if isinstance(item, Traced):
        return item
    if isinstance(item, Value):
        return Traced.array(Tensor(item))
    if not isinstance(item, np.ndarray):
        tensor = to_tensor(item)
        return Traced.array(tensor) if tensor.ndim else Traced(tensor)
    stand_ins = current().stand_ins
    if id(item) not in stand_ins:
        as_dtype(item.dtype)
        stand_ins[id(item)] = item, _stand_in(item)
        stand_ins[id(item)][1].is_contiguous = item.flags.c_contiguous
    return stand_ins[id(item)][1]


def require_untouched_originals() -> None:
    """Code that was not converted can write to a real array behind its stand-in's back."""
    for array, original in current().originals:
        if array.astype(original.dtype, copy=False).tobytes() != original.tobytes():
            raise refusal(
                "a real array was changed after the program began to use it, by code that pirx has not converted",
                "Change a copy of it.",
            )


def to_tensor(item: Any) -> Tensor:
    """The present content of anything that NumPy takes as an array."""
    item = present(item)
    if isinstance(item, Traced):
        return item.read()
    if isinstance(item, np.ndarray):
        return lift(item).read() if is_traced(item) or _is_parameter(item) else _snapshot(item)
    return as_tensor(to_tensors(item) if isinstance(item, tuple | list) else item)


def to_tensors(item: Any) -> Any:
    """An argument as composites take it: with a Tensor for each array and each traced number."""
    item = present(item)
    if isinstance(item, Traced | np.ndarray | Value):
        return to_tensor(item)
    if isinstance(item, slice):
        return slice(*map(to_tensors, (item.start, item.stop, item.step)))
    if isinstance(item, deque | tracing.prelude.queues.Deque):
        return to_tensors(tracing.loops.collect(item))
    if tracing.lists.is_growing(item):
        return tracing.lists.state_of(item).as_array().read()
    if isinstance(item, tracing.iteration.TracedRange):
        basic.require(as_tensor(item.length) > 0, "NumPy makes float64[0] of an empty range; use np.arange")
        return item.as_array()
    return (
        (list if isinstance(item, list) else tuple)(map(to_tensors, item)) if isinstance(item, tuple | list) else item
    )


def _parameters_behind(tensor: Tensor) -> set[str]:
    """The parameters that `tensor` comes from, if it comes from nothing else."""
    pending, seen, names = [tensor.content], set(), set()
    while pending:
        value = pending.pop()
        if not isinstance(value, Value) or value.op is None or value.op.regions:
            return set()
        if value not in seen:
            seen.add(value)
            pending += value.op.operands
            if value.op.name == "parameter":
                names.add(value.op.attrs["name"])
    return names


def retry_with_constants(tensors: Iterable[Tensor]) -> None:
    """If a value that tracing needs comes from outer arrays alone, start again with those as constants."""
    trace = current()
    if trace.plan is None:
        return
    outer = (array for array, _ in trace.stand_ins.values() if _is_parameter(array))
    by_name = {trace.outer.parameter_name(array): array for array in outer}
    for tensor in sorted(tensors, key=lambda tensor: tensor.dtype.kind == "f"):  # weights are the last to be given up
        if names := _parameters_behind(tensor):
            trace.plan.constants |= {id(by_name[name]): by_name[name] for name in names}
            raise Restart
