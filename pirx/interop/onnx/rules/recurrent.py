"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pirx.interop.onnx.rules.activations import activations_of
from pirx.interop.onnx.rules.common import arithmetic
from pirx.interop.rules import choice
from pirx.ops import basic
from pirx.ops.composites import recurrent
from pirx.ops.composites.arguments import xp
from pirx.ops.composites.recurrent import Activation, Cell, Projection
from pirx.ops.tensor import Tensor

Weights = Callable[[int, Tensor | None], Activation]
"""Gives the projection for a direction, with its bias."""


def _weights(matrices: Tensor) -> Weights:
    return lambda direction, bias: Projection(matrices[direction], bias)


def _clipped(function: Activation, clip: float | None) -> Activation:
    return function if clip is None else lambda x: function(xp.clip(x, -clip, clip))


def _layer(
    make_cell: Callable[[int, Activation, list[Activation]], Cell],
    defaults: tuple[str, ...],
    x: Tensor,
    weights: Sequence[Weights],
    width: Any,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    *states: Tensor | None,
    activations: Any = None,
    activation_alpha: Any = (),
    activation_beta: Any = (),
    clip: float | None = None,
    direction: str = "forward",
    layout: int = 0,
) -> tuple[Tensor, ...]:
    turns = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    turns_taken = turns[choice("direction", direction, *turns)]
    functions = activations_of(activations or defaults * len(turns_taken), activation_alpha, activation_beta)
    swap = functools.partial(xp.swapaxes, axis1=0, axis2=layout)
    x, runs = swap(x), []
    if lengths is not None:
        basic.require((lengths >= 0) & (lengths <= x.shape[0]), "a sequence's length is negative or too large")
    for index, is_reversed in enumerate(turns_taken):
        biases: Any = (None, None) if bias is None else xp.split(bias[index], 2)
        inward, hidden = (made(index, part) for made, part in zip(weights, biases, strict=True))
        own = functions[index * len(defaults) :][: len(defaults)]
        # The activation of an LSTM's output is never clipped.
        cell = make_cell(index, hidden, [*(_clipped(function, clip) for function in own[:2]), *own[2:]])
        inits = [basic.full((x.shape[1], width), 0, x.dtype) if s is None else swap(s)[index] for s in states]
        output, *finals = recurrent.run_cell(cell, inward(x), inits, lengths, is_reversed)
        if lengths is not None:  # as in ONNX Runtime, an empty sequence ends in zeros, not in its first state
            finals = [basic.select((lengths > 0)[:, None], final, 0) for final in finals]
        runs.append([output, *finals])
    outputs, *last = zip(*runs, strict=True)
    return swap(xp.stack(outputs, 1 + layout)), *(swap(xp.stack(final)) for final in last)


@arithmetic("RNN", "hidden_size")
def _rnn(x: Tensor, w: Tensor, r: Tensor, bias: Any = None, lengths: Any = None, h: Any = None, **attrs: Any) -> Any:
    def cell(index: int, hidden: Activation, activations: list[Activation]) -> Cell:
        return recurrent.simple_cell(hidden, *activations)

    return _layer(cell, ("Tanh",), x, [_weights(w), _weights(r)], r.shape[2], bias, lengths, h, **attrs)


@arithmetic("GRU", "hidden_size")
def _gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    linear_before_reset: int = 0,
    **attrs: Any,
) -> Any:
    def cell(index: int, hidden: Activation, activations: list[Activation]) -> Cell:
        return recurrent.gru_cell(hidden, "zrc", activations, bool(linear_before_reset))

    return _layer(cell, ("Sigmoid", "Tanh"), x, [_weights(w), _weights(r)], r.shape[2], bias, lengths, h, **attrs)


def lstm(x: Tensor, weights: Sequence[Weights], width: Any, *rest: Any, input_forget: int = 0, **attrs: Any) -> Any:
    *operands, peepholes = (*rest, *[None] * 5)[:5]

    def cell(index: int, hidden: Activation, activations: list[Activation]) -> Cell:
        looks = None if peepholes is None else peepholes[index]
        return recurrent.lstm_cell(hidden, "iofc", activations, looks, is_coupled=bool(input_forget))

    return _layer(cell, ("Sigmoid", "Tanh", "Tanh"), x, weights, width, *operands, **attrs)


@arithmetic("LSTM", "hidden_size")
def _lstm(x: Tensor, w: Tensor, r: Tensor, *rest: Any, **attrs: Any) -> Any:
    return lstm(x, [_weights(w), _weights(r)], r.shape[2], *rest, **attrs)
