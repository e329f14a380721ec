"""`pirx.callback`: plain Python that a program calls when it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pirx.errors import ArgumentTypeError
from pirx.ir.attributes import PythonFunction
from pirx.ops import basic
from pirx.ops.call_forms import Kind, leaves_of, with_leaves, write_arguments, write_results
from pirx.ops.primitives.calls import callback_results
from pirx.ops.tensor import Size, Tensor, as_tensor, current_builder
from pirx.tracing.core.containers import name_of
from pirx.tracing.core.registry import model
from pirx.tracing.core.trace import current
from pirx.tracing.flow.escaping import for_run_time
from pirx.tracing.spec import Spec
from pirx.tracing.values.arrays import wrap
from pirx.tracing.values.lifting import to_tensors


def callback(fn: Callable[..., Any], result_specs: Any, /, *args: Any) -> Any:
    """`fn(*args)`, as plain Python, each time that the program gets here.

    `result_specs` is a `Spec`, a tuple or list of them, or None. The results are checked against it. The arrays that
    `fn` gets from a program are read-only. Such a program runs, but cannot be saved, exported or differentiated.
    """
    kinds = _kinds(fn, result_specs)
    results = callback_results(name_of(fn), fn(*args), kinds)
    _with_sizes(fn, [as_tensor(array) for array in results], leaves_of(result_specs))
    return with_leaves(result_specs, (array[()] for array in results))


def _kinds(fn: Any, result_specs: Any) -> list[Kind]:
    if not callable(fn):
        raise ArgumentTypeError(f"`callback` takes a function first, not a {type(fn).__name__}")
    specs = leaves_of(result_specs)
    if isinstance(result_specs, dict) or not all(isinstance(spec, Spec) for spec in specs):
        raise ArgumentTypeError(f"a callback's results are a Spec, a tuple of them or None, not {result_specs!r:.60}")
    return [(spec.dtype, len(spec.shape)) for spec in specs]


def _with_sizes(fn: Any, results: Sequence[Tensor], specs: Sequence[Spec]) -> list[Tensor]:
    """Equal names in `specs` are equal sizes."""
    named: dict[str, Size] = {}
    message = f"the callback `{name_of(fn)}` should give a size of {{}}, not {{}}"
    checked = []
    for result, spec in zip(results, specs, strict=True):
        pairs = list(zip(spec.shape, result.shape, strict=True))
        wanted = [own if s is None else named.setdefault(s, own) if isinstance(s, str) else s for s, own in pairs]
        for size, own in zip(wanted, result.shape, strict=True):
            basic.require(as_tensor(size) == own, message, size, own)
        checked.append(basic.ensure_shape(result, wanted))
    return checked


@model(callback, "f(np.sort, pirx.Spec([None], 'float64'), x)", reads_contents=False)
def _traced(fn: Any, result_specs: Any, /, *args: Any) -> Any:
    current().outer.expose(result_specs)
    results = write_results(_kinds(fn, result_specs))
    text, operands = write_arguments(to_tensors(args), {})
    attrs = {"function": PythonFunction(for_run_time(fn), name_of(fn)), "arguments": text, "results": results}
    op = current_builder().create("callback", [operand.value for operand in operands], attrs)
    checked = _with_sizes(fn, [Tensor(result) for result in op.results], leaves_of(result_specs))
    return with_leaves(result_specs, map(wrap, checked))
