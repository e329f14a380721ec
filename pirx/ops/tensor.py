"""An immutable, NumPy-style array whose content is known now, or is a value of the program being built.

Composites are written once on Tensors. They compute at once on known content and emit primitives on any other.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, OperandError, RunError, TraceError, UnsupportedError
from pirx.ir import Builder, Dim, TensorType, Value, dims
from pirx.ir.inference import is_expressible
from pirx.ir.types import BOOL, INDEX, Array, DType, as_dtype, within_limits
from pirx.ops.dispatch import FUNCTIONS, METHODS, PROPERTIES, find_ufunc, on_complex
from pirx.ops.primitive import Primitive, definition_of

Size: TypeAlias = "int | Tensor"
_MAX_FOLDED_GROWTH = 1024  # elements: past this, the op that makes an array is smaller in a file than the array
_MIN_COMPRESSED = 17  # elements
_BUILDER: ContextVar[Builder | None] = ContextVar("builder", default=None)


@contextmanager
def building(builder: Builder | None) -> Iterator[None]:
    """Make `builder` the one that Tensors emit to."""
    token = _BUILDER.set(builder)
    try:
        yield
    finally:
        _BUILDER.reset(token)


def active_builder() -> Builder | None:
    return _BUILDER.get()


def current_builder() -> Builder:
    builder = _BUILDER.get()
    if builder is None:
        raise TraceError("a traced value was used after its trace ended, or outside its `program_guard`")
    return builder


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Tensor]:
    def method(*operands: Any) -> Tensor:
        result: Tensor = FUNCTIONS[function].function(*(operands[::-1] if reflected else operands))
        return result

    return method


class Tensor:
    """`content` is an array, a `Value`, or a symbolic dimension that gets its ops only when a value is needed.

    A `weak` Tensor stands for a Python number: it has rank 0 and takes the dtype of the array that it meets.
    """

    __slots__ = ("_made", "content", "type", "weak")

    def __init__(self, content: Array | Value | dims.Expr, weak: bool = False) -> None:
        self.content, self.weak = content, weak
        self._made: tuple[Builder, Value] | None = None
        self.type: TensorType
        if isinstance(content, Value):
            self.type = content.tensor_type
        else:
            self.type = INDEX if isinstance(content, dims.Expr) else TensorType(content.dtype, content.shape)

    def __repr__(self) -> str:
        return f"Tensor({self.content!r})"

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The shape as the IR spells it, for proofs with `pirx.ir.dims`."""
        return self.type.shape

    @property
    def shape(self) -> tuple[Size, ...]:
        """The shape as numbers to compute with."""
        return tuple(map(from_dim, self.type.shape))

    @property
    def size(self) -> Size:
        return from_dim(self.type.size)

    @property
    def array(self) -> Array | None:
        """The content, if it is known now."""
        return self.content if isinstance(self.content, np.ndarray) else None

    @property
    def known(self) -> Dim | None:
        """What a rank-0 i64 or bool is known to hold."""
        content = self.content
        if isinstance(content, np.ndarray):
            return int(content) if not content.ndim and content.dtype in (INDEX.dtype, BOOL) else None
        return content.known if isinstance(content, Value) else content

    @property
    def value(self) -> Value:
        """This tensor in the program being built."""
        builder, content = current_builder(), self.content
        if isinstance(content, np.ndarray):
            if self._made is None or self._made[0] is not builder or not builder.sees(self._made[1]):
                self._made = builder, _lift(builder, content)
            return self._made[1]
        if isinstance(content, Value):
            if builder.sees(content):
                return content
        elif builder.sees_dim(content):
            return builder.size(content)
        raise TraceError("a traced value was used outside the branch, loop or trace that made it")

    def _now(self, need: str) -> Array:
        if not isinstance(self.content, np.ndarray):
            raise UnsupportedError(f"{need} must be known before the program runs, but it depends on the inputs")
        return self.content

    def __bool__(self) -> bool:
        return bool(self._now("this condition"))

    def __index__(self) -> int:
        return operator.index(self._now("this integer")[()])

    def __int__(self) -> int:
        return int(self._now("this integer"))

    def __float__(self) -> float:
        return float(self._now("this number"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._now("this array"), dtype, copy=copy)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise ArgumentTypeError("iteration over a 0-d array")
        return (self[index] for index in range(self.shape[0]))

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return functools.partial(METHODS[name].function, self)
        if name in PROPERTIES:
            return PROPERTIES[name].function(self)
        raise AttributeError(f"a traced array has no attribute {name!r}")

    def __array_function__(self, function: Any, types: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if function not in FUNCTIONS:
            raise UnsupportedError(f"{function.__module__}.{function.__name__} is not supported")
        return FUNCTIONS[function].function(*args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        composite = find_ufunc(ufunc, method)
        if composite is None:
            raise UnsupportedError(f"{ufunc.__name__}{f'.{method}' * (method != '__call__')} is not supported")
        return composite.function(*args, **kwargs)

    __getitem__ = _operator(operator.getitem)
    __neg__, __pos__ = _operator(operator.neg), _operator(operator.pos)
    __abs__, __invert__ = _operator(operator.abs), _operator(operator.invert)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__: Callable[..., Tensor] = _operator(operator.eq)  # type: ignore[assignment]
    __ne__: Callable[..., Tensor] = _operator(operator.ne)  # type: ignore[assignment]
    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv), _operator(operator.floordiv, True)
    __mod__, __rmod__ = _operator(operator.mod), _operator(operator.mod, True)
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, True)
    __and__, __rand__ = _operator(operator.and_), _operator(operator.and_, True)
    __or__, __ror__ = _operator(operator.or_), _operator(operator.or_, True)
    __xor__, __rxor__ = _operator(operator.xor), _operator(operator.xor, True)
    __lshift__, __rlshift__ = _operator(operator.lshift), _operator(operator.lshift, True)
    __rshift__, __rrshift__ = _operator(operator.rshift), _operator(operator.rshift, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)


class RankZeroArray(Tensor):
    """A result that NumPy gives as an array with no axes, where most functions give a scalar."""

    __slots__ = ()


def from_dim(dim: Dim) -> Size:
    return dim if isinstance(dim, int) else Tensor(dim, weak=True)


def is_weak(item: Any) -> bool:
    """Whether `item` is a Python number or stands for one."""
    return item.weak if isinstance(item, Tensor) else type(item) in (bool, int, float, complex)


def _holds_tensor(item: Any) -> bool:
    return isinstance(item, Tensor) or (isinstance(item, tuple | list) and any(map(_holds_tensor, item)))


def as_tensor(item: Any) -> Tensor:
    """A Tensor for a `Value`, or for anything that NumPy takes as an array. The array is not copied."""
    if isinstance(item, Tensor):
        return item
    if isinstance(item, Value):
        return Tensor(item if not isinstance(item.known, int) else np.asarray(item.known, item.tensor_type.dtype))
    if _holds_tensor(item):
        stacked: Tensor = FUNCTIONS[np.array].function(item)
        return stacked
    if isinstance(item, np.ma.MaskedArray | np.matrix):
        raise ArgumentTypeError(f"a {type(item).__name__} is not supported: use a plain ndarray")
    array = np.asarray(item)
    if isinstance(item, int) and array.dtype.kind == "O":
        raise ArgumentError(f"the integer {item} does not fit in 64 bits")
    return Tensor(array.astype(as_dtype(array.dtype), copy=False), is_weak(item))


def _lift(builder: Builder, array: Array) -> Value:
    """A constant, stored without the repetition that `np.zeros` or a broadcast gave it."""
    core = array
    if array.size >= _MIN_COMPRESSED:
        core = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
        bits = core.view(f"{'V' if core.itemsize > 8 else 'u'}{core.itemsize}")
        if bits.flat[-1] == bits.flat[0] and (bits == bits.flat[0]).all():
            core = np.asarray(core.flat[0])
    constant = builder.constant(core)
    return (
        constant
        if core.shape == array.shape
        else builder.emit("broadcast_to", constant, *map(builder.size, array.shape))
    )


def apply(name: str, /, *operands: Any, **attrs: Any) -> Tensor:
    """The result of the primitive `name`, with no promotion or broadcasting. An int operand is an `i64[]`."""
    definition = definition_of(name)
    tensors = [operand if type(operand) is Tensor else as_tensor(operand) for operand in operands]
    if "c" in [tensor.type.dtype.kind for tensor in tensors] and not definition.takes_complex(**attrs):
        result: Tensor = on_complex(name)(*(Tensor(tensor.content) for tensor in tensors), **attrs)
        return result
    if Value not in [type(tensor.content) for tensor in tensors]:
        folded = _fold(definition, tensors, definition.check_attrs(attrs))
        if folded is not None:
            return folded
    return as_tensor(current_builder().emit(name, *[tensor.value for tensor in tensors], **attrs))


def _fold(definition: Primitive, tensors: Sequence[Tensor], attrs: Mapping[str, Any]) -> Tensor | None:
    """The result, if it needs no op."""
    builder = _BUILDER.get()
    arrays = [tensor.content for tensor in tensors if isinstance(tensor.content, np.ndarray)]
    try:
        rule = definition.apply_rule(tensors, attrs)
    except OperandError as error:
        raise type(error)(f"{definition.name}({', '.join(str(t.type) for t in tensors)}): {error}") from None
    (result,) = rule.types
    assert isinstance(result, TensorType)
    if len(arrays) < len(tensors):
        is_product = definition.name == "checked_multiply" and not arrays  # it needs its check for overflow
        if rule.known is None or is_product or not is_expressible(rule.known) or not within_limits(rule.known):
            return None
        return Tensor(np.asarray(rule.known, result.dtype) if isinstance(rule.known, int) else rule.known)
    grows = isinstance(result.size, int) and result.size > _MAX_FOLDED_GROWTH + sum(a.size for a in arrays)
    if builder and (grows or not definition.folds):
        return None
    try:
        if rule.failed:
            definition.check_arrays(arrays, attrs)
        with np.errstate(all="ignore"):
            return Tensor(np.asarray(definition.kernel(*arrays, **attrs)))
    except RunError:
        if builder is None or builder.scope.depth == 0:
            raise
        return None  # the region may never run
