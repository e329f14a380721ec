"""Recurrent layers, with Paddle's names, layouts and order of gates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pirx.errors import ArgumentError
from pirx.nn.layer import Layer
from pirx.nn.layers import uniform_weights
from pirx.ops import basic
from pirx.ops.composites.arguments import as_array, in_common_dtype, with_rank, xp
from pirx.ops.composites.elementwise import sigmoid
from pirx.ops.composites.recurrent import Projection, gru_cell, lstm_cell, run_cell
from pirx.ops.public import public
from pirx.ops.tensor import Tensor

_ARRAYS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Layer):
    _gates: int

    def __init__(self, input_size: int, hidden_size: int, num_layers: int = 1, bidirectional: bool = False) -> None:
        if min(input_size, hidden_size, num_layers) < 1:
            raise ArgumentError("`input_size`, `hidden_size` and `num_layers` should be at least 1")
        self.num_layers, self.directions = num_layers, ("", "_reverse")[: 1 + bidirectional]
        rows = self._gates * hidden_size
        for layer in range(num_layers):
            width = hidden_size * len(self.directions) if layer else input_size
            shapes = (rows, width), (rows, hidden_size), (rows,), (rows,)
            for direction in self.directions:
                for name, shape in zip(_ARRAYS, shapes, strict=True):
                    setattr(self, f"{name}_l{layer}{direction}", uniform_weights(shape, 3 * hidden_size))

    def _run(self, x: Any, states: Any, lengths: Any) -> Any:
        weights = [
            [[getattr(self, f"{name}_l{layer}{direction}") for name in _ARRAYS] for direction in self.directions]
            for layer in range(self.num_layers)
        ]
        return _run_layers(x, weights, states, lengths, self._gates == LSTM._gates)


class LSTM(_Recurrent):
    """Maps `[batch, time, input_size]` to `(outputs, (h, c))`.

    `outputs` is `[batch, time, directions * hidden_size]`, and each state `[layers * directions, batch, hidden_size]`.
    `lengths` says how many steps of each sequence count: later ones give zeros and leave the states alone.
    """

    _gates = 4

    def forward(self, x: Any, states: Any = None, lengths: Any = None) -> Any:
        outputs, h, c = self._run(x, states, lengths)
        return outputs, (h, c)


class GRU(_Recurrent):
    """As `LSTM`, with one state: it gives `(outputs, h)`."""

    _gates = 3

    def forward(self, x: Any, state: Any = None, lengths: Any = None) -> Any:
        return self._run(x, None if state is None else (state,), lengths)


@public
def _run_layers(x: Any, weights: Sequence[Any], states: Any, lengths: Any, is_lstm: bool) -> tuple[Tensor, ...]:
    """`weights` holds the four arrays of each direction of each layer. It gives the outputs, then each last state."""
    steps, hidden = in_common_dtype(with_rank(x, "a recurrent layer", 3, 3), weights[0][0][1])
    shape = len(weights) * len(weights[0]), steps.shape[0], hidden.shape[1]
    given = [basic.full(shape, 0, steps.dtype)] * (1 + is_lstm) if states is None else states
    if len(given) != 1 + is_lstm:
        raise ArgumentError("an LSTM takes its states as a pair, (h, c)")
    firsts = [basic.ensure_shape(basic.cast(as_array(state), steps.dtype), shape) for state in given]
    lengths = None if lengths is None else basic.ensure_shape(as_array(lengths), steps.shape[:1])
    steps, lasts = basic.move_axis(steps, 0, 1), list[Sequence[Tensor]]()
    for layer in weights:
        sides = []
        for direction, arrays in enumerate(layer):
            weight_ih, weight_hh, bias_ih, bias_hh = (basic.cast(array, steps.dtype) for array in arrays)
            own = Projection(weight_hh, bias_hh)
            cell = (
                lstm_cell(own, "ifco", (sigmoid, _tanh, _tanh)) if is_lstm else gru_cell(own, "rzc", (sigmoid, _tanh))
            )
            starts = [state[len(lasts)] for state in firsts]
            outputs, *ends = run_cell(cell, Projection(weight_ih, bias_ih)(steps), starts, lengths, direction == 1)
            sides.append(outputs)
            lasts.append(ends)
        steps = xp.concatenate(sides, -1)
    return basic.move_axis(steps, 0, 1), *(xp.stack(state) for state in zip(*lasts, strict=True))


def _tanh(x: Tensor) -> Tensor:
    return xp.tanh(x)
