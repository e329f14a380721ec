"""Recurrent layers: one loop over time, and the cells that every front end uses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pirx.ops import basic
from pirx.ops.composites.arguments import xp
from pirx.ops.control import counted_loop
from pirx.ops.tensor import Tensor, apply

Activation = Callable[[Tensor], Tensor]
Cell = Callable[..., Sequence[Tensor]]
"""Maps one step's projected input and the states to the next states, of which the first is the output."""


@dataclass(frozen=True)
class Projection:
    weight: Tensor
    """`[outputs, inputs]`."""
    bias: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        result = x @ basic.transpose(self.weight, (1, 0))
        return result if self.bias is None else result + self.bias


def _gates(x: Any, order: str) -> dict[str, Tensor]:
    pieces: Any = xp.split(x, len(order), -1)
    return dict(zip(order, pieces, strict=True))


def simple_cell(hidden: Activation, activation: Activation) -> Cell:
    return lambda x, h: [activation(x + hidden(h))]


def lstm_cell(
    hidden: Activation,
    order: str,
    activations: Sequence[Activation],
    peepholes: Tensor | None = None,
    is_coupled: bool = False,
) -> Cell:
    """`order` spells the gates: input, forget, output and cell. `peepholes` are in the order i, o, f.

    If `is_coupled`, the forget gate is one minus the input gate.
    """
    gate, candidate, output = activations
    looks = None if peepholes is None else _gates(peepholes, "iof")

    def step(x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        sums = _gates(x + hidden(h), order)

        def opened(name: str, state: Tensor) -> Tensor:
            return gate(sums[name] if looks is None else sums[name] + looks[name] * state)

        admitted = opened("i", c)
        c = (1 - admitted if is_coupled else opened("f", c)) * c + admitted * candidate(sums["c"])
        return [opened("o", c) * output(c), c]

    return step


def gru_cell(hidden: Activation, order: str, activations: Sequence[Activation], resets_last: bool = True) -> Cell:
    """`order` spells the gates: reset, z for update, and candidate, which is the last."""
    gate, candidate = activations

    def step(x: Tensor, h: Tensor) -> list[Tensor]:
        given, own = _gates(x, order), _gates(hidden(h), order)
        reset, update = (gate(given[name] + own[name]) for name in "rz")
        recalled = reset * own["c"] if resets_last else _gates(hidden(reset * h), order)["c"]
        return [(1 - update) * candidate(given["c"] + recalled) + update * h]

    return step


def run_cell(
    cell: Cell, x: Tensor, states: Sequence[Tensor], lengths: Tensor | None, is_reversed: bool
) -> list[Tensor]:
    """The outputs for `x`, `[time, batch, projected]`, then the last states. Steps past `lengths` give zeros."""
    count, shape = x.shape[0], (x.shape[1], states[0].shape[-1])

    def step(done: Tensor, outputs: Tensor, *held: Tensor) -> list[Tensor]:
        time = count - 1 - done if is_reversed else done
        following = cell(x[time], *held)
        output = following[0]
        if lengths is not None:
            is_live = (lengths > time)[:, None]
            output = basic.select(is_live, output, 0)
            following = [basic.select(is_live, new, old) for new, old in zip(following, held, strict=True)]
        return [apply("scatter", outputs, output, time, axis=0, mode="set"), *following]

    inits = [basic.full((count, *shape), 0, x.dtype), *(basic.ensure_shape(state, shape) for state in states)]
    return counted_loop(count, inits, step)
