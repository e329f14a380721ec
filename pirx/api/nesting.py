"""A transform of a function inside traced code: the function is traced as a region, transformed, and inlined."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pirx.api.calling import as_traced, built
from pirx.api.staging import Arguments, Step, Transformed
from pirx.ir import Program, Signature, Structure, Value
from pirx.ir.program import result_structure
from pirx.ir.structure import flatten
from pirx.ops.control import wrap
from pirx.ops.tensor import Tensor
from pirx.passes.inlining import inline
from pirx.passes.outlining import outline
from pirx.tracing.cleanup import drop_bookkeeping
from pirx.tracing.core.refusals import AlwaysRaises, refusal
from pirx.tracing.core.registry import Family, model
from pirx.tracing.core.trace import call, current
from pirx.tracing.flow.joining import Path
from pirx.tracing.values.lifting import NUMBERS, present, to_tensor
from pirx.tracing.values.traced import Traced


def _tensors_of(nested: Any, what: str) -> tuple[Structure, list[Tensor]]:
    current().outer.expose(nested)
    structure, leaves = flatten(nested, lambda item: present(item) is not item)
    for leaf in leaves:
        if not isinstance(leaf, (Traced, np.ndarray, *NUMBERS)) or (
            isinstance(leaf, Traced) and not _has_one_type(leaf)
        ):
            raise refusal(f"{what} of a derivative or a `vmap` should hold arrays and numbers, each of one type")
    return structure, list(map(to_tensor, leaves))


def _has_one_type(item: Traced) -> bool:
    return len(item.python_types) == 1


def _program_of(function: Callable[..., Any], arguments: Arguments) -> tuple[Program, list[Value]]:
    """A program for `function`. It takes the leaves of the arguments, and then the outer values that come with it."""
    trace, found = current(), list[tuple[Structure, list[Value]]]()
    scope = trace.builder.open_scope([leaf.type for leaf in arguments.leaves])

    def run() -> None:
        given = [
            as_traced(Tensor(arg, leaf.weak)) for arg, leaf in zip(scope.block.args, arguments.leaves, strict=True)
        ]
        args, kwargs = built(arguments.structure, given)
        structure, results = _tensors_of(call(function, *args, **kwargs), "the result")
        if any(item.held().content is not arg for item, arg in zip(given, scope.block.args, strict=True)):
            raise refusal("a function that writes to its argument cannot be transformed", "Write to a copy.")
        found.append((structure, [result.value for result in results]))

    path = Path.run(scope, (), run, "is", is_loop=False)
    path.report()
    if path.raised:
        raise refusal("the function of a derivative or a `vmap` raises on every path")
    if path.is_dead:
        raise AlwaysRaises  # the loop around it has the error, and may yet be traced again
    for slot in path.slots.values():
        raise refusal(f"a function that changes `{slot.name}` cannot be transformed", "Return the new value.")
    ((structure, results),) = found
    program, captured, copies = outline(scope.block, results)
    spare = (copies[value].op for op in scope.block.walk() if op in trace.bookkeeping for value in op.results)
    drop_bookkeeping(program, set(filter(None, spare)))
    scope.block.discard()
    program.signature = Signature(result=structure)
    return program, captured


@model(Family("call", Transformed), "pirx.vmap(pirx.grad(lambda v: np.sin(v * a)))(x)")
def _call_transformed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    structure, tensors = _tensors_of((args, kwargs), "an argument")
    arguments, steps = Arguments.of_tensors(structure, tensors), list[Step]()
    while isinstance(function, Transformed):
        arguments, step = function.transform(arguments)
        function, steps = call(getattr, function, "function"), [step, *steps]
    program, captured = _program_of(function, arguments)
    program = functools.reduce(lambda done, step: step(done), steps, program)
    outputs = inline(program, [*tensors, *map(wrap, captured)])
    return built(result_structure(program), list(map(as_traced, outputs)))
