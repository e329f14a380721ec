"""What a Session needs of a program besides its library. It is cached, so that a known program is not lowered again."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from pirx import flags
from pirx.ir import ABSENT, Block, ListType, Location, Program, Value
from pirx.ir.types import Array
from pirx.native.build import cache
from pirx.native.codegen.translation import Translation, translate
from pirx.native.codegen.weights import Step, WeightPlan
from pirx.native.codegen.writer import HostCall, Site
from pirx.native.target import Target
from pirx.process_wide import gc_paused
from pirx.runtime.lowering import has_foreign_ops, inferred_primitives

_MIN_CACHED_OPS = 16
_PACKAGES = ("ir", "ops", "passes", "native", "interop", "runtime")


@dataclass(frozen=True)
class Plan:
    translation: Translation
    parameters: Sequence[str]
    """Those that lowering leaves as parameters."""
    returns_list: Sequence[bool]
    """For each output."""


def make_plan(program: Program, target: Target, profiles: bool = False, overwrites: bool = False) -> Plan:
    primitives = inferred_primitives(program)
    returns_list = [isinstance(value.type, ListType) for value in primitives.outputs]
    translation = translate(primitives, target, profiles, in_python=True, overwrites=overwrites)
    return Plan(translation, list(primitives.parameters), returns_list)


def cached_plan(program: Program, target: Target) -> Plan:
    """No rule of a user's may apply to `program`: nothing shows what such a function depends on."""
    is_foreign = has_foreign_ops(program)
    names = [op.name for op in program.walk()]
    if "callback" in names or (not is_foreign and "call" not in names and len(names) < _MIN_CACHED_OPS):
        return make_plan(program, target)
    with gc_paused():
        setting = sys.version, np.__version__, _own_version(), target, flags.get_flags()
        key = cache.digest(repr(setting), _fingerprint(program), *_read_by_lowering(program) if is_foreign else ())
        entry = cache.fetch(key, ".plan", lambda to: to.write_bytes(_encode(make_plan(program, target))))
        return _decode(entry.read_bytes(), target)


# The key


@functools.cache
def _own_version() -> str:
    """It changes with any of the code that a plan depends on, by the test that Python applies to its own bytecode."""
    root = os.path.dirname(os.path.dirname(__file__))
    folders = (folder for package in _PACKAGES for folder in os.walk(os.path.join(root, package)))
    paths = sorted(os.path.join(folder, name) for folder, _, names in folders for name in names if name.endswith(".py"))
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]
    return cache.digest(*paths, repr(stamps))


def _exact(item: Any) -> Any:
    """An attribute, as something whose `repr` is short and leaves nothing out."""
    if isinstance(item, np.ndarray):
        return item.dtype.str, item.shape, hashlib.sha256(np.ascontiguousarray(item).data).digest()
    if isinstance(item, dict):
        return {key: _exact(inner) for key, inner in item.items()}
    return list(map(_exact, item)) if isinstance(item, tuple | list) else item


def _fingerprint(program: Program) -> str:
    """All of `program` but the values of its parameters."""
    numbers = {ABSENT: -1}
    parameters = [(name, array.dtype.str, array.shape) for name, array in program.parameters.items()]
    rows: list[Any] = [program.signature, _exact(program.metadata), parameters]

    def define(values: Sequence[Value]) -> list[Any]:
        numbers.update(zip(values, range(len(numbers), len(numbers) + len(values)), strict=True))
        return [(value.name, str(value.type), value.needs_gradient) for value in values]

    def add(block: Block) -> None:
        ops = block.ops
        rows.append((define(block.args), len(ops)))
        for op in ops:
            operands, place = [numbers[value] for value in op.operands], op.location
            rows.append((op.name, operands, _exact(op.attrs), place.file, place.line, place.path, len(op.regions)))
            for inner in op.blocks():
                add(inner)
            rows.append(define(op.results))

    add(program.global_block())
    return repr((rows, [numbers[value] for value in program.outputs]))


def _read_by_lowering(program: Program) -> Iterator[str | bytes]:
    """Lowering looks into no larger parameter: only sizes and axes, the scales of a resize, and an exponent."""
    from pirx.interop.rules import MAX_READ_FLOATS, MAX_READ_INTEGERS

    for array in program.parameters.values():
        if array.size <= (MAX_READ_FLOATS if array.dtype.kind == "f" else MAX_READ_INTEGERS):
            yield array.tobytes()
    if any(op.name.startswith("onnx.") for op in program.walk()) and importlib.util.find_spec("onnx"):
        yield importlib.import_module("onnx").__version__  # it has the bodies of the ops that are functions


# The entry: one line of JSON, then the elements of the constants


def _encode(plan: Plan) -> bytes:
    translation, elements = plan.translation, bytearray()

    def set_aside(array: Array) -> dict[str, Any]:
        elements.extend(array.tobytes())
        return {"dtype": array.dtype.str, "shape": array.shape, "offset": len(elements) - array.nbytes}

    document = {
        "source": translation.source,
        "files": translation.files,
        "steps": translation.weights.steps,
        "entries": translation.weights.entries,
        "sites": [(kind, message, astuple(place), dtypes) for kind, message, place, dtypes in translation.sites],
        "host_calls": [(*parts, astuple(place)) for *parts, place in translation.host_calls],
        "numpy_loops": translation.numpy_loops,
        "inputs": [(dtype.name, rank) for dtype, rank in translation.inputs],
        "outputs": [(dtype.name, rank) for dtype, rank in translation.outputs],
        "parameters": plan.parameters,
        "returns_list": plan.returns_list,
    }
    return json.dumps(document, default=set_aside).encode() + b"\n" + elements


def _decode(data: bytes, target: Target) -> Plan:
    line, _, elements = data.partition(b"\n")
    document = json.loads(line)

    def attribute(item: Any) -> Any:
        if isinstance(item, dict):
            return np.ndarray(buffer=elements, **item).copy()
        return tuple(item) if isinstance(item, list) else item

    steps = [
        Step(name, tuple(operands), {key: attribute(item) for key, item in attrs.items()})
        for name, operands, attrs in document["steps"]
    ]
    weights = WeightPlan(target, steps, list(map(tuple, document["entries"])))
    sites = [Site(kind, message, Location(*place), tuple(dtypes)) for kind, message, place, dtypes in document["sites"]]
    inputs, outputs = ([(np.dtype(name), rank) for name, rank in document[side]] for side in ("inputs", "outputs"))
    calls = [HostCall(name, attrs, kinds, Location(*place)) for name, attrs, kinds, place in document["host_calls"]]
    translation = Translation(
        document["source"], document["files"], weights, sites, inputs, outputs, (), calls, document["numpy_loops"]
    )
    return Plan(translation, document["parameters"], document["returns_list"])
