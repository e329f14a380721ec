"""`pirx.debug`: a run of a program or a function, recorded value by value."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pirx.api.tracing import plain_form, static_names, trace
from pirx.inspector.record import RunRecord
from pirx.inspector.recorder import flat_inputs, record_run
from pirx.inspector.sources import Sources
from pirx.ir import Program
from pirx.ir.structure import flatten
from pirx.runtime import as_primitives
from pirx.runtime.binding import Binder
from pirx.tracing import Spec
from pirx.tracing.capture import Fixed, argument_names


def debug(
    program: Program | Callable[..., Any],
    /,
    *arrays: Any,
    watch: str | Iterable[str] = (),
    max_steps: int | None = None,
    **arrays_by_name: Any,
) -> RunRecord:
    """Run `program` as `Session.run` would, and record it. A fault or Ctrl-C ends the run but not the record.

    A function, jitted or not, is first traced for these arguments, with every size dynamic. `watch` names values to
    keep in full: `"x"` is every value of that variable, and `"%x.2"` is one. `max_steps` bounds the iterations of all
    loops together. The arguments are never written to.
    """
    if callable(program) and not isinstance(program, Program):
        static, names = static_names(program), argument_names(plain_form(program), arrays, arrays_by_name)
        given = dict(zip(names, [*arrays, *arrays_by_name.values()], strict=True))
        specs = [Fixed(item) if name in static else _any_size(item) for name, item in given.items()]
        program = trace(program, *specs[: len(arrays)], **dict(zip(arrays_by_name, specs[len(arrays) :], strict=True)))
        arrays, arrays_by_name = tuple(item for name, item in given.items() if name not in static), {}
    primitives = as_primitives(program)
    inputs = flat_inputs(primitives, Binder(primitives).flatten(arrays, arrays_by_name))
    return record_run(primitives, inputs, [watch] if isinstance(watch, str) else watch, max_steps, Sources(primitives))


def _any_size(argument: Any) -> Any:
    structure, leaves = flatten(argument)
    return structure.build(Spec([None] * x.ndim, x.dtype) if isinstance(x, np.ndarray) else x for x in leaves)
