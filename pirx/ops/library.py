"""Calls of NumPy and SciPy at run time, on Tensors, and what can stand in for them where there is no Python."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pirx.errors import PirxError, RunError, UnsupportedError
from pirx.ir.types import SHORT_NAMES
from pirx.ops import allow_list, basic
from pirx.ops.call_forms import leaves_of, parse_arguments, with_leaves, write_arguments, write_results
from pirx.ops.call_samples import samples_of
from pirx.ops.dispatch import LIBRARY_CALL, implements
from pirx.ops.primitives.calls import copied, run_library
from pirx.ops.tensor import RankZeroArray, Size, Tensor, as_tensor, current_builder, from_dim, is_weak
from pirx.process_wide import warnings_ignored

_OUTPUTS = ("out", "output", "distances", "indices")


class Portable(NamedTuple):
    """A library function in terms of the other primitives, for packages, ONNX and gradients."""

    function: Callable[..., Any]
    is_quicker: Callable[..., Any] | None = None
    """Set if `function` is also what `trace` captures: whether, for these arguments, its C beats a call of NumPy."""
    takes_complex: bool = False


PORTABLE: dict[str, Portable] = {}
WITH_GRADIENT: dict[str, Portable] = {}
"""For gradients, in place of a portable form whose vectors may point the other way: the call, and a formula."""
SHAPES: dict[str, Callable[..., Sequence[Sequence[Size]]]] = {}
"""For a function whose dtypes do not depend on the data: the shape of each result, from its arguments."""


def tentatively(code: Callable[[], Any]) -> Any:
    """What `code` gives, for its types alone. The ops that it makes are dropped."""
    builder = current_builder()
    scratch = builder.open_scope()
    try:
        with builder.inside(scratch):
            return code()
    finally:
        scratch.block.discard()


def sized(x: Tensor, shape: Iterable[Size | None]) -> Tensor:
    """A result, with those of its sizes that are known, so that later ops can prove them equal to others."""
    sizes = [own if size is None else size for own, size in zip(x.shape, shape, strict=True)]
    return basic.ensure_shape(x, sizes) if sizes else x


def _emit(name: str, text: str, operands: Sequence[Tensor], like: Sequence[Any]) -> list[Tensor]:
    numbers = [at for at, leaf in enumerate(like) if is_weak(leaf)]
    kinds = write_results(((leaf.dtype, leaf.ndim) for leaf in map(as_tensor, like)), numbers)
    attrs = {"function": name, "arguments": text, "results": kinds}
    op = current_builder().create("call", [operand.value for operand in operands], attrs)
    return list(map(_held_as, op.results, like))


def _held_as(content: Any, leaf: Any) -> Tensor:
    return RankZeroArray(content) if isinstance(leaf, np.ndarray) and not leaf.ndim else Tensor(content, is_weak(leaf))


def call_in_place_of(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """A call of `name`, with the types that its portable form gives. That form itself, if a call cannot pay."""
    builder, (function, is_quicker, *_) = current_builder(), PORTABLE[name]
    model = tentatively(lambda: function(*args, **kwargs))
    try:
        text, operands = write_arguments(args, kwargs)
    except UnsupportedError:
        return function(*args, **kwargs)
    if is_quicker is None or tentatively(lambda: as_tensor(is_quicker(*args, **kwargs)).known) == 1:
        return function(*args, **kwargs)
    results = [
        sized(result, (from_dim(dim) if builder.sees_dim(dim) else None for dim in leaf.dims))
        for result, leaf in zip(_emit(name, text, operands, leaves_of(model)), leaves_of(model), strict=True)
    ]
    return with_leaves(model, iter(results))


def _require_no_writes(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    named = dict(kwargs)
    with contextlib.suppress(TypeError, ValueError):  # the function has no signature, or will itself object
        named |= inspect.signature(allow_list.resolve(name)).bind(*args, **kwargs).arguments
    for key, item in named.items():
        is_permission = key.startswith("overwrite") and not (item is None or item is False)
        if (
            is_permission
            or (key == "copy" and item is not True)
            or (key in _OUTPUTS and isinstance(item, Tensor | np.ndarray))
        ):
            raise UnsupportedError(f"`{name}` is not supported with `{key}=`, since it would write to an argument")


def _tried(name: str, text: str, operands: Sequence[Tensor], prefers_real: bool) -> Any:
    """The function's result on the first sample that it accepts."""
    function, arguments, problems = allow_list.resolve(name), parse_arguments(text), []
    for sample in samples_of(operands, prefers_real):
        try:
            with np.errstate(all="ignore"), warnings_ignored():
                return run_library(name, function, *arguments.filled(sample, copied))
        except RunError as error:
            problems.append(str(error))
    cause = problems[0] if problems else "its arguments are too large"
    raise UnsupportedError(f"the types that `{name}` gives are not known, since it fails on every sample: {cause}")


def call_library(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], depends_on_data: bool = True) -> Any:
    """The result of an allow-listed function. Its dtypes and ranks come from a sample, and its sizes from the run."""
    _require_no_writes(name, args, kwargs)
    text, operands = write_arguments(args, kwargs)
    is_known = all(operand.array is not None for operand in operands)
    if is_known:
        filled = parse_arguments(text).filled([operand.array for operand in operands], copied)
        with np.errstate(all="ignore"):
            result = run_library(name, allow_list.resolve(name), *filled)
    else:
        result = _tried(name, text, operands, depends_on_data)
    leaves = leaves_of(result)
    for leaf in leaves:
        is_array = type(leaf) is np.ndarray or isinstance(leaf, np.generic | int | float | complex)
        if not is_array or np.asarray(leaf).dtype not in SHORT_NAMES:
            shown = f"an array of {np.asarray(leaf).dtype}" if is_array else f"a {type(leaf).__name__}"
            raise UnsupportedError(f"`{name}` gives {shown}, which a program cannot hold")
    if is_known:
        return with_leaves(result, (_held_as(as_tensor(leaf).content, leaf) for leaf in leaves))
    return with_leaves(result, iter(_emit(name, text, operands, leaves)))


@implements(LIBRARY_CALL)
def call_by_name(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """What traces an allow-listed function that has no composite."""
    function = allow_list.resolve(name)
    shapes: Sequence[Sequence[Size]] | None = None
    if isinstance(function, np.ufunc) and not function.signature:
        shapes = [basic.broadcast_shapes(*(as_tensor(item).shape for item in args))] * function.nout
    elif name in SHAPES:
        with contextlib.suppress(PirxError, TypeError):  # the function itself judges unusual arguments
            shapes = SHAPES[name](*args, **kwargs)
    result = call_library(name, args, kwargs, depends_on_data=shapes is None)
    return result if shapes is None else with_leaves(result, map(sized, leaves_of(result), shapes))
