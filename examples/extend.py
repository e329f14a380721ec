"""Extends pirx from outside: a lowering for an op that it does not know, and a rewrite pass.

python examples/extend.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import pirx


@pirx.lowering("pd_op.renorm")
def renorm(x, p, axis, max_norm):
    """Scales down each slice along `axis` whose norm is over `max_norm`. Operands come in order, attributes by name."""
    others = tuple(other for other in range(x.ndim) if other != axis)
    norms = (np.abs(x) ** p).sum(others, keepdims=True) ** (1 / p)
    return x * np.minimum(1, max_norm / norms)


@pirx.passes.rewrite("sqrt")
def absolute_for_root_of_square(op, builder):
    """`sqrt(x * x)` is `abs(x)`, but for overflow. A rule returns the value to use in place of the op's, or None."""
    square = op.operand_source(0).produced_by("multiply")
    if square is None or square.operand_source(0) is not square.operand_source(1):
        return None
    return builder.emit("absolute", square.operand_source(0))


def write_paddle_model(path):
    """What Paddle saves for `paddle.renorm(sqrt(x * x), 2, 0, 1)`, spelt out so that Paddle need not be installed."""
    matrix = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [-1, 2], "NCHW", [], 0]}

    def op(kind, operands, result, **attrs):
        tagged = [{"N": key, "AT": {"#": tag, "D": value}} for key, (tag, value) in attrs.items()]
        return {"#": f"1.{kind}", "I": [{"%": n} for n in operands], "O": [{"%": result, "TT": matrix}], "A": tagged}

    ops = [
        op("data", [], 1, name=("0.a_str", "x"), shape=("1.a_intarray", [-1, 2]), dtype=("1.a_dtype", "float32")),
        op("multiply", [1, 1], 2),
        op("sqrt", [2], 3),
        op("renorm", [3], 4, p=("0.a_f32", 2.0), axis=("0.a_i32", 0), max_norm=("0.a_f32", 1.0)),
        op("fetch", [4], 5, name=("0.a_str", "y"), col=("0.a_i32", 0)),
    ]
    region = {"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": ops}]}
    header = {"magic": "pir", "trainable": False, "version": 1}
    path.write_text(json.dumps({"base_code": header, "program": {"regions": [region]}}))
    return path


def main():
    with tempfile.TemporaryDirectory() as folder:
        model = pirx.load_program(write_paddle_model(Path(folder) / "model.json"))
    program = pirx.passes.apply_rewrites(pirx.interop.lower(model), [absolute_for_root_of_square])
    print(model, program, sep="\n\n")
    result = pirx.Session(program).run(np.array([[3, -4], [-0.3, 0.4]], np.float32))
    print(result)
    return program, result


if __name__ == "__main__":
    main()
