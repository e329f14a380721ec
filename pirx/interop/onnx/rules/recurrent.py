"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pirx.interop.onnx.rules.common import rule
from pirx.interop.rules import RULES, choice
from pirx.ops import basic
from pirx.ops.composites import recurrent
from pirx.ops.composites.arguments import xp
from pirx.ops.composites.recurrent import Activation, Cell, Projection
from pirx.ops.tensor import Tensor

_ACTIVATIONS = {name.lower(): name for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "HardSigmoid")}


def _activation(name: str, clip: float | None) -> Activation:
    function: Activation = RULES[f"onnx.{_ACTIVATIONS[choice('activations', name.lower(), *_ACTIVATIONS)]}"].function
    return function if clip is None else lambda x: function(xp.clip(x, -clip, clip))


def _layer(
    make_cell: Callable[[int, Projection, list[Activation]], Cell],
    defaults: tuple[str, ...],
    operands: tuple[Any, ...],
    states: tuple[Any, ...],
    *,
    activations: Any = None,
    clip: float | None = None,
    direction: str = "forward",
    layout: int = 0,
) -> tuple[Tensor, ...]:
    x, w, r, bias, lengths = operands
    turns = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    turns_taken = turns[choice("direction", direction, *turns)]
    names = activations or defaults * len(turns_taken)
    swap = functools.partial(xp.swapaxes, axis1=0, axis2=layout)
    x, runs = swap(x), []
    for index, is_reversed in enumerate(turns_taken):
        biases: Any = (None, None) if bias is None else xp.split(bias[index], 2)
        zeros = basic.full((x.shape[1], r.shape[2]), 0, x.dtype)
        own = names[index * len(defaults) :][: len(defaults)]
        # The activation of an LSTM's output is never clipped.
        functions = [_activation(name, clip if position < 2 else None) for position, name in enumerate(own)]
        cell = make_cell(index, Projection(r[index], biases[1]), functions)
        inits = [zeros if state is None else swap(state)[index] for state in states]
        runs.append(recurrent.run_cell(cell, Projection(w[index], biases[0])(x), inits, lengths, is_reversed))
    outputs, *finals = zip(*runs, strict=True)
    return swap(xp.stack(outputs, 1 + layout)), *(swap(xp.stack(final)) for final in finals)


@rule("RNN", "hidden_size")
def _rnn(x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h: Any = None, **attrs: Any) -> Any:
    def cell(index: int, hidden: Projection, activations: list[Activation]) -> Cell:
        return recurrent.simple_cell(hidden, *activations)

    return _layer(cell, ("Tanh",), (x, w, r, bias, lengths), (h,), **attrs)


@rule("GRU", "hidden_size")
def _gru(*operands: Any, linear_before_reset: int = 0, **attrs: Any) -> Any:
    def cell(index: int, hidden: Projection, activations: list[Activation]) -> Cell:
        return recurrent.gru_cell(hidden, "zrc", activations, bool(linear_before_reset))

    operands += (None,) * (6 - len(operands))
    return _layer(cell, ("Sigmoid", "Tanh"), operands[:5], operands[5:], **attrs)


@rule("LSTM", "hidden_size")
def _lstm(*operands: Any, input_forget: int = 0, **attrs: Any) -> Any:
    def cell(index: int, hidden: Projection, activations: list[Activation]) -> Cell:
        return recurrent.lstm_cell(hidden, "iofc", activations, None if operands[7] is None else operands[7][index])

    choice("input_forget", input_forget, 0)
    operands += (None,) * (8 - len(operands))
    return _layer(cell, ("Sigmoid", "Tanh", "Tanh"), operands[:5], operands[5:7], **attrs)
