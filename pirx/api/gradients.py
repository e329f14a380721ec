"""Derivatives and batching, of plain functions and of programs. The conventions are JAX's."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from pirx import passes
from pirx.api.nesting import Region, tensors_of
from pirx.api.staging import Arguments, Leaf, Step, Transformed, stage
from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir import Program, Structure, TensorType, dims
from pirx.ir.program import result_structure
from pirx.ir.structure import flatten, split
from pirx.ops.basic import cast, ensure_shape, require
from pirx.ops.composites.arguments import axis_of
from pirx.ops.tensor import Tensor, from_dim
from pirx.passes import jacobians
from pirx.passes.gradient import differentiate
from pirx.runtime import as_primitives
from pirx.tracing.core.markers import Marker
from pirx.tracing.core.registry import DECLINED, Family, model
from pirx.tracing.core.trace import new

Function = Callable[..., Any]
Argnums = int | Sequence[int]


@overload
def grad(program: Program, wrt: Sequence[str] | None = None) -> Program: ...
@overload
def grad(program: Function, wrt: Argnums | None = None, *, argnums: Argnums = 0, has_aux: bool = False) -> Function: ...
def grad(program: Any, wrt: Any = None, *, argnums: Argnums = 0, has_aux: bool = False) -> Any:
    """The gradient of a function or a program that returns one float, the loss.

    Of a function, it is a function that returns the gradient of the arguments `argnums`, in their structure. With
    `has_aux`, the function returns `(loss, aux)`, and this one `(gradient, aux)`.

    Of a program, it is a program that takes the same inputs and returns `(loss, {name: gradient})`. `wrt` names inputs
    or parameters; the default is every float one that does not have `stop_gradient` set.
    """
    if callable(program) and not isinstance(program, Program):
        return _derivative(_Gradient, program, argnums if wrt is None else wrt, has_aux, False)
    if argnums != 0 or has_aux:
        raise ArgumentTypeError("`argnums` and `has_aux` are for a function; a program takes names, in `wrt`")
    return differentiate(as_primitives(program), wrt)


def value_and_grad(fn: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns `(fn(...), gradient)`."""
    return _derivative(_Gradient, fn, argnums, has_aux, True)


def jacobian(fn: Function, argnums: Argnums = 0) -> Function:
    """A function that gives, for each array of the result and each of the arguments, one with the axes of both."""
    return _derivative(_Jacobian, fn, argnums)


def hessian(fn: Function, argnums: Argnums = 0) -> Function:
    """The Jacobian of the Jacobian."""
    return jacobian(jacobian(fn, argnums), argnums)


def jvp(fn: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`fn(*primals)`, and how fast it changes along `tangents`, which have the structure of `primals`."""
    arguments, values = Arguments.with_values(primals, {})
    targets = _Targets.of(arguments, range(len(primals)))
    directions = targets.structure.leaves(tuple(tangents), "tangents")
    result: tuple[Any, Any] = stage(fn, arguments).then(_Linear(targets, True)).run(values, *directions)
    return result


def vjp(fn: Function, *primals: Any) -> tuple[Any, Function]:
    """`fn(*primals)`, and a function from weights of its structure to the gradients of its weighted sum, as a tuple."""
    arguments, values = Arguments.with_values(primals, {})
    step, staged = _Linear(_Targets.of(arguments, range(len(primals))), False), stage(fn, arguments)
    leaves, hidden = ([np.array(leaf) for leaf in side] for side in (values, staged.hidden))
    staged = dataclasses.replace(staged, hidden=hidden)  # later changes to the arrays do not reach `pull_back`
    value = staged.run(leaves)
    structure, results = flatten(value)

    def pull_back(cotangents: Any) -> Any:
        pairs = zip(structure.leaves(cotangents, "cotangents"), results, strict=True)
        return staged.then(step).run(leaves, *(weight for weight, result in pairs if result.dtype.kind == "f"))

    return value, pull_back


def vmap(fn: Function, in_axes: Any = 0, out_axes: int = 0) -> Function:
    """A function that calls `fn` on each item along `in_axes` of its arguments, and stacks the results at `out_axes`.

    `in_axes` is an axis, or for each argument an axis, None for one that all items share, or a structure of those.
    """
    return Transformed(fn, functools.partial(_batch, copy.deepcopy(in_axes), out_axes))


def _register_model(transform: Callable[..., Any], sample: str) -> None:
    """Transforming a function only wraps it, so traced code may do so too."""

    @model(transform, sample)
    def wrap(fn: Any, /, *options: Any, **named: Any) -> Any:
        return transform(fn, *options, **named) if callable(fn) and not isinstance(fn, Program) else DECLINED


for _transform in (grad, value_and_grad, jacobian, hessian):
    _register_model(_transform, "f(lambda v: (v**3).sum())(x)")
_register_model(vmap, "f(lambda row: row.sum() * a)(m)")


def _directions(given: Any, structure: Structure, like: Sequence[Tensor], name: str) -> list[Tensor]:
    """In traced code, the tangents or the cotangents of the floats among `like`."""
    own, tensors = tensors_of(given, f"each of the {name}")
    directions = []
    for tensor, wanted in zip(structure.leaves(own.build(iter(tensors)), name), like, strict=True):
        if wanted.dtype.kind == "f":
            if tensor.ndim != wanted.ndim or not (tensor.weak or tensor.dtype == wanted.dtype):
                raise ArgumentTypeError(f"one of the {name} should be {wanted.type}, not {tensor.type}")
            directions.append(ensure_shape(cast(tensor, wanted.dtype), wanted.shape))
    return directions


@model(jvp, "f(lambda v, c: np.sin(v) * c, (x, a), (x * 2, 1.0))")
def _traced_jvp(fn: Function, primals: Any, tangents: Any) -> Any:
    region = Region.of(fn, primals)
    targets = _Targets.of(region.arguments, range(len(region.arguments.positional)))
    directions = _directions(tuple(tangents), targets.structure, region.inputs[: len(targets.positions)], "tangents")
    return region.inlined(_Linear(targets, True)(region.program), *directions)


class _PullBack(Marker):
    """The second result of `vjp`, in traced code."""

    def __init__(self, run: Function) -> None:
        self.run = run


@model(Family("call", _PullBack), "pirx.vjp(np.sin, x)[1](x)")
def _pull_back(pull_back: _PullBack, cotangents: Any) -> Any:
    return pull_back.run(cotangents)


@model(vjp, "f(lambda v, c: {'y': v * c}, x, a)[0]")
def _traced_vjp(fn: Function, *primals: Any) -> Any:
    region = Region.of(fn, primals)
    step, value = _Linear(_Targets.of(region.arguments, range(len(primals))), False), region.inlined(region.program)
    structure, results = tensors_of(value, "the result")

    def run(cotangents: Any) -> Any:
        return region.inlined(step(region.program), *_directions(cotangents, structure, results, "cotangents"))

    return value, new(_PullBack(run))


# Derivatives


@dataclass(frozen=True)
class _Targets:
    """The inputs to differentiate by, and the structure that their derivatives take."""

    positions: tuple[int, ...]
    structure: Structure

    @classmethod
    def of(cls, arguments: Arguments, argnums: Argnums) -> _Targets:
        count, given = len(arguments.positional), [argnums] if isinstance(argnums, int) else list(argnums)
        if not all(isinstance(number, int) and -count <= number < count for number in given):
            raise ArgumentError(f"`argnums` is {argnums!r}, but the call has {count} arguments by position")
        numbers = [number % count for number in given]
        if len(set(numbers)) < len(numbers):
            raise ArgumentError(f"`argnums` repeats an argument: {argnums!r}")
        for number in numbers:
            for dtype in (arguments.leaves[at].type.dtype for at in arguments.positions(number)):
                if dtype.kind != "f":
                    raise ArgumentTypeError(
                        f"a derivative is by floats, but argument {number} holds {dtype}: convert it"
                    )
        structures = tuple(arguments.positional[number] for number in numbers)
        positions = tuple(at for number in numbers for at in arguments.positions(number))
        return cls(positions, structures[0] if isinstance(argnums, int) else Structure("tuple", structures))

    def names(self, program: Program) -> list[str]:
        return [program.inputs[at].name for at in self.positions]


def _derivative(step: Callable[..., Step], fn: Function, argnums: Argnums, *options: bool) -> Function:
    return Transformed(fn, functools.partial(_with_targets, step, argnums, options))


def _with_targets(
    step: Callable[..., Step], argnums: Argnums, options: Sequence[bool], arguments: Arguments
) -> tuple[Arguments, Step]:
    return arguments, step(_Targets.of(arguments, argnums), *options)


def _returning(program: Program, structure: Structure, outputs: slice | Sequence[int] = slice(None)) -> Program:
    """`program`, changed to take flat inputs and to return some of its `outputs` in `structure`."""
    program.outputs = (
        program.outputs[outputs] if isinstance(outputs, slice) else [program.outputs[at] for at in outputs]
    )
    program.signature = dataclasses.replace(program.signature, arguments=None, result=structure)
    return program


@dataclass(frozen=True)
class _Gradient:
    targets: _Targets
    has_aux: bool
    keeps_value: bool
    keeps_updates = True

    def __call__(self, program: Program) -> Program:
        result, count, wanted = result_structure(program), result_structure(program).leaf_count, self.targets.structure
        if self.has_aux and (result.kind != "tuple" or len(result.children) != 2 or result.children[0].kind != "leaf"):
            raise ArgumentError("with `has_aux`, the function should return a pair, `(loss, aux)`")
        derived = differentiate(program, self.targets.names(program), self.has_aux)
        if self.keeps_value:
            return _returning(derived, Structure("tuple", (result, wanted)))
        end = count + wanted.leaf_count
        order = [*range(count, end), *range(1, count), *range(end, len(derived.outputs))]
        return _returning(derived, Structure("tuple", (wanted, result.children[1])) if self.has_aux else wanted, order)


@dataclass(frozen=True)
class _Jacobian:
    targets: _Targets

    def __call__(self, program: Program) -> Program:
        derived = jacobians.jacobian(program, self.targets.names(program))
        return _returning(derived, self._nested(result_structure(program)))

    def _nested(self, result: Structure) -> Structure:
        if result.kind == "leaf":
            return self.targets.structure
        return dataclasses.replace(result, children=tuple(map(self._nested, result.children)))


@dataclass(frozen=True)
class _Linear:
    """`jvp` or `vjp`."""

    targets: _Targets
    is_forward: bool

    def __call__(self, program: Program) -> Program:
        if self.is_forward:
            derived = passes.jvp(program, self.targets.names(program))
            return _returning(derived, result_structure(derived))
        derived = passes.vjp(program, self.targets.names(program))
        return _returning(derived, self.targets.structure, slice(len(program.outputs), None))


# Batching


@dataclass(frozen=True)
class _Batch:
    in_axes: tuple[int | None, ...]
    out_axes: int

    def __call__(self, program: Program) -> Program:
        hidden = [None] * (len(program.inputs) - len(self.in_axes))
        return passes.vmap(program, [*self.in_axes, *hidden], self.out_axes)


def _axis_of_each_leaf(axes: Any, structure: Structure) -> list[int | None]:
    if axes is None or isinstance(axes, int):
        return [axes] * structure.leaf_count
    level, keys = split(axes), structure.keys or tuple(range(len(structure.children)))
    given = dict(zip(level[0].keys or range(len(level[1])), level[1], strict=True)) if level else None
    if given is None or given.keys() != set(keys):
        raise ArgumentError(f"`in_axes` has {axes!r}, which does not match the structure of the arguments")
    children = zip(keys, structure.children, strict=True)
    return [axis for key, child in children for axis in _axis_of_each_leaf(given[key], child)]


def _batch(in_axes: Any, out_axes: int, arguments: Arguments) -> tuple[Arguments, Step]:
    if not isinstance(out_axes, int):
        raise ArgumentTypeError(f"`out_axes` should be one axis, for every result, not {out_axes!r}")
    positional, named = arguments.structure.children
    axes = _axis_of_each_leaf(in_axes, positional) + [0] * named.leaf_count
    items, sizes = list(arguments.leaves), []
    for at, axis in enumerate(axes):
        if axis is not None:
            shape = list(items[at].type.shape)
            sizes.append(shape.pop(axis_of(axis, len(shape))))
            items[at] = Leaf(TensorType(items[at].type.dtype, tuple(shape)), weak=False)
    if not sizes or any(dims.equal(sizes[0], size) is False for size in sizes):
        raise ArgumentError(f"the arguments of a `vmap` should have one batch size, but have {sizes or 'none'}")
    first, *rest = map(from_dim, sizes)
    for size in rest:
        require(first == size, "the arguments of a `vmap` have the batch sizes {} and {}", first, size)
    return Arguments(arguments.structure, items), _Batch(tuple(axes), out_axes)
