"""An ONNX model that is being drawn."""

from typing import NamedTuple

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from tests.differential.draws import Draws

FAMILIES = {}
FLOATS = ("float32", "float32", "float32", "float64", "float16")
NUMBERS = (*FLOATS, "int32", "int64", "int8", "uint8", "uint32")
ANY = (*NUMBERS, "bool")
onnxruntime.set_default_logger_severity(4)


def family(function):
    FAMILIES[function.__name__] = function
    return function


class Unfit(Exception):
    """What was drawn so far is not a valid model."""


class Named(NamedTuple):
    name: str
    array: np.ndarray


class Draft(Draws):
    def __init__(self, seed):
        super().__init__(seed)
        self.opset = self.randint(9, 25)
        self.nodes, self.inputs, self.initializers, self.feed = [], [], [], {}
        self.is_dynamic = self.chance()
        self.ml_opset = 3

    def since(self, opset):
        self.opset = self.opset if self.opset >= opset or self.nodes else self.randint(opset, 25)
        if self.opset < opset:
            raise Unfit

    def input(self, array, is_dynamic=False):
        name, array = f"x{len(self.feed)}", np.asarray(array)
        shape = [f"{name}_{axis}" if is_dynamic and self.chance(0.7) else size for axis, size in enumerate(array.shape)]
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
        self.feed[name] = array
        return Named(name, array)

    def constant(self, array):
        self.initializers.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.initializers)}"))
        return Named(self.initializers[-1].name, np.asarray(array))

    def data(self, shape, dtype="float32", **how):
        """An input, whose sizes may be dynamic."""
        return self.input(self.values(shape, dtype, **how), self.is_dynamic)

    def maybe(self, item):
        return item if self.chance() else None

    def _name_of(self, operand):
        """A list is of int64. It, or an array, becomes an initializer or an input."""
        if operand is None or isinstance(operand, Named | str):
            return getattr(operand, "name", operand or "")
        array = np.asarray(operand, np.int64 if isinstance(operand, list | int) else None)
        return (self.input if self.chance(0.25) else self.constant)(array).name

    def node(self, kind, *operands, outputs=1, **attrs):
        """The names of its outputs. An attribute of None is left out."""
        domain, _, op_type = kind.rpartition(".")
        inputs, names = list(map(self._name_of, operands)), [f"y{len(self.nodes)}_{n}" for n in range(outputs)]
        while inputs and not inputs[-1]:
            inputs.pop()
        self.nodes.append(helper.make_node(op_type, inputs, names, domain=domain, **attrs))
        return names

    def model(self, outputs):
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(self.nodes, "drawn", self.inputs, results, self.initializers)
        opsets = {"": self.opset, "com.microsoft": 1, "ai.onnx.ml": self.ml_opset}
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()], ir_version=10
        )

    def in_runtime(self, model):
        """The outputs, or else the error's text."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, self.feed)
        except Exception as error:  # its errors share no other base
            return str(error)

    def computed(self, name):
        """An output of the nodes so far, for another node to be drawn to fit."""
        results = self.in_runtime(self.model([name]))
        if isinstance(results, str):
            raise Unfit
        return Named(name, results[0])
