"""Calling a Program: in traced code its ops are inlined, and elsewhere it runs."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir import Dim, Program, Structure, TensorType, Value, dims
from pirx.ir.attributes import attribute_key
from pirx.ir.program import initial_state
from pirx.ir.version import Version
from pirx.locks import new_lock
from pirx.ops import basic
from pirx.ops.tensor import Tensor, from_dim
from pirx.passes.inlining import inline
from pirx.runtime import as_primitives
from pirx.runtime.binding import Binder
from pirx.runtime.following import FollowingSession
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import Family, model
from pirx.tracing.core.trace import active_trace, call, new
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import BYTES, Pinned
from pirx.tracing.values.lifting import to_tensor
from pirx.tracing.values.traced import Traced


class _Runner:
    """Runs one version of a program."""

    def __init__(self, program: Program, primitives: Program) -> None:
        self.version, self.folded = Version(program), program.parameters.keys() - primitives.parameters.keys()
        self.constants = self._constants(program)
        self.session = FollowingSession(primitives, program.parameters, "auto")

    def _constants(self, program: Program) -> Any:
        """The parameters that lowering has built in, such as an imported model's shapes."""
        return attribute_key({name: program.parameters[name] for name in self.folded})

    def serves(self, program: Program) -> bool:
        return self.version == Version(program) and self.constants == self._constants(program)


_RUNNERS: weakref.WeakKeyDictionary[Program, _Runner] = weakref.WeakKeyDictionary()
_LOCK = new_lock()


def call_program(program: Program, /, *args: Any, **kwargs: Any) -> Any:
    if active_trace() is not None:
        return call(program, *args, **kwargs)
    with _LOCK:
        if program not in _RUNNERS or not _RUNNERS[program].serves(program):
            _RUNNERS[program] = _Runner(program, as_primitives(program))
        session = _RUNNERS[program].session.holding(program.parameters)
        if program.signature.state:
            session.set_state_dict({name: program.parameters[name] for name in session.state_dict()})
            result, after = session.run(*args, **kwargs), session.state_dict()
            program.parameters.update({name: after[name] for name in initial_state(program)})
            return result
    return session.run(*args, **kwargs)


def built(structure: Structure, items: Sequence[Traced]) -> Any:
    """`structure.build`, with each container noted as one that the traced code has just made."""
    remaining = iter(items)

    def build(part: Structure) -> Any:
        if part.kind in ("either", "rows"):
            raise refusal("a program whose result differs in kind or in length from run to run cannot be inlined")
        return next(remaining) if part.kind == "leaf" else new(part.assemble([*map(build, part.children)]))

    return build(structure)


def _checked(inputs: Sequence[Value], leaves: Sequence[Any]) -> list[Tensor]:
    """Each of `leaves` as a Session would take it for its input."""
    tensors, sizes = [], dict[str, Dim]()
    for value, leaf in zip(inputs, leaves, strict=True):
        wanted, tensor = value.tensor_type, to_tensor(leaf)
        if tensor.weak and (tensor.dtype.kind == "b" or wanted.dtype.kind == "f"):
            tensor = basic.cast(tensor, wanted.dtype)
        if tensor.dtype != wanted.dtype:
            raise ArgumentTypeError(f"`{value.name}` should be {wanted}, not {tensor.type}: convert it with `.astype`")
        if tensor.ndim != wanted.rank:
            raise ArgumentError(f"`{value.name}` should be {wanted}, not {tensor.type}")
        tensors.append(basic.strong(tensor))
        sizes = {
            n: size for dim, size in zip(wanted.shape, tensor.dims, strict=True) if (n := dims.symbol_name(dim))
        } | sizes
    shapes = ([from_dim(dims.substitute(dim, sizes)) for dim in value.tensor_type.shape] for value in inputs)
    return list(map(basic.ensure_shape, tensors, shapes))


@model(Family("call", Program), "program(x)")
def _inline_program(program: Program, /, *args: Any, **kwargs: Any) -> Any:
    outer, primitives = environment(), as_primitives(program)
    path = outer.path(program) or "program"
    if not all(isinstance(value.type, TensorType) for value in (*primitives.inputs, *primitives.outputs)):
        raise refusal(f"`{path}` takes or returns a list, so it cannot be inlined")
    source, held = outer.pin(program, path), outer.attribute(program, "parameters", path)
    outer.guard(source.then("{1}({0})", Pinned(Version)), "{0} != {1}", Version(program), path)
    for name in sorted(program.parameters.keys() - primitives.parameters.keys()):  # lowering has built these in
        outer.guard(outer.pin(held).item(name), BYTES, held[name].tobytes(), f"{path}.{name}")
    binder, state = Binder(primitives), initial_state(primitives)
    binder.state = {at: call(operator.getitem, held, primitives.inputs[at].name) for at in binder.state}
    leaves = binder.flatten(args, kwargs)
    weights = {name: to_tensor(outer.item(held, name)).value for name in primitives.parameters if name not in state}
    outputs = list(map(Traced.of, inline(primitives, _checked(primitives.inputs, leaves), weights)))
    for at, output in zip(binder.updates, outputs[len(outputs) - len(binder.updates) :], strict=True):
        place = (held, primitives.inputs[at].name) if at in binder.state else (leaves[at], ...)
        call(operator.setitem, *place, call(np.asarray, output))
    return built(binder.result, outputs)
