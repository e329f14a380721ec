"""A small file that asks for much is opened or refused, in a process whose memory and processor time are capped."""

import io
import json
import pickle
import struct
import sys
import zipfile

import numpy as np
import pytest

import pirx
from pirx.checkpoint.parts import decoded_program, joined_array
from pirx.cli.array_files import read_arrays
from pirx.errors import LimitError
from pirx.ir import Builder, parse_program
from pirx.serialize.writer import encode_program
from tests.support.inspected import command
from tests.support.paddle_corpus import CORPUS
from tests.support.processes import exit_codes_within

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and Linux's cap on memory"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]
MAX_BYTES, MAX_SECONDS = 400 * 2**20, 10


def assert_capped(job, refusal=None):
    """`job` returns, or if `refusal` is given, raises a PirxError that matches it."""

    def capped():
        if refusal is None:
            job()
            return
        with pytest.raises(pirx.PirxError, match=refusal) as caught:
            job()
        assert "MemoryError" not in str(caught.value)

    assert exit_codes_within(capped, MAX_BYTES, MAX_SECONDS) == [0]


def compiled(path):
    return pirx.passes.simplify(pirx.interop.lower(pirx.load_program(path)))


def document(inputs=(), ops="", more=""):
    head = '{"magic":"pirx","pir_version":1,"trainable":true,"outputs":[]'
    return f'{head},"inputs":{json.dumps(inputs)},"ops":[{ops}]{more}}}'


def sums(count):
    return "*".join(f"(a{n}+b{n}+1)" for n in range(count))


def reshaped_sums():
    sizes = ",".join(f"a{n}+1" for n in range(30))
    inputs = [f"%s: f32[{sizes.replace('+1', '')}]", f"%x: f32[{sizes}]"]
    return document(inputs, '{"op":"reshape","in":["%x"],"out":["%y: f32[]"]}')


PROGRAMS = {
    "ops": (lambda: document(ops=",".join(['{"op":"a.b"}'] * 2_000_001)), "2,000,000 ops"),
    "regions": (lambda: document(ops='{"op":"a.b","regions":[{"ops":[' * 10**5 + "]}]}" * 10**5), "nest"),
    "rank": (lambda: document([f"%x: f32[{','.join('1' * 33)}]"]), "rank 33; the limit is 32"),
    "a product of sums": (lambda: document([f"%x: f32[{sums(40)}]"]), "200 terms"),
    "a size that is a product of sums": (reshaped_sums, "terms"),
    "a power": (lambda: document([f"%x: f32[{'*'.join(['9' * 18] * 10**4)}]"]), "64 bits"),
    "brackets": (lambda: document([f"%x: f32[{'(' * 10**5}]"]), "64 nested"),
    "elements": (lambda: document(more=',"parameters":{"w":{"$tensor":"f64[99999999999]","data":[1]}}'), "lists 1"),
    "digits": (lambda: document(more=',"metadata":{"a":{"$int":"%s"}}' % ("9" * 10**6)), "not a valid"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_past_a_limit(tmp_path, name):
    text, refusal = PROGRAMS[name]
    (tmp_path / "m.json").write_text(text())
    assert_capped(lambda: pirx.load_program(tmp_path / "m.json"), f"m.json.*{refusal}")


def test_a_program_that_would_fold_into_a_large_one(tmp_path):
    doubling = (f"%c{n + 1} = concatenate(%c{n}, %c{n}, axis=0) : f32[{2 << n}]" for n in range(40))
    lines = ["program() {", "%c0 = constant(value=f32[1]{1}) : f32[1]", *doubling, "return %c40", "}"]
    pirx.serialize_program(parse_program("\n".join(lines)), tmp_path / "m.json")
    assert_capped(lambda: pirx.passes.simplify(pirx.load_program(tmp_path / "m.json")))
    assert_capped(lambda: compiled(tmp_path / "m.json"))


def test_ifs_nested_to_the_limit_save_load_print_and_run(tmp_path):
    body = "yield(%x100)"
    for n in range(100, 0, -1):
        step = f"%x{n} = add(%x{n - 1}, %one) : f32[]\n{body}"
        test = f"%go{n} = less(%x{n - 1}, %end) : bool[]"
        body = f"{test}\n%y{n} = if(%go{n}) : f32[] {{\n{step}\n}} {{\nyield(%x{n - 1})\n}}\nyield(%y{n})"
    start = "program(%x0: f32[], %end: f32[]) {\n%one = constant(value=f32[]{1}) : f32[]\n"
    program = parse_program(start + body.removesuffix("yield(%y1)") + "return %y1\n}")
    pirx.serialize_program(program, tmp_path / "m.json")
    pirx.save(pirx.load_program(tmp_path / "m.json"), tmp_path / "m.pkl")
    loaded = pirx.load(tmp_path / "m.pkl")
    assert str(loaded) == str(program)
    for backend in ("numpy", "native"):
        session = pirx.Session(loaded, backend)
        assert [session.run(0.0, end) for end in (0.0, 37.0, 500.0)] == [0, 37, 100]
    assert command("debug", tmp_path / "m.json", "--input", "x0=0", "--input", "end=500").status == 0
    assert command("inspect", tmp_path / "m.json", "--html", tmp_path / "m.html").status == 0


def paddle_model(folder, name, old=None, new=None):
    for path in (CORPUS / name).glob("model.*"):
        (folder / path.name).write_bytes(path.read_bytes())
    text = (folder / "model.json").read_text()
    assert old is None or old in text
    (folder / "model.json").write_text(text if old is None else text.replace(old, new))
    return folder / "model.json"


def test_paddle_weights_that_claim_terabytes(tmp_path):
    path = paddle_model(tmp_path, "matmul_add")
    description = b"\x08\x05" + b"\x10\xff\xff\xff\x07" * 2
    path.with_suffix(".pdiparams").write_bytes(struct.pack("<IQIi", 0, 0, 0, len(description)) + description)
    assert_capped(lambda: pirx.load_program(path), "pdiparams.*truncated")


def test_paddle_regions_past_the_limit(tmp_path):
    opening = '{"blocks":[{"args":[],"ops":[{"#":"1.if","A":[],"I":[],"O":[],"regions":['
    head = '{"base_code":{"magic":"pir","version":1},"program":{"regions":['
    (tmp_path / "m.json").write_text(head + opening * 102 + "]}]}]}" * 102 + "]}}")
    assert_capped(lambda: pirx.load_program(tmp_path / "m.json"), "m.json.*100 deep")


@pytest.mark.parametrize("name", ["split_concat", "set_value_slice", "list_append"])
def test_paddle_attributes_that_ask_for_much(tmp_path, name):
    """Each integer attribute in turn is a billion."""
    path = paddle_model(tmp_path, name)
    parsed = json.loads(path.read_text())
    entries = [entry["AT"] for op in parsed["program"]["regions"][0]["blocks"][0]["ops"] for entry in op["A"]]
    entries = [entry for entry in entries if entry["#"] in ("0.a_i32", "0.a_f64", "1.a_intarray") and "D" in entry]

    def job():
        for entry in entries:
            before, entry["D"] = entry["D"], [10**9] if isinstance(entry["D"], list) else 10**9
            path.write_text(json.dumps(parsed))
            entry["D"] = before
            try:
                compiled(path)
            except pirx.PirxError as error:
                assert "MemoryError" not in str(error)

    assert entries
    assert_capped(job)


def test_the_op_limit_binds_paddle(monkeypatch):
    monkeypatch.setattr("pirx.interop.paddle.reader.MAX_OPS", 20)
    with pytest.raises(LimitError, match="at most 20 ops"):
        pirx.load_program(CORPUS / "while_nested")


class Calling:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def doubled_array():
    array = np.ones(1000)
    for _ in range(40):
        array = Calling(joined_array, ([array, Calling(pirx.nn.Parameter, (array,))], (-1,)))
    return pickle.dumps(array)


def repeated(function, argument):
    return pickle.dumps([Calling(function, (argument,)) for _ in range(20_000)])


def repeated_constant():
    """It is a parameter too, which programs may share for nothing."""
    builder = Builder()
    builder.program.parameters["w"] = builder.constant(np.ones(10**5)).op.attrs["value"]
    stored = encode_program(builder.program)
    return pickle.dumps([Calling(decoded_program, stored) for _ in range(20_000)])


def forged_shape():
    rebuild, arguments, state = np.ones(1).__reduce__()
    return pickle.dumps(Calling(rebuild, arguments, (1, (10**11,), *state[2:])))


CHECKPOINTS = {
    "a claimed length": (lambda: b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"), "truncated"),
    "a claimed frame": (lambda: b"\x80\x04\x95" + (2**40).to_bytes(8, "little"), "truncated"),
    "a claimed shape": (forged_shape, "damaged"),
    "a doubled array": (doubled_array, "repeats its content"),
    "a repeated array": (lambda: repeated(pirx.nn.Parameter, np.ones(10**5)), "repeats its content"),
    "a repeated constant": (repeated_constant, "repeats its content"),
    "a repeated set": (lambda: repeated(set, list(range(50_000))), "repeats its content"),
    "a doubled key": (lambda: b"\x80\x02})" + b"2\x86" * 60 + b"Ns.", "repeats its content"),
    "a deep key": (lambda: b"\x80\x02})" + b"\x85" * 300_000 + b"Ns.", "1,000 deep"),
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_that_asks_for_much(tmp_path, name):
    data, refusal = CHECKPOINTS[name]
    (tmp_path / "m.pdparams").write_bytes(data())
    assert_capped(lambda: pirx.load(tmp_path / "m.pdparams"), f"m.pdparams.*{refusal}")


def test_safetensors_that_claim_terabytes(tmp_path):
    header = json.dumps({"w": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}).encode()
    for length in (len(header), 2**40):
        (tmp_path / "m.safetensors").write_bytes(length.to_bytes(8, "little") + header)
        assert_capped(lambda: pirx.load(tmp_path / "m.safetensors"), "truncated")


def test_inputs_that_claim_or_unpack_to_much(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (2**40,)})
    (tmp_path / "in.npy").write_bytes(header.getvalue())
    assert_capped(lambda: read_arrays(tmp_path / "in.npy"), "in.npy is truncated")
    with zipfile.ZipFile(tmp_path / "in.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(10):
            with archive.open(f"x{number}.npy", "w") as file:
                np.save(file, np.zeros(2**24, "u1"))
    assert_capped(lambda: read_arrays(tmp_path / "in.npz"), "in.npz would unpack to more than 128 MiB")


def constant(name, *values, type_="int64"):
    return f"{name} = Constant <value = {type_}[{len(values)}] {{{', '.join(map(str, values))}}}> () "


def graph(body):
    start = constant("one", 1, type_="float") + constant("big", 10**10)
    return f"g (float[1] x, bool c) => (float[?] y) {{ {start} {body} }}"


def functions(body, count=60, given=""):
    head, attribute = '<domain: "local", opset_import: ["" : 18, "local" : 1]>', "<t>" * bool(given)
    chain = (
        f"{head} f{n} {attribute} (a) => (b) {{ {body.replace('NEXT', f'local.f{n + 1}')} }}" for n in range(count)
    )
    last = "b = Constant <value: tensor = @t> ()" if given else "b = Neg(a)"
    return "\n".join(
        [graph(f"y = local.f0 {given} (x)"), *chain, f"{head} f{count} {attribute} (a) => (b) {{ {last} }}"]
    )


def nested_loops(depth):
    """Each starts afresh with a size that it then changes, so that each of its passes repeats those inside it."""
    inner = "y0 = Identity(x)"
    for n in range(1, depth + 1):
        ports = f"(int64 i{n}, bool go{n}, float[?] a{n}) => (bool on{n}, float[?] b{n})"
        body = f"{inner} on{n} = Identity(go{n}) b{n} = Concat <axis = 0> (a{n}, y{n - 1})"
        inner = f"y{n} = Loop(big, c, x) <body = g{n} {ports} {{ {body} }}>"
    return graph(f"{inner} y = Identity(y{depth})")


DOUBLING = " ".join(f"n{n} = Neg(d{n}) d{n + 1} = Concat <axis = 0> (d{n}, n{n})" for n in range(40))
TENSOR = f"<t = float[5000] {{{', '.join(['1'] * 5000)}}}>"
MODELS = {
    "ConstantOfShape": (graph("z = ConstantOfShape(big) y = Exp(z)"), None),
    "Expand": (graph("z = Expand(one, big) y = Exp(z)"), None),
    "Tile": (graph("z = Tile(one, big) y = Exp(z)"), None),
    "Pad": (graph("p = Concat <axis = 0> (big, big) z = Pad(one, p) y = Exp(z)"), None),
    "Range": (graph("a = Squeeze(one) b = Squeeze(big) f = Cast <to = 1> (b) z = Range(a, f, a) y = Exp(z)"), None),
    "Concat": (graph(f"d0 = Identity(one) {DOUBLING} y = Identity(d40)"), None),
    "AveragePool": (
        graph(
            constant("s", 1, 1, 1) + "z = Reshape(one, s) "
            'p = AveragePool <kernel_shape = [1000000000], auto_pad = "SAME_UPPER"> (z) y = Flatten(p)'
        ),
        None,
    ),
    "a long shape": (graph("s = Expand(big, big) y = Reshape(x, s)"), "the limit is 4,096"),
    "long indices": (graph("s = Expand(big, big) y = GatherND(x, s)"), "the limit is 4,096"),
    "functions that double": (functions("m = NEXT(a) b = NEXT(m)"), "200,000 ops"),
    "functions that copy a tensor": (
        functions("m = NEXT <t: tensor = @t> (a) b = NEXT <t: tensor = @t> (m)", 15, TENSOR),
        "128 MiB",
    ),
    "a function that calls itself": (functions("b = local.f0(a)", 1), "call themselves"),
    "nested loops": (nested_loops(25), "1,000 passes"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_an_onnx_model_that_asks_for_much(tmp_path, name):
    from tests.support.onnx_models import save_text

    text, refusal = MODELS[name]
    path = save_text(text, tmp_path / "m.onnx")
    assert_capped(lambda: compiled(path), refusal)


@pytest.mark.slow
def test_onnx_tensors_that_ask_for_much(tmp_path, monkeypatch):
    from onnx import SparseTensorProto, TensorProto, helper

    def tensor(name, dims, location=None):
        made = TensorProto(name=name, dims=dims, data_type=TensorProto.FLOAT, data_location=int(bool(location)))
        if location:
            made.external_data.add(key="location", value=location)
        return made

    values, indices = (helper.make_tensor("s", kind, [1], [0]) for kind in (TensorProto.FLOAT, TensorProto.INT64))
    path, sparse = tmp_path / "m.onnx", SparseTensorProto(dims=[10**11], values=values, indices=indices)
    (tmp_path / "w.bin").write_bytes(bytes(2**20))
    for nodes, content, refusal in [
        ([], {"initializer": [tensor("w", [10**11])]}, "damaged"),
        ([], {"initializer": [tensor("w", [1] * 33)]}, "rank 33"),
        ([], {"initializer": [tensor("w", [10**11], "w.bin")]}, "truncated"),
        ([], {"initializer": [tensor(f"w{n}", [2**18], "w.bin") for n in range(2000)]}, "overlap"),
        ([], {"sparse_initializer": [sparse]}, "sparse tensors would become"),
        ([helper.make_node("Constant", [], ["y"], sparse_value=sparse)], {}, "sparse tensors would become"),
        ([helper.make_node("Identity", [], [])] * 21, {}, "at most 20 ops"),
    ]:
        monkeypatch.setattr("pirx.interop.onnx.reader.MAX_OPS", 20)
        path.write_bytes(helper.make_model(helper.make_graph(nodes, "g", [], [], **content)).SerializeToString())
        assert_capped(lambda: compiled(path), f"m.onnx.*{refusal}")
