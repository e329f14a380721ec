"""Writes the small `.pdmodel` files of the corpus, with Paddle's outputs. It needs Paddle 2.6, and not pirx:

python tests/support/paddle2_models.py tests/interop/pdmodel/corpus
"""

import sys
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec


class Recognizer(nn.Layer):
    shape, sizes = (None, 2, 4, None), ((1, 2, 4, 6), (2, 2, 4, 10))

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2D(2, 3, 3, padding=1), nn.BatchNorm2D(3)
        self.lstm, self.head = nn.LSTM(6, 2, direction="bidirect"), nn.Linear(4, 3)

    def forward(self, x):
        x = F.max_pool2d(self.norm(F.hardswish(self.norm(self.conv(x)))), 2)
        scores = F.softmax(self.head(self.lstm(x.flatten(1, 2).transpose([0, 2, 1]))[0]))
        return scores, scores.argmax(-1)


class Branches(nn.Layer):
    shape, sizes = (None, 3), ((1, 3), (2, 3), (3, 3), (5, 3))

    def forward(self, x):
        if x.mean() > 0:
            y, count = x[:1] * 2, paddle.shape(x)[0]
            if count > 2:
                y = y + x[2]
        else:
            y, count = -x, paddle.shape(x)[1]
        return y, count


class Decoder(nn.Layer):
    shape, sizes = (None, 3), ((1, 3), (4, 3))

    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(3, 3)

    def forward(self, x):
        state, states = paddle.zeros([1, 3]), []
        marks = paddle.zeros([paddle.shape(x)[0]], "int64")
        for at in range(paddle.shape(x)[0]):
            output, state = self.cell(x[at].unsqueeze(0), state)
            states.append(output)
            marks[at] = output.argmax()
            if at > 1:
                break
        return paddle.concat(states), marks, output


class Changed(nn.Layer):
    """What Paddle 3 gives another meaning."""

    shape, sizes = (None, 3), ((2, 3), (3, 3))

    def forward(self, x):
        halves, line = paddle.floor(x * 3) + 0.5, F.interpolate(x[None], [1], mode="linear", data_format="NCW")
        return halves.round(), x[::-1], paddle.static.setitem(x * 2, (0, slice(None, None, -1)), x[1]), line


def write(make, folder):
    paddle.seed(0)
    layer, rng, recorded = make(), np.random.default_rng(1), {}
    layer.eval()
    paddle.jit.save(layer, str(folder / "model"), [InputSpec(list(make.shape), "float32", "x")])
    for run, shape in enumerate(make.sizes):
        x = recorded[f"{run}.in.x"] = rng.normal(size=shape).astype("float32") + (-1) ** run
        outputs = paddle.jit.load(str(folder / "model"))(paddle.to_tensor(x))
        recorded |= {f"{run}.out.{index}": np.array(output) for index, output in enumerate(outputs)}
    np.savez_compressed(folder / "io.npz", **recorded)
    (folder / "model.pdiparams.info").unlink(missing_ok=True)
    program = paddle.base.proto.framework_pb2.ProgramDesc.FromString((folder / "model.pdmodel").read_bytes())
    for attribute in (entry for block in program.blocks for op in block.ops for entry in op.attrs):
        if attribute.name == "op_callstack":  # it holds the paths of the machine
            del attribute.strings[:]
    (folder / "model.pdmodel").write_bytes(program.SerializeToString())


if __name__ == "__main__":
    for layer_class in (Recognizer, Branches, Decoder, Changed):
        write(layer_class, Path(sys.argv[1], layer_class.__name__.lower()))
