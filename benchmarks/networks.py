"""Well-known networks as ONNX files with random weights, spelt as PyTorch's exporter spells them."""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Graph:
    """Its methods take and give `(name, channels)`."""

    def __init__(self):
        self.nodes, self.weights, self.rng = [], [], np.random.default_rng(0)

    def op(self, kind, *inputs, **attributes):
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array, np.float32), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def random(self, *shape):
        return self.weight(self.rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]) or 1))

    def near(self, centre, count):
        return self.weight(centre + self.rng.uniform(-0.1, 0.1, count))

    def activate(self, name, activation):
        if activation == "Relu6":
            return self.op("Clip", name, self.weight(0), self.weight(6))
        options = {"alpha": 1 / 6} if activation == "HardSigmoid" else {}
        return self.op(activation, name, **options) if activation else name

    def conv(self, x, outputs, size, stride=1, groups=1, activation=None, padding=None, normalizes=True):
        padding = size // 2 if padding is None else padding
        inputs = [x[0], self.random(outputs, x[1] // groups, size, size), *[self.near(0, outputs)][normalizes:]]
        geometry = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [padding] * 4, "group": groups}
        name = self.op("Conv", *inputs, **geometry)
        if normalizes:
            name = self.op("BatchNormalization", name, *(self.near(centre, outputs) for centre in (1.2, 0, 0, 1)))
        return self.activate(name, activation), outputs

    def max_pool(self, x, size, padding=0):
        return self.op("MaxPool", x[0], kernel_shape=[size] * 2, strides=[2, 2], pads=[padding] * 4), x[1]

    def pooled(self, x):
        return self.op("Flatten", self.op("GlobalAveragePool", x[0])), x[1]

    def linear(self, x, outputs, activation=None):
        name = self.op("Gemm", x[0], self.random(outputs, x[1]), self.near(0, outputs), transB=1)
        return self.activate(name, activation), outputs


def lenet(g, x):
    x = g.max_pool(g.conv(x, 6, 5, activation="Relu", normalizes=False), 2)
    x = g.max_pool(g.conv(x, 16, 5, activation="Relu", padding=0, normalizes=False), 2)
    return g.linear(g.linear(g.linear((g.op("Flatten", x[0]), 400), 120, "Relu"), 84, "Relu"), 10)


def resnet18(g, x):
    x = g.max_pool(g.conv(x, 64, 7, 2, activation="Relu"), 3, 1)
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // x[1]
        y = g.conv(g.conv(x, width, 3, stride, activation="Relu"), width, 3)
        x = g.op("Relu", g.op("Add", y[0], (g.conv(x, width, 1, stride) if stride > 1 else x)[0])), width
    return g.linear(g.pooled(x), 1000)


def _inverted_residual(g, x, hidden, outputs, size, stride, activation, squeezed=0):
    y = g.conv(x, hidden, 1, activation=activation) if hidden != x[1] else x
    y = g.conv(y, hidden, size, stride, hidden, activation)
    if squeezed:
        gate = g.conv((g.op("GlobalAveragePool", y[0]), hidden), squeezed, 1, activation="Relu", normalizes=False)
        y = g.op("Mul", g.conv(gate, hidden, 1, activation="HardSigmoid", normalizes=False)[0], y[0]), hidden
    y = g.conv(y, outputs, 1)
    return (g.op("Add", x[0], y[0]), outputs) if (stride, x[1]) == (1, outputs) else y


def mobilenet_v2(g, x):
    x = _inverted_residual(g, g.conv(x, 32, 3, 2, activation="Relu6"), 32, 16, 3, 1, "Relu6")
    for outputs, count, stride in [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]:
        for block in range(count):
            x = _inverted_residual(g, x, 6 * x[1], outputs, 3, 1 if block else stride, "Relu6")
    return g.linear(g.pooled(g.conv(x, 1280, 1, activation="Relu6")), 1000)


_MOBILENET_V3_LARGE = [  # hidden channels, outputs, window, stride, activation, squeezed channels
    (16, 16, 3, 1, "Relu", 0),
    (64, 24, 3, 2, "Relu", 0),
    (72, 24, 3, 1, "Relu", 0),
    (72, 40, 5, 2, "Relu", 24),
    *[(120, 40, 5, 1, "Relu", 32)] * 2,
    (240, 80, 3, 2, "HardSwish", 0),
    (200, 80, 3, 1, "HardSwish", 0),
    *[(184, 80, 3, 1, "HardSwish", 0)] * 2,
    (480, 112, 3, 1, "HardSwish", 120),
    (672, 112, 3, 1, "HardSwish", 168),
    (672, 160, 5, 2, "HardSwish", 168),
    *[(960, 160, 5, 1, "HardSwish", 240)] * 2,
]


def mobilenet_v3(g, x):
    x = g.conv(x, 16, 3, 2, activation="HardSwish")
    for block in _MOBILENET_V3_LARGE:
        x = _inverted_residual(g, x, *block)
    return g.linear(g.linear(g.pooled(g.conv(x, 960, 1, activation="HardSwish")), 1280, "HardSwish"), 1000)


def save(network, shape, path: Path):
    g = Graph()
    name, classes = network(g, ("image", shape[1]))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)
    logits = helper.make_tensor_value_info(name, TensorProto.FLOAT, [shape[0], classes])
    graph = helper.make_graph(g.nodes, network.__name__, [image], [logits], g.weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
