"""Random numbers, by csrc/kernels/draws.c. The state is updated in place."""

from __future__ import annotations

import numpy as np

from pirx.ir import Operation
from pirx.ir.types import F64, I64
from pirx.native.codegen import nests
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.nodes import Scalar
from pirx.native.codegen.scalars import literal
from pirx.ops.generators import TWISTER_WORDS
from pirx.ops.primitives.draws import DISTRIBUTIONS

_HAS_CORRECTED_BINOMIAL = np.lib.NumpyVersion(np.__version__) >= "2.5.0"
_INLINED = {"fraction": "next_fraction", "normal": "normal", "exponential": "exponential"}


@lowers("draw")
def draw(g: Generator, op: Operation) -> None:
    writer, name, (after, drawn) = g.writer, op.attrs["distribution"], op.results
    kind, count = DISTRIBUTIONS[name], g.scalar(op.operands[1])
    passed = dict.fromkeys((I64, F64), "0, 0")
    for value, allowed in zip(op.operands[2:], kind.parameters, strict=True):
        is_many = bool(g.shape(value))
        if is_many:
            first = nests.address(writer, g.memory.dense(g.node(value), g.shape(value)))
        else:
            first = "(&" + writer.variable(allowed.dtype, g.scalar(value).code).code + ")"
        low, high = (literal(bound, allowed.dtype).code for bound in allowed[1:])
        with writer.block(f"for (i64 at = 0; at < {count.code if is_many else 1}; at++)"):
            writer.fault_if(f"!({low} <= {first}[at] && {first}[at] <= {high})", "ValueError", allowed.complaint)
        passed[allowed.dtype] = f"{first}, {int(is_many)}"
    state = g.own(op.operands[0])
    is_twister = int(g.shape(after) == (TWISTER_WORDS,))
    writer.note_sequential()
    if name in _INLINED and g.shape(drawn) == (1,):
        writer.headers["draws.h"] = None
        engine = f"(engine){{{nests.address(writer, state)}, {is_twister}}}"
        g.define(drawn, writer.variable(kind.dtype, f"{_INLINED[name]}({engine})"))
        return g.define(after, state)
    one = writer.variable(kind.dtype, "0", is_constant=False) if g.shape(drawn) == (1,) else None
    result = one or g.memory.allocate(kind.dtype, g.shape(drawn))
    function = "px_draw_" + "uncorrected_" * (name == "binomial" and not _HAS_CORRECTED_BINOMIAL) + name
    target = f"&{result.code}" if isinstance(result, Scalar) else nests.address(writer, result)
    writer.files["draws.c"] = None
    writer.line(f"extern void {function}(u64 *, int, i64, const i64 *, i64, const f64 *, i64, void *);")
    arguments = nests.address(writer, state), str(is_twister), count.code, *passed.values(), target
    writer.line(f"{function}({', '.join(arguments)});")
    writer.charge(g.shape(drawn)[0])
    g.define(after, state)
    g.define(drawn, writer.variable(kind.dtype, result.code) if isinstance(result, Scalar) else result)
