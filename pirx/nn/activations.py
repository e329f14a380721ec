"""The activations of `pirx.ops`, as layers."""

from __future__ import annotations

from typing import Any

import numpy as np

from pirx import ops
from pirx.nn.layer import Layer


class ReLU(Layer):
    def forward(self, x: Any) -> Any:
        return ops.relu(x)


class LeakyReLU(Layer):
    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Any:
        return ops.leaky_relu(x, self.negative_slope)


class GELU(Layer):
    def __init__(self, approximate: bool = False) -> None:
        self.approximate = approximate

    def forward(self, x: Any) -> Any:
        return ops.gelu(x, self.approximate)


class SiLU(Layer):
    def forward(self, x: Any) -> Any:
        return ops.silu(x)


class Sigmoid(Layer):
    def forward(self, x: Any) -> Any:
        return ops.sigmoid(x)


class Tanh(Layer):
    def forward(self, x: Any) -> Any:
        return np.tanh(x)


class Softmax(Layer):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def forward(self, x: Any) -> Any:
        return ops.softmax(x, self.axis)
