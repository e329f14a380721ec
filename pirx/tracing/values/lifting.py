"""Brings real arrays and numbers into the trace.

An outer array becomes a parameter. An array that the function made stays real, and is read as a constant, until the
trace must write to it or follow its aliases: from then on a traced array stands in for it and for its views.
"""

from __future__ import annotations

import inspect
import operator
from collections import deque
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from pirx.ir import Value
from pirx.ir.types import I64, Array, as_dtype
from pirx.ops import Parameter, basic
from pirx.ops.tensor import Tensor, apply, as_tensor
from pirx.tracing.core.containers import ATOMS, CONTAINERS, reachable, root_of
from pirx.tracing.core.markers import UNBOUND, UNUSED, Conflict, Marker, Maybe, StandIn, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.values.alternatives import is_blank, require_set
from pirx.tracing.values.storage import Storage
from pirx.tracing.values.traced import Lens, Traced

NUMBERS = (bool, int, float, complex, np.bool_, np.integer, np.inexact)
_ALWAYS_READABLE = frozenset([Traced, int, float, bool, str, type(None), FunctionType, ModuleType, np.ufunc])
_TAKEN_AS_THEY_ARE = (*ATOMS, *CONTAINERS, tuple, frozenset, Tensor, Marker)
ARRAYS = (np.ndarray, Parameter, np.memmap)


def is_numeric(item: Any) -> bool:
    return isinstance(item, (Traced, Value, *NUMBERS)) or (isinstance(item, np.ndarray) and item.dtype.kind in "biufc")


def is_traced(item: Any) -> bool:
    """Whether `item` itself must go through the tracer."""
    if isinstance(item, np.ndarray):
        trace = current()
        return trace.outer.arrays.must_be_traced(item) if item in trace.outer else id(root_of(item)) in trace.stand_ins
    return isinstance(item, Traced | Marker | Value) or spoilt_by(item) is not None


def spoilt_by(container: Any) -> Conflict | None:
    """Why a container's real content is no longer what the program holds, if it is not."""
    node = current().node_at(container)
    return node.content if node and isinstance(node.content, Conflict) else None


def has_open_identity(item: Any) -> bool:
    """Whether `item` is an object that is compared by identity, and may be another one at run time."""
    node = current().node_at(item)
    return node is not None and inspect.getattr_static(item, "__eq__") is object.__eq__ and bool(node.links())


def holds_traced(*items: Any, into_objects: bool = False) -> bool:
    return any(is_traced(item) or has_open_identity(item) for item in reachable(*items, into_objects=into_objects))


def present(item: Any) -> Any:
    """`item` as one value. If it is None or unset on some paths, the program checks that it is not on this one."""
    if type(item) in _ALWAYS_READABLE:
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


def transposing(get: Callable[[Tensor], Tensor]) -> Lens:
    """The lens of a view that only reorders the axes, which a probe with a different size for each reveals."""

    def put(parent: Tensor, content: Tensor) -> Tensor:
        order = get(Tensor(np.empty(range(parent.ndim), bool))).dims
        return basic.transpose(content, map(order.index, range(parent.ndim)))

    return Lens(get, put)


def read_only(lens: Lens) -> Lens:
    def put(parent: Tensor, content: Tensor) -> Tensor:
        raise refusal("this view is read-only", "Write to a `.copy()` of it.")

    return lens._replace(put=put)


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


def require_plain_array(array: Array) -> None:
    if type(array) not in ARRAYS:
        raise refusal(
            f"a {type(array).__name__} may compute otherwise than a plain array", "Convert it with `np.asarray`."
        )


def _snapshot(array: Array) -> Tensor:
    require_plain_array(array)
    tensor = as_tensor(array)
    return Tensor(np.array(tensor.array, order="C"), tensor.weak)


def _taken_over(array: Array) -> Tensor:
    content = _snapshot(array)
    current().originals.append((array, np.asarray(content)))
    return content


def _stand_in(array: Array) -> Traced:
    trace, root = current(), root_of(array)
    if trace.outer.arrays.is_variable(array):
        return cast(Traced, trace.outer.stand_in(array))
    if array in trace.outer:
        content = _taken_over(array)
        return Traced(content, Storage(content, trace.root, trace.outer.path(array) or ""))
    if root is not array:
        parent, lens = to_traced(root), _lens_of(array, root)
        with trace.keeping_books():
            view = parent.seen_through(lens.get(parent.held()), lens if array.flags.writeable else read_only(lens))
        view.birth = trace.birth_of(array)
        return view
    content = _taken_over(array)
    whole = Traced(content, Storage(content, trace.birth_of(array)))
    if array.flags.writeable:
        return whole
    view = whole.seen_through(content, read_only(reshaping(lambda parent: parent)))
    view.birth = whole.birth
    return view


def to_traced(item: Any) -> Traced:
    """The traced array or scalar that stands for `item` from now on."""
    item = present(item)
    if isinstance(item, Traced):
        return item
    if isinstance(item, Value):
        return Traced.array(Tensor(item))
    if not isinstance(item, np.ndarray):
        return Traced.of(to_tensor(item))
    stand_ins = current().stand_ins
    if id(item) not in stand_ins:
        as_dtype(item.dtype)
        require_plain_array(item)
        stand_ins[id(item)] = item, _stand_in(item)
        stand_ins[id(item)][1].is_contiguous = item.flags.c_contiguous and item not in current().outer
    return cast(Traced, stand_ins[id(item)][1])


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
        return (
            to_traced(item).read() if is_traced(item) or current().outer.arrays.is_variable(item) else _snapshot(item)
        )
    return as_tensor(to_tensors(item) if isinstance(item, tuple | list) else item)


def to_tensors(item: Any) -> Any:
    """An argument as composites take it: with a Tensor for each array and each traced number."""
    item = present(item)
    if isinstance(item, Traced | np.ndarray | Value):
        return to_tensor(item)
    if isinstance(item, slice):
        return slice(*map(to_tensors, (item.start, item.stop, item.step)))
    if isinstance(item, deque) or (isinstance(item, StandIn) and item.stands_for is deque):
        return to_tensors(call(list, item))
    if not isinstance(item, _TAKEN_AS_THEY_ARE) and not callable(item):  # NumPy would run its hooks
        converted = call(operator.index if hasattr(type(item), "__index__") else np.asarray, item)
        return item if isinstance(converted, np.ndarray) and converted.dtype.hasobject else to_tensors(converted)
    current().outer.expose(item, depth=1)
    if is_growing(item) or isinstance(item, Marker):
        return (item[0] if is_growing(item) else item).for_numpy()
    return (
        (list if isinstance(item, list) else tuple)(map(to_tensors, item)) if isinstance(item, tuple | list) else item
    )


def load(value: Any) -> Any:
    """`value`, unless it cannot be read on this path."""
    if type(value) in _ALWAYS_READABLE:
        return value
    if isinstance(value, Marker):
        if isinstance(value, Maybe) and value.otherwise is UNBOUND:
            basic.require(value.is_set, f"{value.name} is read before it is set", error="UnboundLocalError")
            return load(value.value)
        if value is UNUSED:
            value.refuse()
    return value if isinstance(value, Maybe) else present(value)


def python_types(item: Any) -> Sequence[type]:
    """The classes that `item` may have when the function runs by itself."""
    item = present(item)
    return item.python_types if isinstance(item, Traced | Marker) else [type(item)]


def is_real_target(array: Any) -> bool:
    """Whether a real array can be written to in place, rather than through a stand-in."""
    return current().is_fresh(root_of(array)) and not is_traced(array)
