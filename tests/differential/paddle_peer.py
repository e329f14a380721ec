"""Has Paddle save a drawn function, as JSON or as a `.pdmodel`, and compares pirx's run of it with Paddle's own."""

import contextlib

import numpy as np
import paddle

import pirx
from tests.differential.draws import Draws
from tests.differential.paddle_families import FAMILIES
from tests.differential.verdicts import Verdict, difference, run_pirx


def family_of(seed):
    return sorted(FAMILIES)[seed % len(FAMILIES)]


def _saved_and_run(function, arrays, shapes, prefix, is_paddle_2):
    """Paddle's outputs. It runs the very graph that it saves."""
    with paddle.pir_utils.OldIrGuard() if is_paddle_2 else contextlib.nullcontext():
        main = paddle.static.Program()
        with paddle.static.program_guard(main, paddle.static.Program()):
            inputs = [paddle.static.data(f"x{n}", shapes[n], array.dtype.name) for n, array in enumerate(arrays)]
            outputs = paddle.utils.flatten(function(*inputs))
        executor = paddle.static.Executor(paddle.CPUPlace())
        with paddle.static.scope_guard(paddle.static.Scope()):
            wanted = executor.run(main, {f"x{n}": array for n, array in enumerate(arrays)}, outputs, return_numpy=False)
            paddle.static.save_inference_model(str(prefix), inputs, outputs, executor, program=main)
    return list(map(np.array, wanted))


def judge(seed, folder, backend="numpy", show=False):
    d = Draws(seed)
    d.is_paddle_2, is_dynamic = d.chance(0.4), d.chance()
    function, *arrays = FAMILIES[family_of(seed)](d)
    shapes = [[-1 if is_dynamic and not axis else size for axis, size in enumerate(array.shape)] for array in arrays]
    paddle.enable_static()
    try:
        wanted = _saved_and_run(function, arrays, shapes, folder / "m", d.is_paddle_2)
    except Exception as error:  # Paddle rejects a case in any way
        return Verdict("no oracle", str(error))
    finally:
        paddle.disable_static()
    path = folder / ("m.pdmodel" if d.is_paddle_2 else "m.json")
    program = pirx.load_program(path)
    got = run_pirx(path, [arrays[int(value.name[1:])] for value in program.inputs], backend)
    if show:
        print(*(f"{op.name} {op.attrs}" for op in program.walk()), arrays, got, wanted, sep="\n")
    if isinstance(got, str):
        return Verdict("refused", got)
    if (found := difference(got, wanted, d.tolerance, d.steps)) is None:
        return Verdict("agrees")
    names = [op.name for op in program.walk() if op.operands and not op.name.endswith(("data", "fetch", "scale"))]
    return Verdict("explained", d.known) if d.known else Verdict("DIFFERS", f"{''.join(names[-1:])}: {found}")
