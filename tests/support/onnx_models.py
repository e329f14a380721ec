"""Small ONNX models written as text, and ONNX Runtime as the peer that runs them."""

import numpy as np
import onnx

import pirx


def save_text(text, path, opset=18):
    """Save a graph written in ONNX's text syntax."""
    imports = f'["" : {opset}, "local" : 1]' if "local." in text else f'["" : {opset}]'
    onnx.save(onnx.parser.parse_model(f"<ir_version: 9, opset_import: {imports}>\n{text}"), path)
    return path


def onnx_runtime(path):
    """A function from the inputs, in order, to a list of the outputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(str(path), options)
    names = [entry.name for entry in session.get_inputs()]
    return lambda *arrays: session.run(
        None, {name: np.asarray(array) for name, array in zip(names, arrays, strict=True)}
    )


def export_checked(program, path, opset=None):
    pirx.export(program, file_name=path, file_format="ONNX", opset=opset)
    onnx.checker.check_model(path, full_check=True)
    return path
