"""Optimizers. They update parameters from the gradients by name that a `pirx.grad` program returns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir import Program
from pirx.ir.state import checked_state
from pirx.ir.types import Array
from pirx.nn.layer import Layer
from pirx.nn.schedules import Schedule, rate_at
from pirx.ops import Parameter

Model = Layer | Program | Mapping[str, Array]


class Optimizer:
    """`model` is a Layer, a Program or a dict of arrays. `weight_decay * weight` is added to each gradient.

    `learning_rate` is a number, or a function of how many steps have been taken.
    """

    _slots: tuple[str, ...]

    def __init__(self, model: Model, learning_rate: float | Schedule, weight_decay: float) -> None:
        if not isinstance(model, Layer | Program | Mapping):
            raise ArgumentTypeError(
                f"an optimizer takes a Layer, a Program or a dict of arrays, not a {type(model).__name__}"
            )
        self._model, self.learning_rate, self.weight_decay = model, learning_rate, weight_decay
        self._state: dict[str, Array] = {}
        for name, array in self._arrays().items():
            if self._is_trained(array):
                self._state[f"{name}.steps"] = np.zeros((), np.int64)
                dtype = np.promote_types(array.dtype, np.float32)  # a squared gradient underflows in float16
                self._state |= {f"{name}.{slot}": np.zeros(array.shape, dtype) for slot in self._slots}

    def _arrays(self) -> Mapping[str, Array]:
        model = self._model
        return (
            model._arrays() if isinstance(model, Layer) else model.parameters if isinstance(model, Program) else model
        )

    def _is_trained(self, array: Array) -> bool:
        return array.dtype.kind == "f" and (isinstance(array, Parameter) or not isinstance(self._model, Layer))

    @property
    def current_learning_rate(self) -> float:
        """That of the next step. It follows from the state dict, so a schedule resumes with a checkpoint."""
        counts = (int(array) for key, array in self._state.items() if key.endswith(".steps"))
        return rate_at(self.learning_rate, max(counts, default=0))

    def step(self, gradients: Mapping[str, Any]) -> None:
        """Update each parameter that `gradients` names. If any does not fit, nothing changes."""
        if not isinstance(gradients, Mapping):
            raise ArgumentTypeError(f"`step` takes a dict from name to gradient, not a {type(gradients).__name__}")
        arrays = self._arrays()
        for name, gradient in gradients.items():
            if name not in arrays:
                raise ArgumentError(
                    f"{name!r} is not a parameter of the model; `pirx.grad(program, wrt=...)` picks them"
                )
            if arrays[name].dtype.kind == "c":
                raise ArgumentTypeError(f"{name!r} is complex, and optimizers update real arrays: keep its two parts")
            if np.shape(gradient) != arrays[name].shape:
                raise ArgumentError(
                    f"the gradient of {name!r} has shape {np.shape(gradient)}, not {arrays[name].shape}"
                )
        rate = self.current_learning_rate
        for name, gradient in gradients.items():
            if f"{name}.steps" in self._state:
                weight, steps = arrays[name], self._state[f"{name}.steps"]
                gradient = np.asarray(gradient, np.promote_types(weight.dtype, np.float32))
                if isinstance(self._model, Program):  # whatever was made from the program may share the old array
                    weight = self._model.parameters[name] = weight.copy()
                steps += 1
                slots = [self._state[f"{name}.{slot}"] for slot in self._slots]
                weight -= rate * self._decayed_direction(weight, gradient, int(steps), slots)

    def _decayed_direction(self, weight: Array, gradient: Array, steps: int, slots: list[Array]) -> Any:
        return self._direction(gradient + self.weight_decay * weight if self.weight_decay else gradient, steps, slots)

    def _direction(self, gradient: Array, steps: int, slots: list[Array]) -> Any:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Array]:
        """Copies of what the optimizer has accumulated, for a checkpoint."""
        return {key: array.copy() for key, array in self._state.items()}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self._state = checked_state(self._state, state)


class SGD(Optimizer):
    def __init__(
        self, model: Model, learning_rate: float | Schedule = 0.01, momentum: float = 0, weight_decay: float = 0
    ) -> None:
        self.momentum, self._slots = momentum, ("velocity",) if momentum else ()
        super().__init__(model, learning_rate, weight_decay)

    def _direction(self, gradient: Array, steps: int, slots: list[Array]) -> Any:
        for velocity in slots:
            velocity *= self.momentum
            velocity += gradient
        return slots[0] if slots else gradient


class Adam(Optimizer):
    _slots = ("moment1", "moment2")

    def __init__(
        self,
        model: Model,
        learning_rate: float | Schedule = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        super().__init__(model, learning_rate, weight_decay)

    def _direction(self, gradient: Array, steps: int, slots: list[Array]) -> Any:
        mean, square = slots
        mean += (1 - self.beta1) * (gradient - mean)
        square += (1 - self.beta2) * (gradient * gradient - square)
        return mean / (1 - self.beta1**steps) / (np.sqrt(square / (1 - self.beta2**steps)) + self.epsilon)


class AdamW(Adam):
    """Adam, with a `weight_decay` that shrinks each weight directly and stays out of the moments."""

    def __init__(
        self,
        model: Model,
        learning_rate: float | Schedule = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(model, learning_rate, beta1, beta2, epsilon, weight_decay)

    def _decayed_direction(self, weight: Array, gradient: Array, steps: int, slots: list[Array]) -> Any:
        return self._direction(gradient, steps, slots) + self.weight_decay * weight
