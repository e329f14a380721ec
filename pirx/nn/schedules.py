"""Learning rates that change. A schedule is any function from the number of steps taken so far to a rate."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from pirx.errors import ArgumentError

Schedule = Callable[[int], float]


def rate_at(learning_rate: float | Schedule, step: int) -> float:
    return learning_rate(step) if callable(learning_rate) else learning_rate


@dataclass(frozen=True)
class _OverSteps:
    learning_rate: float | Schedule
    steps: int

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise ArgumentError(f"`steps` should be at least 1, not {self.steps}")


@dataclass(frozen=True)
class StepDecay(_OverSteps):
    """`learning_rate`, times `gamma` after each `steps` steps. With `steps=1` the decay is exponential."""

    gamma: float = 0.1

    def __call__(self, step: int) -> float:
        return rate_at(self.learning_rate, step) * self.gamma ** (step // self.steps)


@dataclass(frozen=True)
class CosineDecay(_OverSteps):
    """From `learning_rate` to `final` along half a cosine of `steps` steps, and then `final`."""

    final: float = 0.0

    def __call__(self, step: int) -> float:
        share = (1 + math.cos(math.pi * min(step / self.steps, 1))) / 2
        return self.final + (rate_at(self.learning_rate, step) - self.final) * share


@dataclass(frozen=True)
class LinearWarmup(_OverSteps):
    """A straight rise over `steps` steps to `learning_rate`. If that is a schedule, it starts when the rise ends."""

    def __call__(self, step: int) -> float:
        return rate_at(self.learning_rate, max(step - self.steps, 0)) * min((step + 1) / self.steps, 1)
