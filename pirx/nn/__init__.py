"""Layers, losses and optimizers. A layer is plain NumPy code: it runs on arrays, and it traces."""

from pirx.nn.activations import GELU, LeakyReLU, ReLU, Sigmoid, SiLU, Softmax, Tanh
from pirx.nn.attention import MultiHeadAttention
from pirx.nn.clipping import clip_by_global_norm, clip_by_value, global_norm
from pirx.nn.layer import Layer, Sequential
from pirx.nn.layers import (
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    BatchNorm,
    Conv1d,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    LayerNorm,
    Linear,
    MaxPool1d,
    MaxPool2d,
    seed,
)
from pirx.nn.losses import BCEWithLogitsLoss, CrossEntropyLoss, L1Loss, MSELoss
from pirx.nn.optimizers import SGD, Adam, AdamW
from pirx.nn.recurrent import GRU, LSTM
from pirx.nn.schedules import CosineDecay, LinearWarmup, StepDecay
from pirx.ops import Parameter

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "SGD",
    "Adam",
    "AdamW",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "CosineDecay",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "L1Loss",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LinearWarmup",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "MultiHeadAttention",
    "Parameter",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "StepDecay",
    "Tanh",
    "clip_by_global_norm",
    "clip_by_value",
    "global_norm",
    "seed",
]
