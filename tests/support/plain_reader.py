"""A second reader of saved programs, which follows docs/format.md and uses nothing of pirx."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DTYPES = {"bool": "?"} | {f"{kind}{8 * size}": f"<{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)}
del DTYPES["f8"]
DTYPES |= {"c64": "<c8", "c128": "<c16"}
STRING = r'"(?:[^"\\]|\\.)*"'
TOKEN = re.compile(rf"{STRING}|[0-9]+|[A-Za-z_][A-Za-z0-9_]*|//|\S")
REFERENCE = re.compile(rf"%({STRING}|[A-Za-z0-9_][A-Za-z0-9_.]*)")
ARITHMETIC = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "//": lambda a, b: a // b if b else 0,
    "%": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
}


@dataclass(eq=False)
class Value:
    name: str
    kind: str
    """tensor, list or opaque."""
    dtype: object
    content: object
    """A tensor's sizes, a list's rank, or an opaque type's text. A size is an int, a symbol or (operator, a, b)."""
    grad: bool


def unquoted(token):
    return json.loads(token) if token.startswith('"') else token


def read_size(tokens, levels=(("+", "-"), ("*", "//", "%"))):
    if not levels:
        return read_factor(tokens)
    size = read_size(tokens, levels[1:])
    while tokens[0] in levels[0]:
        size = (tokens.pop(0), size, read_size(tokens, levels[1:]))
    return size


def read_factor(tokens):
    token = tokens.pop(0)
    if token == "-":
        return ("-", 0, read_factor(tokens))
    if token in ("min", "max") and tokens[0] == "(":
        tokens.pop(0)
        return (token, *read_sizes(tokens, ")"))
    if token == "(":
        return read_sizes(tokens, ")")[0]
    return int(token) if token.isdigit() else unquoted(token)


def read_sizes(tokens, closing):
    sizes = []
    while tokens[0] != closing:
        sizes.append(read_size(tokens))
        if tokens[0] == ",":
            tokens.pop(0)
    tokens.pop(0)
    return sizes


def evaluate(size, symbols):
    if isinstance(size, tuple):
        return ARITHMETIC[size[0]](evaluate(size[1], symbols), evaluate(size[2], symbols))
    return symbols(size) if isinstance(size, str) else size


def read_type(text):
    first, _, *tokens = TOKEN.findall(text)
    if first == "opaque":
        return "opaque", None, json.loads(tokens[0])
    if first == "list":
        return "list", np.dtype(DTYPES[tokens[0]]), tokens.count("?")
    return "tensor", np.dtype(DTYPES[first]), read_sizes(tokens, "]")


def read_weights(path, recorded):
    for place in (Path(os.path.realpath(path)), path):
        final = os.path.realpath(place.with_name(place.name.removesuffix(".json") + ".safetensors"))
        for candidate in (Path(f"{final}.pending-{recorded['sha256'][:16]}"), Path(final)):
            data = candidate.read_bytes() if candidate.exists() else b""
            if len(data) == recorded["bytes"] and hashlib.sha256(data).hexdigest() == recorded["sha256"]:
                start = 8 + int.from_bytes(data[:8], "little")
                header = json.loads(data[8:start])
                header.pop("__metadata__")
                return {key: data[start:][slice(*entry["data_offsets"])] for key, entry in header.items()}
    raise ValueError("no weights match the checksum")


def read_element(item, dtype):
    if isinstance(item, str) and item.startswith("nan:"):
        return np.array(int(item[4:], 16), f"u{dtype.itemsize}").view(dtype)
    return np.array(float(item) if dtype.kind == "f" else int(item), dtype)


class Reader:
    """Its attributes are the document's keys, with each definition and reference made a `Value`."""

    def __init__(self, path):
        document = json.loads(path.read_bytes())
        if (document["magic"], document["pir_version"]) != ("pirx", 1):
            raise ValueError("it is not a program of version 1")
        self.trainable, self.signature = document["trainable"], document.get("signature", {})
        self.weights = read_weights(path, document["weights"]) if "weights" in document else {}
        self.values = {None: None}
        self.parameters = {name: self.attribute(data) for name, data in document.get("parameters", {}).items()}
        self.metadata = self.attribute(document.get("metadata", {}))
        self.inputs = [self.define(text) for text in document["inputs"]]
        self.ops = [self.op(data) for data in document["ops"]]
        self.outputs = [self.values[reference] for reference in document["outputs"]]

    def define(self, text):
        reference = REFERENCE.match(text)
        type_ = text[reference.end() + len(": ") :]
        grad = self.trainable and type_.endswith(" grad")
        self.values[reference[0]] = Value(unquoted(reference[1]), *read_type(type_.removesuffix(" grad")), grad)
        return self.values[reference[0]]

    def op(self, data):
        return {
            "op": data["op"],
            "loc": data.get("loc", ""),
            "attrs": self.attribute(data.get("attrs", {})),
            "in": [self.values[reference] for reference in data.get("in", [])],
            "regions": [self.region(region) for region in data.get("regions", [])],
            "out": [self.define(text) for text in data.get("out", [])],
        }

    def region(self, data):
        return {"args": [self.define(text) for text in data.get("args", [])], "ops": [*map(self.op, data["ops"])]}

    def attribute(self, data):
        if isinstance(data, list):
            return [self.attribute(item) for item in data]
        if not isinstance(data, dict):
            return data
        if "$tensor" in data:
            _, dtype, shape = read_type(data["$tensor"])
            if "key" in data:
                return np.frombuffer(self.weights[data["key"]], dtype).reshape(shape)
            part = np.zeros(0, dtype).real.dtype
            return np.array([read_element(item, part) for item in data["data"]], part).view(dtype).reshape(shape)
        for tag, read in (("$int", int), ("$float", float), ("$string", json.loads)):
            if tag in data:
                return read(data[tag])
        return {key.removeprefix("$"): self.attribute(item) for key, item in data.items()}
