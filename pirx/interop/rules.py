"""The table of rules that lower foreign ops, and what rules share."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from pirx.errors import ArgumentError, LimitError, UnsupportedError
from pirx.interop.size_folding import SizeFoldingBuilder, at_least
from pirx.ir import Value
from pirx.ir.limits import MAX_LISTED
from pirx.ir.types import Array
from pirx.locks import cached_property
from pirx.ops import basic
from pirx.ops.basic import as_size, cast, reshape, select
from pirx.ops.composites import rearranging
from pirx.ops.composites.arguments import as_list, at_most, flat, static_int, xp
from pirx.ops.tensor import Size, Tensor, current_builder

C = TypeVar("C")
F = TypeVar("F", bound=Callable[..., Any])
MAX_READ_INTEGERS, MAX_READ_FLOATS = 256, 32
"""The elements of a parameter whose content lowering may depend on. A Session's cache is keyed by just these."""
#: Attributes that say where or how fast an op runs, or how it is trained.
_WITHOUT_EFFECT = ("place", "stop_gradient", "persistable", "struct_name", "use_mkldnn", "use_onednn", "use_cudnn")


class UnsupportedAttributeError(UnsupportedError):
    """An op has an attribute, or a value of one, that its rule does not handle."""


@dataclass(frozen=True)
class Rule:
    """`function(*operands, **attributes)` gives the results. A `node` keyword gets the op's `Node`."""

    function: Callable[..., Any]
    ignored: Sequence[str] = ()
    """Attributes that do not change the results."""
    is_numpy: bool = False
    """Whether `function` is a user's, to be traced, rather than one on Tensors."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def keywords(self, attrs: Mapping[str, Any], operand_count: int) -> dict[str, Any]:
        """The attributes to call `function` with. One that it has no parameter for is refused."""
        skipped = (*_WITHOUT_EFFECT, *self.ignored)
        given = {
            name + "_" * keyword.iskeyword(name): value
            for name, value in attrs.items()
            if not name.startswith("@") and (name not in skipped or name in self.signature.parameters)
        }
        try:
            self.signature.bind_partial(*[None] * operand_count, **given)
        except TypeError as error:
            unknown = [name for name in given if name not in self.signature.parameters]
            cause = f"the attribute `{unknown[0]}` is not supported" if unknown else f"its operands do not fit: {error}"
            raise UnsupportedAttributeError(cause) from None
        return given


RULES: dict[str, Rule] = {}
"""pirx's own rules. Each dialect's `rules` package fills it."""
USER_RULES: dict[str, Rule] = {}


def rules_of(dialect: str) -> Callable[..., Callable[[F], F]]:
    """A decorator that registers a rule for the ops of `dialect` that its first argument lists."""

    def rule(names: str, ignored: str = "") -> Callable[[F], F]:
        def decorate(function: F) -> F:
            RULES.update({f"{dialect}.{name}": Rule(function, ignored.split()) for name in names.split()})
            return function

        return decorate

    return rule


def lowering(op_name: str) -> Callable[[F], F]:
    """A decorator: how to run the foreign op `op_name`, such as "pd_op.foo" or "onnx.com.example.Foo".

    The function is plain NumPy. It takes the op's operands in order and its attributes by name, and returns its
    result, or a tuple of them. It takes the place of pirx's own rule, if there is one.
    """
    if not isinstance(op_name, str) or "." not in op_name:
        raise ArgumentError(f'`lowering` takes the name of a foreign op, such as "pd_op.foo", not {op_name!r}')

    def decorate(function: F) -> F:
        USER_RULES[op_name] = Rule(function, is_numpy=True)
        return function

    return decorate


def choice(name: str, value: Any, *supported: Any) -> Any:
    """`value`, which is refused unless it is one of `supported`."""
    if value not in supported:
        raise UnsupportedAttributeError(f"`{name}={value!r:.40}` is not supported")
    return value


def stored(x: Tensor, is_useful: Callable[[Array], bool] = lambda array: True) -> Array | None:
    """The content of `x`, if it is of use, and is known now or is a small parameter, which then becomes a constant."""
    builder = current_builder()
    op = x.content.produced_by("parameter") if isinstance(x.content, Value) else None
    if op is None or not isinstance(builder, SizeFoldingBuilder):
        return x.array if x.array is not None and is_useful(x.array) else None
    array = np.asarray(builder.program.parameters[op.attrs["name"]])
    if array.size > MAX_READ_FLOATS or not is_useful(array):
        return None
    builder.read_parameters.add(op.attrs["name"])
    return array


def scalar(x: Tensor) -> Tensor:
    return reshape(x, ())


def few(count: C, what: str) -> C:
    """`count`, which is refused if it is too many to make an op for each."""
    if isinstance(count, int) and count > MAX_LISTED:
        raise LimitError(f"{what} has {count:,} items; the limit is {MAX_LISTED:,}")
    return count


def coordinates(indices: Tensor) -> tuple[Tensor, ...]:
    few(indices.dims[-1], "each index")
    return rearranging.coordinates(indices)


def sizes(given: Any) -> list[Size]:
    """The integers in an attribute, a tensor or a vector of tensors. They may be known only at run time."""
    if isinstance(given, Tensor):
        few(given.size, "a list of sizes")
        return [as_size(cast(item, "int64")) for item in as_list(flat(given), "the length of a list of sizes")]
    if isinstance(given, list | tuple):
        few(len(given), "a list of sizes")
        return [size for item in given for size in sizes(item)]
    return [] if given is None else [int(given)]


def integers(given: Any, what: str = "an axis") -> list[int]:
    return [static_int(size, what) for size in sizes(given)]


def keeping_zeros(x: Tensor, shape: list[Size]) -> list[Size]:
    """`shape`, where a 0 stands for the size that `x` has there."""

    def resolved(size: Size, own: Size) -> Size:
        if basic.sizes_equal(size, own) or basic.sizes_equal(size, 0) is False:
            return size
        if basic.sizes_equal(size, 0):
            return own
        if at_most(0, size):  # a size of some tensor: keep it symbolic, and refuse the one case in which it differs
            message = "a computed size of 0 would stand for the input's size, {}"
            basic.require((size != 0) | (own == 0), message, own, error="NotImplementedError")
            return size
        return as_size(select(size == 0, own, size))

    return [*map(resolved, shape, x.shape), *shape[x.ndim :]]


def divide(a: Tensor, b: Tensor) -> Tensor:
    """Integers round towards zero."""
    if a.dtype.kind == "f":
        return a / b
    return a // b if a.dtype.kind == "u" or (at_least(a, 0) and at_least(b, 0)) else (a - xp.fmod(a, b)) // b


def unary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A rule with no attributes, whatever options `function` has."""
    return lambda x: function(x)


def binary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: function(a, b)
