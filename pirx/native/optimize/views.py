"""Rules that keep a small read or write through a view from copying the whole array."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from pirx.ir import Builder, Operation, Program, Value, dims
from pirx.ops.basic import as_size, select, take_window
from pirx.ops.tensor import Tensor, apply, as_tensor
from pirx.passes.rebuild import Rebuilder
from pirx.passes.rewriting import rewrite

_Windows = dict[int, Sequence[Value]]


def unchecked(value: Value) -> Value:
    """`value` before any checks of its shape."""
    while check := value.produced_by("ensure_shape"):
        value = check.operands[0]
    return value


def _windows(op: Operation) -> _Windows:
    """The start, the count and the step of a `slice` or an `update_slice`, by axis."""
    first = 1 + (op.name == "update_slice")
    return {axis: op.operands[first + 3 * at :][:3] for at, axis in enumerate(op.attrs["axes"])}


def _position(window: Sequence[Value], index: Tensor) -> Tensor:
    start, _, step = map(as_tensor, window)
    return start + index * step


@rewrite("update_slice")
def write_through_slice(op: Operation, b: Builder) -> Value | None:
    """Taking a slice, writing to it and putting it back is one write. The inner write leaves its checks behind."""
    x, windows, write = op.operands[0], _windows(op), unchecked(op.operands[1]).op
    if write is None or write.name not in ("scatter", "update_slice"):
        return None
    view = unchecked(write.operands[0]).produced_by("slice")
    if view is None or view.operands[0] is not x or _windows(view) != windows:
        return None
    if write.name == "update_slice":
        merged = {axis: list(map(as_tensor, window)) for axis, window in (windows | _windows(write)).items()}
        for axis in sorted(windows.keys() & _windows(write).keys()):
            start, count, step = merged[axis]
            merged[axis] = [_position(windows[axis], start), count, step * as_tensor(windows[axis][2])]
        bounds = [bound.value for axis in sorted(merged) for bound in merged[axis]]
        return b.emit("update_slice", x, write.operands[1], *bounds, axes=sorted(merged))
    indices = dict(enumerate(map(as_tensor, write.operands[2:]), write.attrs["axis"]))
    if not windows.keys() <= indices.keys():
        return None
    for axis, window in windows.items():
        indices[axis] = _position(window, select(indices[axis] < 0, indices[axis] + Tensor(window[1]), indices[axis]))
    return apply("scatter", x, write.operands[1], *indices.values(), **write.attrs).value


@rewrite("gather", "dim")
def read_before_choosing(op: Operation, b: Builder) -> Value | None:
    """An `if` copies the array that it chooses, so let it choose among the elements that are read instead."""
    chosen, rest = unchecked(op.operands[0]), op.operands[1:]
    choice = chosen.produced_by("if")
    if choice is None or any(index.tensor_type.rank for index in rest):
        return None
    sides = [block.yielded[chosen.index] for block in choice.blocks()]
    if not all(map(b.sees, sides)):
        return None
    reads = (functools.partial(lambda side: [b.emit(op.name, side, *rest, **op.attrs)], side) for side in sides)
    if op.name == "gather":  # or its checks would stay, and measure the chosen array
        op.erase()
    return b.build_if(choice.operands[0], *reads).results[0]


VIEW_RULES = (write_through_slice, read_before_choosing)


def _narrowing(loop: Operation, position: int) -> Operation | None:
    """The `slice`, if each turn of `loop` replaces the carried value at `position` by a run of its elements."""
    body = loop.regions[0].block
    cut = body.yielded[1 + position].produced_by("slice")
    if cut is None or cut.parent is not body or cut.operands[0] is not body.args[position]:
        return None
    sizes = body.args[position].tensor_type.shape
    is_run = all(step.known == 1 and dims.symbol_name(sizes[axis]) for axis, (_, _, step) in _windows(cut).items())
    return cut if is_run else None


class _WindowCarrier(Rebuilder):
    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        cuts = {
            at: _windows(cut) for at in range(len(op.results) * (op.name == "while")) if (cut := _narrowing(op, at))
        }
        if not cuts:
            return self.copy(op, operands)
        go, *inits = operands
        kept = [at for at in range(len(inits)) if at not in cuts]
        runs = [(at, axis) for at, windows in cuts.items() for axis in windows]

        def values(carried: Sequence[Value]) -> list[Value]:
            """What the old loop carried. The new one has the `kept` values, then the starts, then the counts."""
            found, bounds = dict(enumerate(inits)) | dict(zip(kept, carried, strict=False)), carried[len(kept) :]
            for (at, axis), start, count in zip(runs, bounds, bounds[len(runs) :], strict=False):
                found[at] = take_window(Tensor(found[at]), {axis: (as_size(start), as_size(count), 1)}).value
            return list(found.values())

        def turn(carried: Sequence[Value]) -> list[Value]:
            again, *following = self.copy_block(op.regions[0].block, values(carried))
            steps, counts = ([self.mapping[cuts[at][axis][part]] for at, axis in runs] for part in (0, 1))
            starts = (self.builder.emit("add", *pair) for pair in zip(carried[len(kept) :], steps, strict=False))
            return [again, *(following[at] for at in kept), *starts, *counts]

        sizes = [0] * len(runs) + [inits[at].tensor_type.shape[axis] for at, axis in runs]
        loop = self.builder.build_while(go, [*(inits[at] for at in kept), *map(self.builder.size, sizes)], turn)
        return values(loop.results)


def carry_windows(program: Program) -> Program:
    """A loop that does `x = x[1:]` carries a start and a count, where it would copy the rest of `x` on each turn."""
    loops = (op for op in program.walk() if op.name == "while")
    has_any = any(_narrowing(loop, at) for loop in loops for at in range(len(loop.results)))
    return _WindowCarrier(program).run() if has_any else program
