"""`quantize`: runs the samples to find the ranges of inputs, what each weight's rounding costs, and which to spare."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, PirxWarning
from pirx.ir import Operation, Program
from pirx.ir.differences import error_and_norm, unequal
from pirx.ir.naming import output_names
from pirx.ir.structure import arguments_of, flat_tuple
from pirx.ir.types import Array
from pirx.ops.composites.arguments import xp
from pirx.ops.tensor import Tensor, building
from pirx.passes.rebuild import Rebuilder
from pirx.passes.simplification import simplify
from pirx.quantization.rewriting import Ranges, is_in_integers, with_rounded
from pirx.quantization.weights import Storage, Weight, find_weights
from pirx.runtime import Session, as_primitives

DEFAULT_TOLERANCE = 0.1
_RANKING_SAMPLES = 4


def quantize(
    program: Program, dtype: Storage, samples: Iterable[Any] | None = None, *, tolerance: float = DEFAULT_TOLERANCE
) -> Program:
    """A new program whose large float32 weights are "int8" or "float16". It takes and gives what `program` does.

    With "int8", products round their inputs too: to the range that `samples` show, or else to each input's own.
    A sample is a tuple or a dict of arguments, or the only one. Given samples, the weights that cost most stay float32
    until no output's relative error is above `tolerance`, and `metadata["quantization"]` has the errors.
    """
    if not isinstance(dtype, str) or dtype not in ("int8", "float16"):
        raise ArgumentError(f'`dtype` should be "int8" or "float16", not {dtype!r}')
    if not isinstance(tolerance, int | float | np.floating) or not tolerance >= 0:
        raise ArgumentError(f"`tolerance` should be a number from 0 up, not {tolerance!r}")
    source = simplify(as_primitives(program))
    weights = find_weights(source, dtype, samples is not None)
    if not weights:
        warnings.warn(f"the program has no large float32 weights that {dtype} can hold", PirxWarning, stacklevel=2)
    report: dict[str, Any] = {"dtype": dtype}
    if samples is None:
        result = with_rounded(source, weights, {})
    else:
        result, findings = _calibrated(source, weights, _listed(samples), tolerance)
        report |= findings
    result.parameters = result.state_dict()  # shared with nothing
    result.metadata["quantization"] = report
    return result


def _listed(samples: Iterable[Any]) -> list[Any]:
    if isinstance(samples, Mapping | str) or not isinstance(samples, Iterable):
        raise ArgumentTypeError(f"`samples` should be a list of samples, not a {type(samples).__name__}")
    if not (listed := list(map(copy.deepcopy, samples))):  # a generator may fill one buffer again and again
        raise ArgumentError("`samples` is empty; leave it out to quantize with no calibration")
    return listed


def _run(program: Program, samples: Sequence[Any]) -> list[list[Array]]:
    """For each sample, every output that is returned or written to an argument, flat."""
    flat, signature = copy.copy(program), program.signature
    count = len(program.outputs) - len(signature.updates)
    written = [
        value for value, at in zip(flat.outputs[count:], signature.updates, strict=True) if at not in signature.state
    ]
    flat.outputs = [*flat.outputs[:count], *written, *flat.outputs[count:]]
    flat.signature = replace(signature, result=flat_tuple(count + len(written)), output_names=())
    session = Session(flat, "numpy")
    runs = (session.run(*positional, **named) for positional, named in map(arguments_of, copy.deepcopy(samples)))
    return [
        [np.concatenate([[], *map(np.ravel, item)]) if isinstance(item, list) else np.ravel(item) for item in run]
        for run in runs
    ]


def _ranges(
    program: Program, products: Sequence[Operation], samples: Sequence[Any]
) -> tuple[Ranges, list[list[Array]]]:
    """Run the samples. Gives the range of each product's input, where finite and not empty, and the outputs."""
    copier = Rebuilder(program)
    probed = copier.run()
    with building(copier.builder):
        inputs = [Tensor(copier.mapping[op.operands[0]]) for op in products]
        probes = [extreme(x, initial=0).value for x in inputs for extreme in (xp.min, xp.max)]
    probed.outputs = [*probes, *probed.outputs]
    runs = _run(probed, samples)
    seen = np.reshape([run[: len(probes)] for run in runs], (len(runs), len(products), 2))
    pairs = zip(products, seen.min(axis=(0, 2)).tolist(), seen.max(axis=(0, 2)).tolist(), strict=True)
    return {op: (low, high) for op, low, high in pairs if 0 < high - low < math.inf}, [
        run[len(probes) :] for run in runs
    ]


def _error(found: Sequence[Array], wanted: Sequence[Array]) -> float:
    """For floats, the norm of the difference over that of `wanted`. For others, the share that differs. At most 1."""
    if list(map(len, found)) != list(map(len, wanted)):
        return 1.0
    ours, theirs = np.concatenate(found), np.concatenate(wanted)
    differs = unequal(ours, theirs)
    if not differs.any() or theirs.dtype.kind not in "fc":
        return float(differs.sum() / max(len(differs), 1))
    error, norm = error_and_norm(ours, theirs)
    return error / norm if error < norm else 1.0


def _calibrated(
    program: Program, weights: Sequence[Weight], samples: Sequence[Any], tolerance: float
) -> tuple[Program, dict[str, Any]]:
    top = program.global_block()  # a value inside a loop or a branch cannot be an output, so it stays dynamic
    products = [
        use.op
        for weight in weights
        for use in weight.uses
        if is_in_integers(weight, use, True) and use.op.parent is top
    ]
    ranges, wanted = _ranges(program, products, samples)

    def measured(rounded: Sequence[Weight], count: int) -> tuple[Program, list[float]]:
        result = with_rounded(program, rounded, ranges)
        outputs = zip(zip(*_run(result, samples[:count]), strict=True), zip(*wanted[:count], strict=True), strict=True)
        return result, [_error(*pair) for pair in outputs]

    costs = {weight.name: max(measured([weight], _RANKING_SAMPLES)[1], default=0) for weight in weights}
    ranked, spared = sorted(weights, key=lambda weight: -costs[weight.name]), 0
    result, errors = measured(ranked, len(samples))
    while max(errors, default=0) > tolerance and spared < len(ranked):
        spared += 1
        result, errors = measured(ranked[spared:], len(samples))
    state = {program.inputs[position].name for position in program.signature.state}
    names = [name for name in output_names(program) if name not in state]
    layers = [
        {"name": weight.name, "error": costs[weight.name], "kept_in_float": place < spared}
        for place, weight in enumerate(ranked)
    ]
    return result, {"errors": dict(zip(names, errors, strict=True)), "layers": tuple(layers)}
