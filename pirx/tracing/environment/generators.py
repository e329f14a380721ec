"""The state of each generator of random numbers that a trace draws from, as a variable."""

from __future__ import annotations

import random
from types import CellType
from typing import Any

import numpy as np

from pirx.ir.types import Array
from pirx.locks import new_lock
from pirx.ops.generators import engine_of, has_known_engine, restore, state_of
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.core.containers import owner_of
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import current
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import Pinned
from pirx.tracing.environment.state import Drawn
from pirx.tracing.values.slots import Variable
from pirx.tracing.values.storage import refuse_outer_write

SHARED = {"random": owner_of(random.random), "np.random": owner_of(np.random.random_sample)}
"""The generators behind the functions of those modules."""
_COMMITTING = new_lock()


def is_drawn_from(generator: Any) -> bool:
    """Whether the real object no longer shows the state that traced code sees."""
    engine = generator if isinstance(generator, np.random.BitGenerator) else engine_of(generator)
    return id(engine) in environment().state.generators


def require_current_state(owner: Any, name: str) -> None:
    if name in ("state", "gauss_next") and id(owner) in environment().state.generators:
        raise refusal("a generator's state is read or set after a draw", "Do that outside the function.")


def _outer_name(generator: Any) -> str | None:
    shared = (name for name, known in SHARED.items() if known is generator)
    return next(shared, (environment().path(generator) or "generator") if generator in environment() else None)


def state_variable(generator: Any, first: Tensor | None = None) -> Variable:
    """It holds a Tensor. `first` is the state of a generator that the function has just made, if that is traced."""
    trace, outer, engine = current(), environment(), engine_of(generator)
    if trace.is_in_numba:
        raise refusal("numba's own random numbers are not NumPy's", "Call its `.py_func`, or remove its decorator.")
    if known := outer.state.generators.get(id(engine)):
        if known.generator is not generator:
            raise refusal("two generators share their bit generator", "Draw from one of them.")
        return known.variable
    if not has_known_engine(generator):
        raise refusal(f"a program cannot draw from a {type(engine).__name__}", "Use PCG64 or MT19937.")
    name, state, source = _outer_name(generator), state_of(generator), None
    if name is not None and not outer.takes_writes:
        raise refuse_outer_write(name)
    if name is not None and outer.is_guarded:
        if engine is not generator:
            outer.attribute(generator, "_bit_generator")  # so that its class is guarded, and that it is not shared
        source = outer.pin(generator, name).then("{1}({0})", Pinned(state_of))
        first = outer.inputs.traced_for(outer.inputs.add(state, source, name, None, False, True), state).held()
    variable = Variable(name or ".generator", CellType(as_tensor(state) if first is None else first))
    trace.births[id(variable.cell)] = variable.cell, trace.root if name else trace.birth_of(generator)
    outer.state.generators[id(engine)] = Drawn(generator, variable, source)
    return variable


def advance(variable: Variable, state: Tensor) -> None:
    current().writes += 1
    current().touch(variable)
    variable.set(state)


def commit(*changes: tuple[Any, Array, Array]) -> bool:
    """Move each generator from one state to the next. If another thread has drawn meanwhile, none moves."""
    with _COMMITTING:
        if any(state_of(generator).tobytes() != before.tobytes() for generator, before, _ in changes):
            return False
        for generator, _, after in changes:
            restore(generator, after)
        return True
