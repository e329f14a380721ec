"""ONNX Runtime as the benchmarks run it. It imports nothing of pirx, so that its memory can be measured alone."""

import onnxruntime


def open_onnx(path, threads):
    """A function from the inputs, in order, to the first output."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]

    def bind(*inputs):
        feed = dict(zip(names, inputs, strict=True))
        return lambda: session.run(None, feed)[0]

    return bind
