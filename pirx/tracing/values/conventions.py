"""What NumPy's functions do that their values do not show: which results are views, scalars or in C order.

A composite computes values. `arrays.call_composite` adds the rest from this table, by the function's name.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pirx.ir.types import BOOL, I64
from pirx.ops import basic
from pirx.ops.tensor import Tensor
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current
from pirx.tracing.values import overlap
from pirx.tracing.values.lifting import is_numeric, present, reshaping, scattering, to_tensor, transposing
from pirx.tracing.values.traced import Lens


class Call(NamedTuple):
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    @property
    def source(self) -> Any:
        """The array or number that the result may be a view of: the first argument, after `einsum`'s subscripts."""
        given = [*self.args, *self.kwargs.values(), None]
        first = present(given[isinstance(given[0], str)])
        return first if is_numeric(first) else None

    @property
    def order(self) -> str | None:
        by_position = (item for item in self.args if isinstance(item, str) and item.upper() in ("C", "F", "A", "K"))
        order: str | None = self.kwargs.get("order", next(by_position, None))
        return order


class Convention(NamedTuple):
    prepare: Callable[[Call], Call] = lambda call: call
    """It checks or rewrites the arguments, before anything is traced."""
    finish: Callable[[Any, Call], Any] = lambda result, call: result
    """It relates the parts of a new result to each other, or to the arguments."""

    # The class of the result
    keeps_rank_0: bool = False
    """It gives an array of rank 0 where most functions give a scalar."""
    wraps_number: bool = False
    """It does so for a Python number."""
    on_number: Callable[[Tensor], Tensor] | None = None
    """For a function that gives a Python number for one: that number, from the composite's result."""

    # Its layout
    makes_c_order: bool = False
    follows_operands: bool = False
    """Its result is in C order if its operands all are."""

    # `out=`
    casts_last: bool = False
    """It computes in its own dtype, whatever that of `out=` is."""
    is_unbuffered: bool = False
    """It reads its other arguments while it writes."""

    # For a function that may give a view
    is_copy: Callable[[Call], bool] = lambda call: False
    """Whether it is sure not to, for these arguments."""
    is_conversion: bool = False
    """It gives the array itself, if that has the dtype and the layout that it asks for."""
    needs_c_order: bool = False
    is_part: bool = False
    """It gives a view of one part of a complex array."""
    views_each: bool = False
    """It takes any number of arrays, and gives a view of each."""
    lens: Callable[[Callable[[Tensor], Tensor]], Lens] = scattering
    views_any_vector: bool = False
    """A reshape that needs no copy of a vector, whatever its stride."""
    is_read_only: bool = False


_USUAL = Convention()
_CONVENTIONS: dict[str, Convention] = {}


def convention_of(name: str) -> Convention:
    return _CONVENTIONS.get(name, _USUAL)


def _note(names: str, **fields: Any) -> None:
    for name in names.split():
        _CONVENTIONS[name] = convention_of(name)._replace(**fields)


def _trims_an_array(call: Call) -> Call:
    if call.source is None:
        raise refusal("`trim_zeros` gives the class that it is given", "Pass it an array.")
    return call


def _writes_unless_copied(call: Call) -> Call:
    kwargs = dict(call.kwargs)
    return Call(call.args, kwargs if kwargs.pop("copy", True) else kwargs | {"out": call.source})


def _with_axes_of_one(call: Call) -> Call:
    """The last resort of `squeeze`: a size that comes from the data is taken not to be 1, and that is checked."""
    plan = current().plan
    if len(call.args) != 1 or call.kwargs or not (plan and plan.has_fixed_sizes):
        return call
    x = to_tensor(call.args[0])
    for size in (size for size, dim in zip(x.shape, x.dims, strict=True) if dim != 1):
        basic.require(size != 1, "a size is 1, so `squeeze` would give another rank", error="NotImplementedError")
    return Call(call.args, {"axis": tuple(axis for axis, dim in enumerate(x.dims) if dim == 1)})


def _with_bins_as_edges(result: Any, call: Call) -> Any:
    overlap.note(result[1:] if isinstance(result, tuple) else result, [*call.args[1:], call.kwargs.get("bins")])
    return result


def _as_python_part(result: Tensor) -> Tensor:
    """`True.real` is the int 1."""
    return basic.cast(result, I64) if result.dtype == BOOL else result


_note("trim_zeros", prepare=_trims_an_array)
_note("nan_to_num", prepare=_writes_unless_copied)
_note("squeeze", prepare=_with_axes_of_one)
_note("diag_indices diag_indices_from", finish=lambda result, call: result[:1] * len(result))
_note("histogram histogram2d histogramdd histogram_bin_edges", finish=_with_bins_as_edges)

_note("zeros ones empty full arange eye identity zeros_like ones_like empty_like full_like", keeps_rank_0=True)
_note("array asarray asanyarray ascontiguousarray copy where cov pad tensordot block roll", keeps_rank_0=True)
_note("broadcast_arrays isin unique unique_all unique_inverse", keeps_rank_0=True)
_note("squeeze transpose permute_dims reshape broadcast_to", wraps_number=True)
_note("real imag conjugate", on_number=_as_python_part)
_note("isreal", on_number=lambda result: result)

_note("zeros ones empty full arange eye identity mgrid", makes_c_order=True)
_note("operator", follows_operands=True)

_note("clip concatenate concat stack outer any all", casts_last=True)
_note("concat concatenate fill_diagonal place stack", is_unbuffered=True)

_note("flip", is_copy=lambda call: not call.source.ndim)  # it gives a scalar
_note("unstack diag", is_copy=lambda call: call.source.ndim == 1)
_note("diff", is_copy=lambda call: bool([*call.args[1:], call.kwargs.get("n", 1)][0]))
_note("conj conjugate", is_copy=lambda call: call.source.dtype.kind == "c")
_note("einsum", is_copy=lambda call: sum(map(is_numeric, call.args)) > 1)
_note("array asarray asanyarray ascontiguousarray astype", is_conversion=True)
_note("ascontiguousarray", needs_c_order=True)
_note("real imag", is_part=True)
_note("atleast_1d atleast_2d atleast_3d", views_each=True)
_note("T mT transpose permute_dims matrix_transpose swapaxes moveaxis rollaxis", lens=transposing)
_note("reshape ravel", lens=reshaping)
_note("reshape", views_any_vector=True)
_note("broadcast_to diagonal sliding_window_view", is_read_only=True)
