"""What the user's code holds in place of an array or a number."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal, NamedTuple

import numpy as np

from pirx.errors import ArgumentTypeError
from pirx.ir import Value, unique_names
from pirx.ir.types import Array, DType
from pirx.ops import basic
from pirx.ops.dispatch import METHODS, PROPERTIES
from pirx.ops.tensor import Size, Tensor
from pirx.tracing.core.containers import Method
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import active_trace, call, current
from pirx.tracing.values.storage import Storage

Form = Literal["scalar", "array", "either"]
"""A scalar is immutable, so `+=` rebinds it. After a join, it may be a scalar on some paths only."""

PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


Kinds = Mapping[DType, Tensor]
"""After a join: each dtype of Python number that a value is on some path, though it is held as another. With it, a
flag that says whether it is that now."""
_NO_KINDS: Kinds = {}


class Lens(NamedTuple):
    """How a view comes from its parent."""

    get: Callable[[Tensor], Tensor]
    put: Callable[[Tensor, Tensor], Tensor]
    """From the parent and the view's new content to the parent's."""
    integers: tuple[Any, ...] = ()
    """The index, if it is integers alone, so that `a[i][j]` can become `a[i, j]`."""
    key: tuple[Any, ...] | None = None
    """The index, if the view is by a subscript."""
    is_flat: bool = False
    """For `.flat`, a slice of which is a copy."""


class ViewCall(NamedTuple):
    """A call of NumPy whose result may be a view of its `bases`. Its other arrays are Tensors, as they were then."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    @property
    def bases(self) -> list[Traced]:
        return [item for item in (*self.args, *self.kwargs.values()) if isinstance(item, Traced)]


class IfEmpty(NamedTuple):
    """How NumPy's array of a traced list differs if that is empty. Each use checks that it is not."""

    has_items: Tensor
    differs: frozenset[str]
    """Among "dtype" and "rank"."""


class Hook(NamedTuple):
    """A NumPy function that code which pirx has not converted calls on a traced array."""

    function: Any


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    return (
        (lambda a, b: current().flow.call(function, b, a))
        if reflected
        else lambda *given: current().flow.call(function, *given)
    )


class Traced:
    """A scalar holds a Tensor. An array is a cell, or a view of one, so that every alias sees a write."""

    __slots__ = (
        "_made_by",
        "_read_at",
        "_tensor",
        "birth",
        "form",
        "has_views",
        "if_empty",
        "is_contiguous",
        "is_number",
        "lens",
        "parent",
        "part",
        "python_kinds",
        "storage",
    )

    def __init__(self, tensor: Tensor, storage: Storage | None = None) -> None:
        self._tensor, self.storage, self.birth = tensor, storage, storage.birth if storage else current().region
        self.form: Form = "array" if storage else "scalar"
        self.parent: Traced | None = None
        self.lens: Lens | None = None
        self._made_by: ViewCall | None = None
        self.part: int | None = None
        """Which of the results of `view_call` this is, if that has several."""
        self._read_at: tuple[Any, ...] = ()
        self.has_views = False
        self.is_contiguous = False
        """Whether NumPy's array is sure to be in C order, which decides whether a reshape is a view."""
        self.python_kinds: Kinds = _NO_KINDS
        self.if_empty: IfEmpty | None = None
        self.is_number: Tensor | None = None
        """If a scalar was joined with an array: whether this is still the scalar, which is held with sizes of 1."""

    @classmethod
    def array(cls, tensor: Tensor) -> Traced:
        """A new array. Beyond rank 1, NumPy may give a result the layout of an operand."""
        tensor = basic.strong(tensor)
        array = cls(tensor, Storage(tensor))
        array.is_contiguous = tensor.ndim < 2
        return array

    @classmethod
    def of(cls, tensor: Tensor) -> Traced:
        """A new array, or for rank 0 a scalar."""
        return cls.array(tensor) if tensor.ndim else cls(tensor)

    def seen_through(self, tensor: Tensor, lens: Lens) -> Traced:
        """A view of this array, whose content is now `tensor`."""
        view = Traced(basic.strong(tensor), self.storage)
        view.parent, view.lens, view.birth = self, lens, current().region
        view._read_at = self.held(), view.birth, view._tensor
        self.has_views = True
        return view

    def made_by(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Traced:
        """Note the call of NumPy that gives this view."""
        self._made_by = ViewCall(function, args, kwargs)
        return self

    def made_among(self, call: ViewCall, part: int | None) -> None:
        self._made_by, self.part = call, part

    @property
    def view_call(self) -> ViewCall | None:
        """The call that gives this array. One that may be a copy has none once it has been written to."""
        is_written = self.parent is None and self.storage is not None and self.storage.content is not self._tensor
        return None if is_written else self._made_by

    def become_view(self, make: Callable[[Traced], Traced]) -> None:
        """Turn into the view that `make` gives of what this is now, as when `.shape` is assigned."""
        former = Traced(self._tensor, self.storage)
        for name in self.__slots__:
            setattr(former, name, getattr(self, name))
        view = make(former)
        for name in self.__slots__:
            setattr(self, name, getattr(view, name))

    @property
    def is_private(self) -> bool:
        """Whether this array was made in the present region, and nothing else in the trace counts on its shape."""
        storage, region = self.storage, current().region
        if storage is None or storage.is_outer or storage.origin or storage.links() or self.has_views:
            return False
        return self.birth is region and storage.birth is region and not region.depth

    def held(self) -> Tensor:
        """The present content, as it is stored."""
        if self.parent is None or self.lens is None:
            return self.storage.read() if self.storage else self._tensor
        base = self.parent.held()
        if base is not self._read_at[0] or not self._read_at[1].is_open:
            self._read_at = base, current().region, basic.ensure_shape(self.lens.get(base), self._tensor.shape)
        tensor: Tensor = self._read_at[2]
        return tensor

    def read(self) -> Tensor:
        self._require_array()
        return self.held()

    def require_items(self) -> None:
        if self.if_empty is not None:
            message = "NumPy makes float64[0] of an empty list, and this program cannot; test the list first"
            basic.require(self.if_empty.has_items, message + ", or give dtype=" * (self.if_empty.differs == {"dtype"}))

    def _require_array(self) -> None:
        self.require_items()
        if self.is_number is not None:
            message = "an array is needed, but this is still the number that it started as; start it as an array"
            basic.require(~self.is_number, message)

    def write(self, content: Tensor) -> None:
        """Replace the content by one of the same dtype and shape."""
        self._require_array()
        content = basic.ensure_shape(content, self._tensor.shape)
        if self.parent is not None and self.lens is not None:
            self.parent.write(self.lens.put(self.parent.held(), content))
        elif self.storage is not None:
            with self.storage.origin.writing(self) if self.storage.origin else nullcontext():
                self.storage.write(content)
            self.take_name(self.storage.name)
        else:
            raise ArgumentTypeError("a scalar cannot be written to")

    def take_name(self, name: str) -> None:
        """Give the name of a variable to the storage and the value, unless they have one."""
        tensor = self._tensor
        if self.storage is not None and self.parent is None:
            self.storage.name, tensor = self.storage.name or name, self.storage.content
        if isinstance(tensor, Tensor) and isinstance(tensor.content, Value):
            tensor.content.name = tensor.content.name or name

    @property
    def is_weak(self) -> bool:
        return self._tensor.weak

    @property
    def narrowest(self) -> DType:
        """For a Python number: bool or int, if on some path it is that and not what the Tensor says."""
        kinds = [self.dtype, *self.python_kinds] if self.is_weak else [self.dtype]
        return min(kinds, key=lambda dtype: "bifc".find(dtype.kind))

    @property
    def python_types(self) -> list[type]:
        """The classes that this stands for, on one path or another."""
        own: list[type] = [*[np.ndarray] * (self.form != "scalar"), *[self.dtype.type] * (self.form != "array")]
        return [
            *([PYTHON_TYPES[self.dtype.kind]] if self.is_weak else own),
            *(PYTHON_TYPES[k.kind] for k in self.python_kinds),
        ]

    # The static-graph builder's view

    @property
    def value(self) -> Value:
        """The present content, in the program."""
        content = self.held().content
        return content if isinstance(content, Value) else self.held().value

    @property
    def name(self) -> str:
        trace = active_trace()
        if trace is not None:
            self.value.name = unique_names(trace.builder.program)[self.value]
        return self.value.name

    @property
    def stop_gradient(self) -> bool:
        return self.value.stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self.value.stop_gradient = stop

    # NumPy's view

    @property
    def dtype(self) -> DType:
        return self._tensor.dtype

    @property
    def ndim(self) -> int:
        self._require_array()
        return self._tensor.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        self._require_array()
        return tuple(map(number, self._tensor.shape))

    @property
    def size(self) -> Any:
        return number(self._tensor.size)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    def __getattr__(self, name: str) -> Any:
        if name in PROPERTIES or name in ("flat", "strides"):
            return Method(self, name, call)()
        if name.startswith("_") or not (name in METHODS or any(hasattr(cls, name) for cls in self.python_types)):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        if name in METHODS or callable(getattr(self.python_types[0], name, None)):
            return Method(self, name, call)
        raise refusal(f"`.{name}` is not supported on traced arrays")

    def __array_function__(self, function: Any, types: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return call(Hook(function), *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return call(Hook(ufunc if method == "__call__" else getattr(ufunc, method)), *args, **kwargs)

    # Python's view

    def now(self, need: str) -> Array:
        """The content, read-only, if it does not depend on the inputs. `need` says who asks."""
        tensor = self.read()
        if tensor.array is None:
            current().outer.make_constant([tensor])
            raise refusal(
                f"{need} needs the value of a traced {tensor.type} now, but it is known only when the program runs",
                "pirx follows Python that it has the source of, and the NumPy functions that its docs list.",
            )
        return np.broadcast_to(tensor.array, tensor.array.shape)

    def __repr__(self) -> str:
        return f"<traced {self._tensor.type}>"

    def __str__(self) -> str:
        trace = active_trace()
        return format(self) if trace and trace.plan else repr(self)

    def __format__(self, spec: str) -> str:
        return format(self.now("making text")[()], spec)

    def __bool__(self) -> bool:
        return bool(self.now("a test of truth"))

    def __index__(self) -> int:
        return operator.index(self.now("an index or a count")[()])

    def __int__(self) -> int:
        return int(self.now("`int`"))

    def __float__(self) -> float:
        return float(self.now("`float`"))

    def __hash__(self) -> int:
        return hash(self.now("a key of a dict or a set")[()])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.now("this function"), dtype, copy=copy)

    def __len__(self) -> int:
        if not self.ndim:
            raise ArgumentTypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (call(operator.getitem, self, index) for index in range(len(self)))

    def __copy__(self, memo: Any = None) -> Traced:
        return Traced.array(self.read()) if self.storage else self

    __deepcopy__ = __copy__
    __divmod__, __rdivmod__ = _operator(divmod), _operator(divmod, reflected=True)

    def __contains__(self, item: Any) -> bool:
        return bool(call(operator.contains, self, item))


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    setattr(Traced, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
    for _special in (f"__{_name}__", f"__i{_name}__"):
        setattr(Traced, _special, _operator(getattr(operator, _special)))
for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne", "getitem", "setitem"):
    setattr(Traced, f"__{_name}__", _operator(getattr(operator, _name)))


def number(size: Size) -> Any:
    """What the user's code gets for a scalar: the real thing, if its value is known."""
    if not isinstance(size, Tensor):
        return size
    if size.array is None:
        return Traced(size)
    return size.array.item() if size.weak else size.array[()]


Truth = bool | Traced


def python_bool(tensor: Tensor) -> Truth:
    result: Truth = number(Tensor(tensor.content, weak=True))
    return result
