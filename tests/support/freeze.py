"""Writes files for tests/compat/. `python -m tests.support.freeze FOLDER` adds those that FOLDER lacks, and edits none.

Expected outputs come from the Python function, Paddle, ONNX Runtime, or for a primitive its NumPy kernel.
"""

import copy
import dataclasses
import hashlib
import itertools
import pickle
import shutil
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np

import pirx
from pirx import nn
from pirx.ir import Builder, parse_type
from pirx.ir.program import argument_inputs
from pirx.ir.structure import flatten
from pirx.ops.primitive import definition_of
from tests.support.native import merge
from tests.support.paddle_corpus import CORPUS
from tests.support.samples import sample_cases

CHECKSUMS = "SHA256SUMS"
VECTORS = [np.float32([9, -2, 40]), np.float32([-1]), np.float32([0.5, -7, 3, 2])]
Pair = namedtuple("Pair", ["low", "high"])
TABLE = np.arange(600, dtype=np.float32).reshape(200, 3) / 7
ODD_FLOATS = np.array([np.nan, np.inf, -np.inf, -0.0, 1.0, 0.1, 5e-324])
ODD_INTEGERS = np.array([2**63 - 1, -(2**63), 2**53 + 1])


@dataclasses.dataclass
class Box:
    content: object
    label: str


def branches(x):
    if x.sum() > 0:
        y, z = x[1:], x.max()
    elif x[0] < -5:
        y, z = np.concatenate([x, x]), x.min()
    else:
        y, z = x, x[0]
    if len(x) > 1:
        for item in x:
            assert item < 1000, f"{item} is too large"
    return y, z


def loops(x):
    kept, grown, turns = [], x[:1], 0
    for item in x:
        if item < 0:
            continue
        while item > 1:
            item = item / 2
            grown = np.append(grown, item)
            turns += 1
            if turns > 7:
                break
        kept.append(grown * 2)
    return kept, grown, turns


def structures(state, scale, mode, nothing):
    state["größe"] *= scale
    return {"pair": Pair(state["größe"].min(), state[7][0].max()), 3: [Box(scale + 1, mode), nothing]}


def weights(x):
    return x.sum() * TABLE[::50], TABLE.astype(np.float16).T[0] * 2, ODD_FLOATS * x[0], ODD_INTEGERS + (len(x) - len(x))


def rows(x):
    return [(index, {"item": item}) for index, item in enumerate(x) if item > 0]


def either(x):
    return x.max() if len(x) > 1 else None, "long" if len(x) > 3 else "short"


def loss(x):
    while np.abs(x).max() > 1:
        x = x / 2 if x.sum() > 0 else x / 4
    return (x * x).sum()


def _save(folder, program, runs, **options):
    """`runs` holds pairs of the flat inputs and the flat results."""
    pirx.serialize_program(program, folder / "model.json", **options)
    arrays = {}
    for run, (inputs, outputs) in enumerate(runs):
        arrays |= {
            f"{run}.in.{value.name}": array for value, array in zip(argument_inputs(program), inputs, strict=True)
        }
        arrays |= {f"{run}.out.{index}": array for index, array in enumerate(outputs)}
    np.savez_compressed(folder / "io.npz", **arrays)


def _traced(function, **options):
    runs = [([x], flatten(function(x.copy()))[1]) for x in VECTORS]
    return lambda folder: _save(folder, pirx.trace(function, pirx.Spec(["n"])), runs, **options)


def _structures(folder):
    specs = {"größe": pirx.Spec(["n"]), 7: (pirx.Spec(["length of row"], "int32"),)}, pirx.Spec([]), "fast", None
    inputs = [VECTORS[0], np.int32([4, 6]), np.float32(3)]
    x, row, scale = copy.deepcopy(inputs)
    outputs = flatten(structures({"größe": x, 7: (row,)}, scale, "fast", None))[1]
    _save(folder, pirx.trace(structures, *specs), [(inputs, outputs)])


def _gradient(folder):
    runs = [([x], [loss(x), 2 * x * loss(x) / (x * x).sum()]) for x in VECTORS]
    _save(folder, pirx.grad(pirx.trace(loss, pirx.Spec(["n"]))), runs)


def _bare_regions(folder):
    """Forms that the tracer never makes: nothing carried, nothing yielded, and a predicate that is not rank 0."""

    builder = Builder()
    x, flag = builder.add_input(parse_type("f32[n]"), "x"), builder.add_input(parse_type("bool[1,1]"), "flag")
    never = builder.constant(np.False_)
    builder.build_if(flag, list, list)
    builder.build_while(never, [], lambda _: [never])
    builder.program.outputs = builder.build_if(flag, lambda: [x], lambda: [builder.emit("negative", x)]).results
    runs = [([VECTORS[0], np.array([[flag]])], [VECTORS[0] if flag else -VECTORS[0]]) for flag in (True, False)]
    _save(folder, builder.program, runs)


def _primitives(cases):
    def write(folder):
        program = merge(case.program for case in cases)
        inputs = [[array for case in cases for array in case.inputs(*size)] for size in ((5, False), (3, True))]
        session = pirx.Session(program, "numpy")
        _save(folder, program, [(arrays, flatten(session.run(*arrays))[1]) for arrays in inputs])

    return write


def _families():
    """Every sample, but of an elementwise ufunc's one for each kind of dtype."""
    chosen = {}
    for case in sample_cases():
        family = type(definition_of(case.primitive)).__module__.rpartition(".")[2]
        is_ufunc = family == "elementwise" and isinstance(getattr(np, case.primitive, None), np.ufunc)
        key = (case.primitive, case.program.inputs[1].type.dtype.kind) if is_ufunc else case.id
        chosen.setdefault(family, {})[key] = case
    return {f"primitives_{family}": _primitives(list(cases.values())) for family, cases in chosen.items()}


def _paddle(name):
    def write(folder):
        pirx.serialize_program(pirx.load_program(CORPUS / name), folder / "model.json")
        shutil.copy(CORPUS / name / "io.npz", folder)

    return write


def _onnx(folder):
    from tests.support.onnx_models import export_checked, onnx_runtime

    def halve(x):
        return np.clip(loss(x) * TABLE, None, 9).sum(0)

    path = export_checked(pirx.trace(halve, pirx.Spec(["n"])), folder / "source.onnx")
    program, peer = pirx.load_program(path), onnx_runtime(path)
    path.unlink()
    _save(folder, program, [([x], peer(x)) for x in VECTORS])


def _without_paths(program):
    """A pickle would hold where this file is."""
    for op in program.walk():
        op.location = dataclasses.replace(op.location, path="")
    return program


def _objects(folder):
    """One of each class that a checkpoint or a pickle may hold."""
    nn.seed(0)
    images = nn.Sequential(
        *(nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm(2), nn.ReLU(), nn.MaxPool2d(2), nn.LeakyReLU(0.1)),
        *(nn.AvgPool2d(2, 1), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(0.25), nn.LayerNorm(8), nn.GELU()),
        *(nn.Linear(8, 3), np.tanh, pirx.ops.elu, nn.Softmax()),
    )
    words = nn.Sequential(
        *(nn.Embedding(5, 8), nn.Conv1d(3, 2, 2), nn.SiLU(), nn.MaxPool1d(2), nn.AvgPool1d(2), nn.Tanh(), nn.Sigmoid())
    )
    x, tokens = np.random.default_rng(0).normal(size=(2, 1, 8, 8)).astype(np.float32), np.int64([[0, 4, 2]])
    images(x)  # moves the running statistics
    optimizers = [nn.Adam(images), nn.SGD(words, momentum=0.5)]
    for optimizer, layer in zip(optimizers, (images, words), strict=True):
        optimizer.step({name: np.ones_like(array) for name, array in layer.named_parameters()})
    program = _without_paths(pirx.trace(images.eval(), x))
    objects = {
        "images": images,
        "words": words,
        "losses": [nn.CrossEntropyLoss(), nn.MSELoss(), nn.L1Loss(), nn.BCEWithLogitsLoss()],
        "optimizers": optimizers,
        "program": program,
        "branching": _without_paths(pirx.trace(branches, pirx.Spec(["n"]))),
        "legacy": pirx.legacy.from_pir(program),
        "plain": {"epoch": 3, "names": np.array(["a", "é"]), "nested": (None, [1.5, np.float16(2)], {2})},
    }
    for protocol in (2, 4):
        pirx.save(objects, folder / f"protocol{protocol}.pdparams", protocol)
    pirx.save(images.state_dict(), folder / "state.safetensors")
    pirx.static.save(program, folder / "static")
    standard = objects | {"session": pirx.Session(program, "numpy"), "spec": pirx.Spec(["n", 2], "int8")}
    (folder / "standard.pickle").write_bytes(pickle.dumps(standard, 4))
    arrays = {"x": x, "images": images(x), "tokens": tokens, "words": words(tokens)}
    arrays |= {f"state.{name}": array for name, array in images.state_dict().items()}
    for optimizer, layer in zip(optimizers, (images, words), strict=True):
        optimizer.step({name: np.full(array.shape, -2.0) for name, array in layer.named_parameters()})
    np.savez_compressed(folder / "expected.npz", **arrays, images_stepped=images(x), words_stepped=words(tokens))


class Smoother:
    def __init__(self):
        self.previous, self.calls, self.recent = None, 0, np.zeros(0, np.float32)

    def step(self, x):
        self.calls += 1
        self.recent = np.concatenate([self.recent, x])[-4:]
        self.previous = x.max() if self.previous is None else (self.previous + x.max()) / 2
        return self.previous * self.calls, self.recent * 1


def _state(folder):
    plain = Smoother()
    _save(folder, pirx.trace(Smoother().step, pirx.Spec(["n"])), [([x], plain.step(x)) for x in VECTORS])


def sequence_outputs(layers, x):
    return [layers["lstm"](x)[0], layers["gru"](x)[0], layers["attention"](x)]


def _sequence_objects(folder):
    nn.seed(0)
    layers = nn.Layer()
    layers.held = {
        "lstm": nn.LSTM(4, 3),
        "gru": nn.GRU(4, 3, bidirectional=True),
        "attention": nn.MultiHeadAttention(4, 2),
    }
    schedules = [nn.LinearWarmup(nn.CosineDecay(0.1, 9), 2), nn.StepDecay(0.1, 1)]
    optimizer, x = nn.AdamW(layers, schedules[0]), np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    gradients = {name: np.ones_like(array) for name, array in layers.named_parameters()}
    optimizer.step(gradients)
    pirx.save({"layers": layers, "optimizer": optimizer, "schedules": schedules}, folder / "objects.pdparams")
    optimizer.step(gradients)
    np.savez_compressed(folder / "expected.npz", *sequence_outputs(layers.held, x), x=x)


def checksums(root):
    files = sorted(path for path in root.rglob("*") if path.is_file() and path.name != CHECKSUMS)
    return [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(root).as_posix()}" for path in files]


def main(root):
    writers = {
        **_families(),
        "branches": _traced(branches),
        "loops": _traced(loops),
        "weights": _traced(weights),
        "rows": _traced(rows),
        "either": _traced(either),
        "compact_untrainable": _traced(loss, readable=False, trainable=False),
        "structures": _structures,
        "gradient": _gradient,
        "bare_regions": _bare_regions,
        **{f"paddle_{name}": _paddle(name) for name in ("greedy_decoder", "if_multi_v1", "inf_attrs", "list_append")},
        "onnx": _onnx,
        "objects": _objects,
        "state": _state,
        "sequence_objects": _sequence_objects,
    }
    for name in itertools.filterfalse(lambda name: (root / name).exists(), writers):
        (root / name).mkdir(parents=True)
        writers[name](root / name)
        with (root / CHECKSUMS).open("a") as sums:
            sums.writelines(f"{line}\n" for line in checksums(root) if f"  {name}/" in line)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
