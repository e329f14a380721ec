"""Traces Python code as an `if` op or a `while` op."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pirx.ir import Operation
from pirx.ir.builder import changed_sizes
from pirx.ir.types import shape_of
from pirx.ops import basic
from pirx.ops.tensor import Tensor, as_tensor
from pirx.tracing.core.refusals import AlwaysRaises, refusal
from pirx.tracing.core.trace import Slot, current
from pirx.tracing.flow import messages
from pirx.tracing.flow.joining import Join, Path
from pirx.tracing.values.slots import Variable
from pirx.tracing.values.templates import Key

IsLive = Callable[[Path, Slot], bool]
_MAX_PASSES = 50


def always_live(path: Path, slot: Slot) -> bool:
    return True


def trace_branch(
    predicate: Tensor,
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
    variables: Collection[Variable],
    is_live: IsLive = always_live,
) -> None:
    with branching(predicate, otherwise, variables, is_live):
        then()


@contextmanager
def branching(
    predicate: Tensor, otherwise: Callable[[], Any], variables: Collection[Variable], is_live: IsLive
) -> Iterator[None]:
    """An `if` whose first side is the body of the `with` block."""
    builder, condition = current().builder, predicate.value
    with Path.running(builder.open_scope(), variables, "is", is_loop=False) as first:
        yield
    first.report()
    if first.raised and first.region and messages.can_check_outside(first.region.scope.block, first.raised):
        first.region.scope.block.discard()  # `if bad: raise` is a check, and no branch
        messages.fail_unless(basic.elementwise("logical_not", predicate), first.raised)
        otherwise()
        return
    second = Path.run(builder.open_scope(), variables, otherwise, "is", is_loop=False)
    second.report()
    paths, join = (first, second), Join("between the branches of an `if`", is_live)
    join.widen(paths)
    parts = [join.split(path) for path in paths]
    bodies = [
        (path.region.scope, join.yielded(path, own)) for path, own in zip(paths, parts, strict=True) if path.region
    ]
    op = builder.close_if(condition, *bodies)
    if first.is_dead and second.is_dead:
        raise AlwaysRaises
    join.assign(op.results)


def trace_choice(predicate: Tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """What `then` or `otherwise` returns. It may be a `Conflict` or a `Maybe`."""
    result = Variable(".expression")
    trace_branch(predicate, lambda: result.set(then()), lambda: result.set(otherwise()), [result])
    return result.get()


def trace_loop(
    go: Tensor,
    step: Callable[[], Tensor],
    variables: Collection[Variable],
    is_live: IsLive = always_live,
    carried: Sequence[Variable] = (),
    outlives_inputs: bool = False,
) -> tuple[Operation, Join]:
    """While `go` holds, `go = step()`. The body is traced again until all that it changes has settled.

    With `outlives_inputs`, no size of what the loop carries may be that of an input.
    """
    trace = current()
    builder, condition = trace.builder, go.value
    entry, join = Path(None, "enters as"), Join("inside a loop", is_live, carried)
    entry.slots = {variable.key: variable for variable in (*carried, *variables)}
    join.widen([entry])
    varying: set[tuple[Key, int]] = set()
    following: list[Any] = []

    def body() -> None:
        join.assign(scope.block.args)
        following[:] = [step().value]

    for _ in range(_MAX_PASSES):
        inits = join.yielded(entry, join.split(entry))
        keys, pairs = list(join.types()), dict(join.pairs)
        for key, init in zip(keys, inits, strict=True) if outlives_inputs else ():
            varying |= {(key, axis) for axis, dim in enumerate(shape_of(init.type)) if not isinstance(dim, int)}
        scope = builder.open_loop(inits, [(keys.index(key), axis) for key, axis in varying if key in keys])
        path = Path.run(scope, entry.slots.values(), body, "becomes", is_loop=True)
        if not join.widen([entry, path]):
            parts = join.split(path)
            if join.pairs == pairs:
                yielded = join.yielded(path, parts, scope.block.args)
                changed = {(keys[position], axis) for position, axis in changed_sizes(scope.block.args, yielded)}
                if changed <= varying:
                    path.report()
                    with builder.inside(scope):
                        again = as_tensor(False).value if path.is_dead else following[0]
                    loop = builder.close_loop(condition, inits, (scope, [again, *yielded]))
                    join.assign(loop.results)
                    return loop, join
                varying |= changed
        scope.block.discard()
    raise refusal(
        "what this loop changes does not settle on one structure", "Carry only arrays, numbers and flat lists."
    )
