"""Building, saving and loading a large program, and starting up, beside Paddle."""

import subprocess
import sys

import numpy as np

import pirx
from benchmarks.timing import Row, race

STAGES = 455  # of 22 ops each in pirx


def staged_program(static, cond, while_loop, tanh, full):
    """The same calls in either framework: runs of arithmetic, each with an `if` and a `while`."""
    program = static.Program()
    with static.program_guard(program):
        x, y = static.data("x", [4, 8], "float32"), static.data("y", [4, 8], "float32")
        zero, one, count = (full([1], value, "float32") for value in (0, 1, 3))
        for _ in range(STAGES):
            for _ in range(3):
                x = tanh(x * y + y)
            x = cond(one < count, lambda x=x: x + y, lambda x=x: x - y)
            _, x = while_loop(lambda i, x: i < count, lambda i, x: [i + one, tanh(x) * y], [zero, x])
    return program


def programs(folder):
    import paddle

    def build_ours():
        return staged_program(pirx.static, pirx.cond, pirx.while_loop, np.tanh, pirx.static.full)

    def build_theirs():
        return staged_program(
            paddle.static, paddle.static.nn.cond, paddle.static.nn.while_loop, paddle.tanh, paddle.full
        )

    def load_theirs():
        paddle.core.deserialize_pir_program(str(folder / "paddle.json"), paddle.static.Program())

    paddle.enable_static()
    try:
        ours, theirs = build_ours(), build_theirs()
        work = f"a program of {sum(1 for _ in ours.walk()):,} ops"
        saving = race(
            lambda: pirx.serialize_program(ours, folder / "pirx.json"),
            lambda: paddle.core.serialize_pir_program(theirs, str(folder / "paddle.json")),
        )
        assert pirx.deserialize_program(folder / "pirx.json").structurally_equal(ours)
        yield Row(f"Save {work}", "Paddle", *saving, 10)
        yield Row(
            "Load and verify it",
            "Paddle",
            *race(lambda: pirx.deserialize_program(folder / "pirx.json"), load_theirs),
            1.5,
        )
        yield Row("Build it", "Paddle", *race(build_ours, build_theirs, least_rounds=3), 2)
    finally:
        paddle.disable_static()


_START_OURS = """
import sys, numpy, pirx
print(pirx.Session(pirx.load_program(sys.argv[1]), threads=1).run(numpy.ones((1, 16), "f"))[0, 0])
"""
_START_THEIRS = "import sys, paddle; print(float(paddle.jit.load(sys.argv[1])(paddle.ones([1, 16]))[0, 0]))"


def start_up(folder):
    """Both open the same Paddle model."""
    import paddle

    layer = paddle.nn.Sequential(paddle.nn.Linear(16, 32), paddle.nn.ReLU(), paddle.nn.Linear(32, 4))
    specs = [paddle.static.InputSpec([1, 16])]
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=specs, full_graph=True), str(folder / "small"))

    def first_result(code):
        return float(
            subprocess.run([sys.executable, "-c", code, folder / "small"], check=True, capture_output=True).stdout
        )

    np.testing.assert_allclose(first_result(_START_OURS), first_result(_START_THEIRS), atol=1e-5)
    times = race(lambda: first_result(_START_OURS), lambda: first_result(_START_THEIRS), least_rounds=3)
    yield Row("New process to first result", "Paddle", *times, 3)
