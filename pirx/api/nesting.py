"""A transform of a function: the function is traced as a region, transformed, and inlined."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pirx.api.calling import built
from pirx.api.staging import Arguments, Step, Transformed
from pirx.ir import Program, Signature, Structure, TensorType, Value
from pirx.ir.program import result_structure
from pirx.ir.structure import flatten
from pirx.nn import Layer
from pirx.ops.control import wrap
from pirx.ops.tensor import Tensor
from pirx.passes.inlining import inline
from pirx.passes.outlining import outline
from pirx.runtime import as_primitives
from pirx.tracing.cleanup import drop_bookkeeping
from pirx.tracing.core.containers import stored
from pirx.tracing.core.refusals import AlwaysRaises, refusal
from pirx.tracing.core.registry import DECLINED, Family, model
from pirx.tracing.core.trace import call, current
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import Pinned
from pirx.tracing.flow.joining import Join, Path
from pirx.tracing.flow.regions import always_live
from pirx.tracing.values.lifting import NUMBERS, present, to_tensor, to_traced
from pirx.tracing.values.traced import Traced


def tensors_of(nested: Any, what: str) -> tuple[Structure, list[Tensor]]:
    current().outer.expose(nested)
    structure, leaves = flatten(nested, lambda item: present(item) is not item)
    for leaf in leaves:
        is_mixed = isinstance(leaf, Traced) and len(leaf.python_types) > 1 and what != "the result"
        if is_mixed or not isinstance(leaf, (Traced, np.ndarray, *NUMBERS)):
            raise refusal(f"{what} of a derivative or a `vmap` should hold arrays and numbers, each of one type")
    return structure, list(map(to_tensor, leaves))


@model(Layer._arrays, "list(f(pirx.nn.LayerNorm(2)))", reads_contents=False)
def _outer_arrays(layer: Layer) -> Any:
    """One read of an outer layer. To trace the search would read all of it, and so forbid a change to its counters."""
    outer, inside = environment(), {id(inner) for inner in layer._layers()}
    held = (stored(outer.state.owners[owner], str(key)) for owner, key in outer.state.changes if owner in inside)
    if not outer.is_live(layer) or not all(isinstance(item, int | float) for item in held):
        return DECLINED
    source = outer.pin(layer).then("{1}({0})", Pinned(Layer._arrays))
    return outer.read(source, layer._arrays(), outer.path(layer) or "", as_input=False)


def _weights_of(argument: Any) -> dict[str, Traced] | None:
    """For a Layer or a Program, what a derivative is taken by."""
    if isinstance(argument, Layer):
        return {name: to_traced(array) for name, array in call(call(getattr, argument, "named_parameters"))}
    if not isinstance(argument, Program):
        return None
    held, ops = (
        environment().attribute(argument, "parameters", environment().path(argument)),
        as_primitives(argument).walk(),
    )
    names = [op.attrs["name"] for op in ops if op.name == "parameter" and op.result().needs_gradient]
    return {name: to_traced(call(operator.getitem, held, name)) for name in names}


@contextmanager
def _holding(contents: Sequence[tuple[Traced, Tensor]]) -> Iterator[None]:
    """Give some arrays other contents for a while."""
    before = {array.storage: array.held() for array, _ in contents if array.storage}
    try:
        for storage, (_, content) in zip(before, contents, strict=True):
            storage.set(content)
        yield
    finally:
        for storage, content in before.items():
            storage.set(content)


class _Traced(NamedTuple):
    program: Program
    """It takes the leaves of the arguments, and then `hidden`."""
    hidden: list[Value]
    changes: Join
    """What the function writes outside itself. The new values are the program's updates."""


def _trace_region(function: Callable[..., Any], arguments: Arguments, models: Mapping[int, tuple[Any, Any]]) -> _Traced:
    """`models` has each Layer or Program among the arguments, by position, with its weights."""
    trace, found = current(), list[tuple[Structure, list[Value]]]()
    scope = trace.builder.open_scope([leaf.type for leaf in arguments.leaves])
    tensors = [Tensor(arg, leaf.weak) for arg, leaf in zip(scope.block.args, arguments.leaves, strict=True)]
    weights = [
        (array, tensors[at])
        for position, (_, own) in models.items()
        for array, at in zip(own.values(), arguments.positions(position), strict=True)
    ]
    if len({array.storage for array, _ in weights}) < len(weights) or any(a.held().type != t.type for a, t in weights):
        raise refusal("a model's weights cannot be batched, or be given twice", "Close over it, or use `in_axes=None`.")

    def run() -> None:
        given = list(map(Traced.of, tensors))
        args, kwargs = built(arguments.structure, given)
        args = [models[at][0] if at in models else item for at, item in enumerate(args)]
        structure, results = tensors_of(call(function, *args, **kwargs), "the result")
        is_written = any(array.held() is not tensor for array, tensor in weights)
        if is_written or any(item.held().content is not t.content for item, t in zip(given, tensors, strict=True)):
            raise refusal("a function that writes to its argument cannot be transformed", "Write to a copy.")
        found.append((structure, [result.value for result in results]))

    with _holding(weights):
        path = Path.run(scope, (), run, "is", is_loop=False)
    path.report()
    if path.raised:
        raise refusal("the function of a derivative or a `vmap` raises on every path")
    if path.is_dead:
        raise AlwaysRaises  # the loop around it has the error, and may yet be traced again
    ((structure, results),), changes = found, Join("in a derivative", always_live)
    changes.widen([path])
    written = changes.yielded(path, changes.split(path))
    program, hidden, copies = outline(scope.block, [*results, *written])
    spare = (copies[value].op for op in scope.block.walk() if op in trace.bookkeeping for value in op.results)
    drop_bookkeeping(program, set(filter(None, spare)))
    scope.block.discard()
    first = len(program.inputs)
    for value in written:  # an update needs an input of its kind, which nothing reads
        empty = (
            TensorType(value.type.dtype, (0,) * value.type.rank) if isinstance(value.type, TensorType) else value.type
        )
        program.global_block().add_arg(empty, f"input{len(program.inputs)}")
        hidden.append(trace.builder.placeholder(empty))
    program.signature = Signature(result=structure, updates=tuple(range(first, len(program.inputs))))
    return _Traced(program, hidden, changes)


def _require_no_changes(changes: Join) -> None:
    for slot in changes.slots.values():
        raise refusal(f"a function that changes `{slot.name}` has only `grad` and `value_and_grad`", "Return it.")


@model(Family("call", Transformed), "pirx.vmap(pirx.grad(lambda v: np.sin(v * a)))(x)")
def _call_transformed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    models = {at: (item, own) for at, item in enumerate(args) if (own := _weights_of(item)) is not None}
    given = tuple(models[at][1] if at in models else item for at, item in enumerate(args))
    structure, tensors = tensors_of((given, kwargs), "an argument")
    arguments, steps = Arguments.of_tensors(structure, tensors), list[Step]()
    while isinstance(function, Transformed):
        call(getattr, function, "key")  # so that `jit` guards it
        arguments, step = function.transform(arguments)
        function, steps = call(getattr, function, "function"), [step, *steps]
    program, hidden, changes = _trace_region(function, arguments, models)
    for step in steps:
        if not getattr(step, "keeps_updates", False):
            _require_no_changes(changes)
        program = step(program)
    outputs, count = inline(program, [*tensors, *map(wrap, hidden)]), result_structure(program).leaf_count
    changes.assign([output.value for output in outputs[count:]])
    return built(result_structure(program), list(map(Traced.of, outputs[:count])))


class Region(NamedTuple):
    """A function that has been traced on these arguments, for transforms that take further ones."""

    arguments: Arguments
    program: Program
    inputs: list[Any]

    @classmethod
    def of(cls, function: Callable[..., Any], args: Sequence[Any]) -> Region:
        structure, tensors = tensors_of((tuple(call(list, args)), {}), "an argument")
        arguments = Arguments.of_tensors(structure, tensors)
        program, hidden, changes = _trace_region(function, arguments, {})
        _require_no_changes(changes)
        return cls(arguments, program, [*tensors, *map(wrap, hidden)])

    def inlined(self, program: Program, *added: Tensor) -> Any:
        """The result of `self.program`, or of what a step has made of it."""
        return built(result_structure(program), list(map(Traced.of, inline(program, [*self.inputs, *added]))))
