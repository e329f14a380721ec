"""The parsers under test. `check` returns if the input is valid, and else raises a PirxError; the rest are findings."""

import json
import zlib
from contextlib import suppress

import numpy as np
from google.protobuf.message import DecodeError

import pirx
from pirx.errors import UnsupportedError
from pirx.interop.pdmodel.schema import program_class
from pirx.ir import Operation, TensorType, dims, first_difference, parse_type
from pirx.serialize.reader import decode_program
from pirx.serialize.writer import encode_program
from tests.fuzz.mutation import mutate_json, mutate_message, mutate_text
from tests.support import plain_reader
from tests.support.paddle_corpus import CORPUS, PDMODEL_CORPUS
from tests.support.programs import random_program
from tests.support.samples import sample_cases

MAX_INPUT_BYTES = 32_768


def assert_valid(program):
    """It prints, and it saves and loads as itself."""
    try:
        str(program)
        difference = first_difference(decode_program(*encode_program(program)), program)
    except pirx.PirxError as error:
        raise AssertionError(f"a program that loaded does not survive a save: {error}") from error
    assert difference is None, difference


def lower_some(program, data):
    """Lowering is slower than reading, so it sees one input in four."""
    if zlib.crc32(data) % 4 == 0:
        with suppress(UnsupportedError):
            pirx.interop.lower(program).verify()


def structured(x, pair):
    x += 1
    varying = [(i, v) for i, v in enumerate(x)], x.max() if len(x) else None
    return {"a": (x[1:] * pair[0], None), "b": [np.concatenate([x, x])[::3], "text"], "c": varying}


def with_every_form():
    program = pirx.trace(structured, pirx.Spec(["n"]), (pirx.Spec([]), pirx.Spec([2], "int8")))
    program.parameters |= {"w": np.arange(300, dtype="f4"), "odd": np.array([np.nan, -np.nan, -0.0], "f2")}
    program.metadata = {"$a": (2**63, 1.0, "\udc80", None, {"b": np.uint64([2**63])}), "w": program.parameters["w"]}
    program.global_block().insert(Operation("other.op", (), [parse_type('opaque<"?">')]))
    return program


class Program:
    """pirx's JSON, with the weights of one seed beside it."""

    def __init__(self, folder):
        self.path = folder / "m.json"
        programs = [case.program for case in {case.primitive: case for case in sample_cases()}.values()]
        programs += [*map(random_program, range(6)), pirx.load_program(CORPUS / "while_external")]
        self.seeds = [encode_program(program)[0] for program in programs if not program.parameters]
        for program in [*(program for program in programs if program.parameters), with_every_form()]:
            pirx.serialize_program(program, self.path, readable=False)
            self.seeds.append(self.path.read_bytes())

    def mutate(self, data, rng, plain):
        return mutate_json(data, rng.choice(self.seeds), rng, plain)

    def check(self, data):
        self.path.write_bytes(data)
        program = pirx.deserialize_program(self.path)
        assert_valid(program)
        lower_some(program, data)


class Sizes:
    """Types, whose sizes are simplified as they are read. The plain reader says what each should come to."""

    def __init__(self, folder):
        programs = [*(case.program for case in sample_cases()), *map(random_program, range(6)), with_every_form()]
        types = {str(value.type) for program in programs for value in program.global_block().values()}
        self.seeds = [text.encode() for text in sorted(types)]

    def mutate(self, data, rng, plain):
        return plain(data, rng) if rng.random() < 0.3 else mutate_text(data.decode(errors="replace"), rng).encode()

    def check(self, data):
        text = data.decode(errors="replace")
        type_ = parse_type(text)
        try:
            again = parse_type(str(type_))
        except pirx.PirxError as error:
            raise AssertionError(f"a type's own text is refused: {error}") from error
        if not isinstance(type_, TensorType):
            assert again == type_
            return
        written = plain_reader.read_type(str(type_) if "#" in text else text)[2]  # it knows no comments
        for modulus in (1, 3, 50):

            def size_of(name, modulus=modulus):
                return zlib.crc32(name.encode()) % modulus

            for shape in (type_.shape, again.shape):
                sizes = {name: size_of(name) for name in dims.symbols(*shape)}
                wanted = [plain_reader.evaluate(size, size_of) for size in written]
                assert [dims.substitute(dim, sizes) for dim in shape] == wanted


class Paddle:
    """Paddle's JSON, a zero byte, and its weights."""

    def __init__(self, folder):
        self.path = folder / "model.json"
        self.seeds = []
        for model in sorted(CORPUS.glob("*/model.json")):
            weights = model.with_suffix(".pdiparams")
            text = json.dumps(json.loads(model.read_bytes()), separators=(",", ":")).encode()
            self.seeds.append(text + b"\0" + (weights.read_bytes() if weights.exists() else b""))
        self.seeds = [seed for seed in self.seeds if len(seed) < MAX_INPUT_BYTES // 2]

    def mutate(self, data, rng, plain):
        text, _, weights = data.partition(b"\0")
        if weights and rng.random() < 0.4:
            return text + b"\0" + plain(weights, rng)
        return mutate_json(text, rng.choice(self.seeds).partition(b"\0")[0], rng, plain) + b"\0" + weights

    def check(self, data):
        text, _, weights = data.partition(b"\0")
        self.path.write_bytes(text)
        self.path.with_suffix(".pdiparams").unlink(missing_ok=True)
        if weights:
            self.path.with_suffix(".pdiparams").write_bytes(weights)
        program = pirx.load_program(self.path)
        assert_valid(program)
        lower_some(program, data)
        if zlib.crc32(data) % 8 == 1:
            pirx.export(program, file_name=self.path, file_format="PADDLE")


class Pdmodel:
    """Paddle 2's protobuf, with the weights of the seed that it is most like."""

    def __init__(self, folder):
        self.path = folder / "model.pdmodel"
        self.weights = {}
        for model in sorted(PDMODEL_CORPUS.glob("*/model.pdmodel")):
            weights = model.with_suffix(".pdiparams")
            self.weights[model.read_bytes()] = weights.read_bytes() if weights.exists() else b"\0"
        self.seeds = list(self.weights)

    def mutate(self, data, rng, plain):
        try:
            message = program_class().FromString(data)
        except DecodeError:
            return plain(data, rng)
        return plain(data, rng) if rng.random() < 0.2 else mutate_message(message, rng).SerializeToString()

    def check(self, data):
        self.path.write_bytes(data)
        nearest = min(self.seeds, key=lambda seed: abs(len(seed) - len(data)))
        self.path.with_suffix(".pdiparams").write_bytes(self.weights[nearest])
        program = pirx.load_program(self.path)
        assert_valid(program)
        lower_some(program, data)


class Onnx:
    """An ONNX model, from those that pirx writes."""

    def __init__(self, folder):
        self.path, self.seeds = folder / "model.onnx", []
        programs = [case.program for case in {case.primitive: case for case in sample_cases()}.values()]
        for program in [*programs, *map(random_program, range(6)), pirx.load_program(CORPUS / "matmul_add")]:
            with suppress(UnsupportedError):
                pirx.export(program, file_name=self.path)
                self.seeds += [data for data in [self.path.read_bytes()] if len(data) < MAX_INPUT_BYTES // 4]

    def mutate(self, data, rng, plain):
        from onnx import ModelProto

        try:
            message = ModelProto.FromString(data)
        except DecodeError:
            return plain(data, rng)
        return plain(data, rng) if rng.random() < 0.3 else mutate_message(message, rng).SerializeToString()

    def check(self, data):
        self.path.write_bytes(data)
        program = pirx.load_program(self.path)
        assert_valid(program)
        lower_some(program, data)


class Shards:
    """The JSON index of a checkpoint, a zero byte, and one of its shards, which holds bfloat16."""

    def __init__(self, folder):
        self.path = folder / "model.safetensors.index.json"
        pirx.save({"a": np.float32([1, 2])}, folder / "one.safetensors")
        pirx.save({"b": np.uint16([[1, 2]]), "c": np.int8(3)}, folder / "two.safetensors")
        shard = (
            (folder / "two.safetensors")
            .read_bytes()
            .replace(b'"U16",', b'"BF16",')
            .replace(b"pirx_sha256", b"other_tool")
        )
        homes = {"a": "one.safetensors", "b": "two.safetensors", "c": "two.safetensors"}
        self.seeds = [json.dumps({"metadata": {"total_size": 13}, "weight_map": homes}).encode() + b"\0" + shard]

    def mutate(self, data, rng, plain):
        text, _, shard = data.partition(b"\0")
        if rng.random() < 0.5:
            return text + b"\0" + plain(shard, rng)
        return mutate_json(text, self.seeds[0].partition(b"\0")[0], rng, plain) + b"\0" + shard

    def check(self, data):
        text, _, shard = data.partition(b"\0")
        self.path.write_bytes(text)
        self.path.with_name("two.safetensors").write_bytes(shard)
        assert all(isinstance(array, np.ndarray) for array in pirx.load(self.path).values())


TARGETS = {"program": Program, "sizes": Sizes, "paddle": Paddle, "pdmodel": Pdmodel, "onnx": Onnx, "shards": Shards}
