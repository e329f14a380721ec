"""The standard layers. Images are `[batch, channels, height, width]`, and names and layouts are Paddle's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from pirx import ops
from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.nn.layer import Layer
from pirx.ops import Parameter
from pirx.ops.composites import network
from pirx.ops.hashing import mixed
from pirx.ops.public import public
from pirx.ops.tensor import Tensor, as_tensor

Sizes: TypeAlias = int | Sequence[int]
_generator = np.random.default_rng()


def seed(number: int) -> None:
    """Fix the initial weights, and the dropout masks, of the layers made from now on."""
    global _generator
    _generator = np.random.default_rng(number)


def uniform_weights(shape: Sequence[int], fan_in: int) -> Parameter:
    """With variance 1 / `fan_in`, so that a layer keeps the scale of its input."""
    weights = _generator.random(shape, np.float32)
    weights -= 0.5
    weights *= math.sqrt(12 / max(fan_in, 1))
    return Parameter(weights)


def _filled(size: Sizes, value: float) -> Parameter:
    return Parameter(np.full(size, value, np.float32))


class Linear(Layer):
    """`x @ weight + bias`, with `weight` of shape `[in_features, out_features]`."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.weight = uniform_weights((in_features, out_features), in_features)
        self.bias = _filled(out_features, 0) if bias else None

    def forward(self, x: Any) -> Any:
        product = x @ self.weight
        return product if self.bias is None else product + self.bias


class _Spatial(Layer):
    _spatial_rank: int

    def _checked(self, x: Any) -> Any:
        if np.ndim(x) != self._spatial_rank + 2:
            layout = "length" if self._spatial_rank == 1 else "height, width"
            raise ArgumentError(f"{type(self).__name__} takes [batch, channels, {layout}], not rank {np.ndim(x)}")
        return x


class _Conv(_Spatial):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ArgumentError(f"{groups} groups do not divide {in_channels} and {out_channels} channels")
        window = tuple(kernel_size) if isinstance(kernel_size, Sequence) else (kernel_size,) * self._spatial_rank
        filter_shape = (in_channels // groups, *window)
        self.weight = uniform_weights((out_channels, *filter_shape), math.prod(filter_shape))
        self.bias = _filled(out_channels, 0) if bias else None
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    def forward(self, x: Any) -> Any:
        return ops.conv(self._checked(x), self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Conv1d(_Conv):
    """`weight` is `[out_channels, in_channels / groups, kernel_size]`."""

    _spatial_rank = 1


class Conv2d(_Conv):
    """`weight` is `[out_channels, in_channels / groups, height, width]`."""

    _spatial_rank = 2


class _Pool(_Spatial):
    _takes_maximum: bool

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes | str = 0) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def forward(self, x: Any) -> Any:
        pool = ops.max_pool if self._takes_maximum else ops.avg_pool
        return pool(self._checked(x), self.kernel_size, self.stride, self.padding)


class MaxPool1d(_Pool):
    _spatial_rank, _takes_maximum = 1, True


class MaxPool2d(_Pool):
    _spatial_rank, _takes_maximum = 2, True


class AvgPool1d(_Pool):
    """Padding counts as zeros."""

    _spatial_rank, _takes_maximum = 1, False


class AvgPool2d(_Pool):
    """Padding counts as zeros."""

    _spatial_rank, _takes_maximum = 2, False


class AdaptiveAvgPool2d(_Spatial):
    _spatial_rank = 2

    def __init__(self, output_size: Sizes) -> None:
        self.output_size = output_size

    def forward(self, x: Any) -> Any:
        return ops.adaptive_avg_pool(self._checked(x), self.output_size)


class Flatten(Layer):
    """Every axis but the first becomes one."""

    def forward(self, x: Any) -> Any:
        return x.reshape(x.shape[0], math.prod(x.shape[1:]))


class BatchNorm(Layer):
    """For `[batch, channels, ...]`. In training, each call keeps `momentum` of the running statistics."""

    def __init__(self, channels: int, momentum: float = 0.9, epsilon: float = 1e-5) -> None:
        self.weight, self.bias = _filled(channels, 1), _filled(channels, 0)
        self._mean, self._variance = np.zeros(channels, np.float32), np.ones(channels, np.float32)
        self.momentum, self.epsilon = momentum, epsilon

    def forward(self, x: Any) -> Any:
        if not self.training:
            return _with_fixed_statistics(x, self._mean, self._variance, self.weight, self.bias, self.epsilon)
        axes = (0, *range(2, x.ndim))
        mean, variance = x.mean(axis=axes), x.var(axis=axes)
        result = ops.batch_norm(x, mean, variance, self.weight, self.bias, self.epsilon)
        if x.size:
            self._mean += (1 - self.momentum) * (mean - self._mean)
            self._variance += (1 - self.momentum) * (variance - self._variance)
        return result


@public
def _with_fixed_statistics(x: Any, mean: Any, variance: Any, scale: Any, bias: Any, epsilon: float) -> Any:
    return network.batch_norm(x, network.stop_gradient(mean), network.stop_gradient(variance), scale, bias, epsilon)


class LayerNorm(Layer):
    """Standardizes over the last axes, which have `shape`."""

    def __init__(self, shape: Sizes, epsilon: float = 1e-5) -> None:
        self.weight, self.bias, self.epsilon = _filled(shape, 1), _filled(shape, 0), epsilon

    def forward(self, x: Any) -> Any:
        return ops.layer_norm(x, self.weight, self.bias, self.epsilon, -self.weight.ndim)


class Embedding(Layer):
    """Looks up rows of `weight`, which is `[count, features]`."""

    def __init__(self, count: int, features: int) -> None:
        self.weight = uniform_weights((count, features), 1)

    def forward(self, indices: Any) -> Any:
        return _rows(self.weight, indices)


@public
def _rows(table: Any, indices: Any) -> Tensor:
    indices = as_tensor(indices)
    if indices.dtype.kind not in "iu":
        raise ArgumentTypeError(f"an Embedding takes integers, not {indices.dtype}")
    return as_tensor(table)[indices]


class Dropout(Layer):
    """In training, zeroes each element with probability `p` and scales up the rest."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p < 1:
            raise ArgumentError(f"`p` should be at least 0 and below 1, not {p}")
        self.p = p
        self._seed, self._calls = int(_generator.integers(2**63)), 0  # plain numbers, which any checkpoint can hold

    def forward(self, x: Any) -> Any:
        if not self.training or not self.p:
            return x
        self._calls += 1
        key = mixed(np.full(1, self._seed, np.uint64), np.full(1, self._calls, np.uint64))
        bits = mixed(key, np.arange(x.size).astype(np.uint64)).reshape(x.shape)
        return np.where((bits >> 40).astype(np.int32) >= self.p * 2**24, x / (1 - self.p), 0)
