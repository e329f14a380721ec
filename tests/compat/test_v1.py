"""The files of v1/ are as the first release wrote them. If one fails, mend pirx and never the file."""

import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest

import pirx
from pirx import nn
from pirx.ir.program import argument_inputs
from pirx.ir.structure import flatten
from pirx.ops.primitive import all_primitives
from tests.support.freeze import CHECKSUMS, checksums, sequence_outputs
from tests.support.native import assert_close
from tests.support.paddle_corpus import recorded_runs

V1 = Path(__file__).parent / "v1"
OBJECTS = V1 / "objects"
FOLDERS = sorted(path.parent for path in V1.glob("*/model.json"))
RELEASED_LINES, RELEASED_DIGEST = 53, "722c5d410e4b3c1f7dc9ba76704d03499a4305094269c185e42a922023c2d103"
"""Later files add lines to the checksums. These first ones never change."""


def test_no_file_was_edited():
    recorded = (V1 / CHECKSUMS).read_text().splitlines()
    assert sorted(recorded) == sorted(checksums(V1))
    assert hashlib.sha256("\n".join(recorded[:RELEASED_LINES]).encode()).hexdigest() == RELEASED_DIGEST


def test_every_primitive_is_in_a_file():
    found = {op.name for folder in FOLDERS for op in pirx.load_program(folder / "model.json").walk()}
    assert {"if", "while", "yield", *(primitive.name for primitive in all_primitives())} - found == {"callback"}


def run_flat(session, program, named):
    leaves = (named[value.name] for value in argument_inputs(program))
    arguments = program.signature.arguments
    return session.run(*(arguments.build(leaves).values() if arguments else leaves))


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    "folder", [pytest.param(path, id=path.name, marks=[pytest.mark.slow] * (path.name == "onnx")) for path in FOLDERS]
)
def test_a_program_gives_its_recorded_outputs(folder, backend):
    program = pirx.load_program(folder / "model.json")
    session, runs = pirx.Session(program, backend), list(recorded_runs(folder))
    assert runs
    for inputs, expected in runs:
        assert_close([np.asarray(leaf) for leaf in flatten(run_flat(session, program, inputs))[1]], expected)


def test_a_signature_keeps_its_structure_and_its_writes():
    x = np.float32([1, 2])
    session = pirx.Session(pirx.load_program(V1 / "structures" / "model.json"), "numpy")
    result = session.run({"größe": x, 7: (np.int32([5]),)}, mode="fast", scale=2, nothing=None)
    (box, nothing), pair = result[3], result["pair"]
    assert (type(pair).__name__, pair.low, pair.high) == ("Pair", 2, 5)
    assert (type(box).__name__, box.content, box.label, nothing) == ("Box", 3, "fast", None)
    assert x.tolist() == [2, 4]


def test_a_result_whose_structure_varies_keeps_it():
    rows, either = (pirx.Session(pirx.load_program(V1 / name / "model.json"), "numpy") for name in ("rows", "either"))
    assert rows.run([-1, 5]) == [(1, {"item": 5})]
    assert [either.run([7]), either.run([1, 2, 3, 4])] == [(None, "short"), (4, "long")]


def test_marks_names_and_messages_survive():
    untrainable, branches = (
        pirx.load_program(V1 / name / "model.json") for name in ("compact_untrainable", "branches")
    )
    assert (untrainable.trainable, untrainable.inputs[0].stop_gradient) == (False, True)
    assert (branches.trainable, branches.inputs[0].stop_gradient) == (True, False)
    with pytest.raises(AssertionError, match=r"freeze.py:\d+: 2000.0 is too large"):
        pirx.Session(branches, "numpy").run([1, 2000])


def load_objects(name):
    return pickle.loads((OBJECTS / name).read_bytes()) if name.endswith(".pickle") else pirx.load(OBJECTS / name)


@pytest.mark.parametrize("name", ["protocol2.pdparams", "protocol4.pdparams", "standard.pickle"])
def test_stored_objects_run_and_train_on(name):
    held, expected = load_objects(name), np.load(OBJECTS / "expected.npz")
    x, tokens, layers = expected["x"], expected["tokens"], (held["images"], held["words"])
    assert_close([layers[0](x), layers[1](tokens)], [expected["images"], expected["words"]])
    for program in (held["program"], held["legacy"]):
        assert_close(pirx.Session(program, "numpy").run(x), expected["images"])
    pirx.testing.assert_same_program(held["branching"], pirx.load_program(V1 / "branches" / "model.json"))
    for optimizer, layer in zip(held["optimizers"], layers, strict=True):
        optimizer.step({key: np.full(array.shape, -2.0) for key, array in layer.named_parameters()})
    assert_close([layers[0](x), layers[1](tokens)], [expected["images_stepped"], expected["words_stepped"]])
    assert layers[0].train()(x).shape == expected["images"].shape
    classes = {type(item) for item in (*layers, *layers[0], *layers[1], *held["losses"], *held["optimizers"])}
    later = pirx.load(V1 / "sequence_objects" / "objects.pdparams")
    schedules = *later["schedules"], later["schedules"][0].learning_rate
    classes |= set(map(type, (*later["layers"].held.values(), later["optimizer"], *schedules)))
    assert classes >= {item for item in map(vars(nn).get, nn.__all__) if isinstance(item, type)} - {
        nn.Layer,
        nn.Parameter,
    }
    plain = {"epoch": 3, "names": ["a", "é"], "nested": (None, [1.5, np.float16(2)], {2})}
    assert held["plain"] | {"names": held["plain"]["names"].tolist()} == plain


def test_stored_sequence_layers_train_on():
    held, expected = (
        pirx.load(V1 / "sequence_objects" / "objects.pdparams"),
        np.load(V1 / "sequence_objects" / "expected.npz"),
    )
    held["optimizer"].step({name: np.ones_like(array) for name, array in held["layers"].named_parameters()})
    assert_close(sequence_outputs(held["layers"].held, expected["x"]), [expected[f"arr_{at}"] for at in range(3)])


def test_a_pickled_session_runs():
    held, expected = load_objects("standard.pickle"), np.load(OBJECTS / "expected.npz")
    assert_close(held["session"].run(expected["x"]), expected["images"])
    assert held["spec"] == pirx.Spec(["n", 2], "int8")


@pytest.mark.parametrize("name", ["state.safetensors", "static.pdparams"])
def test_a_state_dict_is_whole(name):
    expected = np.load(OBJECTS / "expected.npz")
    state = {key.removeprefix("state."): expected[key] for key in expected if key.startswith("state.")}
    np.testing.assert_equal(pirx.load(OBJECTS / name), state)
