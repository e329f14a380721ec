"""Makes ops, and infers their types as it goes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pirx.errors import LimitError, OperandError
from pirx.ir import dims
from pirx.ir.core import Block, Operation, Region, Value, derive_needs_gradient
from pirx.ir.dims import Dim
from pirx.ir.inference import Rule, fill_message, is_expressible
from pirx.ir.limits import MAX_NESTING
from pirx.ir.location import UNKNOWN, Location
from pirx.ir.program import Program
from pirx.ir.registry import lookup
from pirx.ir.types import BOOL, INDEX, Array, TensorType, Type, same_kind, shape_of, within_limits

_SHARED_CONSTANT_BYTES = 64
Varying = tuple[int, int]
"""A carried value's position, and an axis along which its size changes from one iteration to the next."""


class Scope:
    """A place to insert ops, with the constants and sizes that were already made there."""

    def __init__(self, block: Block, parent: Scope | None, before: Operation | None = None) -> None:
        self.block = block
        self.parent = parent
        self.before = before
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.made: dict[Hashable, Value] = {}
        self.named_sizes: dict[Value, Dim] = {}
        """For an `i64[]` that set the size of a result here, the symbol that the size was given."""

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent


class Builder:
    """Appends to a program. Regions are filled first, in scopes of their own, and then given to their op."""

    def __init__(self, program: Program | None = None) -> None:
        self.program = Program() if program is None else program
        self.root = self.scope = Scope(self.program.global_block(), None)
        self.location: Location = UNKNOWN
        self.locate: Callable[[], Location] | None = None
        """If set, it is asked for each op's location in place of `location`."""
        self.examples: dict[Value, Any] = {}
        """What inputs hold in the call that is being traced. It may guide a guess that the program then checks."""
        self._binders: dict[str, tuple[Value, int]] = {}
        self._counter = itertools.count()
        self._settled: dict[Hashable, Sequence[Type]] = {}
        """Result types by op and operand types, since large programs repeat themselves."""
        self._parameters = {op.attrs["name"]: op.result() for op in self.root.block.ops if op.name == "parameter"}
        for value in self.root.block.values():
            self._bind(value)

    # Sizes

    def fresh_symbol(self) -> Dim:
        return next(dims.symbol(f"_{n}") for n in self._counter if f"_{n}" not in self._binders)

    def _bind(self, value: Value) -> None:
        for axis, dim in enumerate(shape_of(value.type)):
            if not isinstance(dim, int) and (name := dims.symbol_name(dim)) is not None:
                self._binders.setdefault(name, (value, axis))

    def sees(self, value: Value) -> bool:
        """Whether `value` is in scope at the insertion point."""
        block = value.block
        scope: Scope | None = self.scope
        while scope is not None and scope.block is not block:
            scope = scope.parent
        return scope is not None

    def sees_dim(self, dim: Dim) -> bool:
        return all(name in self._binders and self.sees(self._binders[name][0]) for name in dims.symbols(dim))

    def size(self, dim: Dim) -> Value:
        """An `i64[]` that holds `dim`, whose symbols must be in scope."""
        if isinstance(dim, int):
            return self.constant(np.int64(dim))

        def measure(name: str) -> Value:
            value, axis = self._binders[name]
            return self._shared(name, lambda: self.emit("dim", value, axis=axis))

        def apply(kind: str, a: Value, b: Value) -> Value:
            return self._shared((kind, a, b), lambda: self.emit(kind, a, b))

        return self._shared(dim, lambda: dims.fold(dim, self.size, measure, apply))

    def named_size(self, value: Value) -> Dim | None:
        """The symbol that `value` has had since an op used it as a size. Using that one again proves sizes equal."""
        return next((scope.named_sizes[value] for scope in self.scope.chain() if value in scope.named_sizes), None)

    def _shared(self, key: Hashable, make: Callable[[], Value]) -> Value:
        for scope in self.scope.chain():
            value = scope.made.get(key)
            if value is not None and value.block is not None:
                return value
        value = self.scope.made[key] = make()
        return value

    # Values with no operands

    def add_input(self, type_: Type, name: str) -> Value:
        value = self.root.block.add_arg(type_, name)
        self._bind(value)
        return value

    def constant(self, array: Array | np.generic) -> Value:
        if array.nbytes > _SHARED_CONSTANT_BYTES:
            return self.emit("constant", value=array)
        return self._shared((array.dtype, array.shape, array.tobytes()), lambda: self.emit("constant", value=array))

    def parameter(self, name: str, array: Array) -> Value:
        """The value of the parameter `name`. The first call stores `array`, uncopied, in the program."""
        value = self._parameters.get(name)
        if value is None or value.block is None:
            self.program.parameters[name] = array
            with self.inside(self.root):
                value = self.emit("parameter", name=name, dtype=array.dtype, shape=array.shape)
            value.name, value.needs_gradient = name, array.dtype.kind == "f"
            self._parameters[name] = value
        return value

    def placeholder(self, type_: Type) -> Value:
        """Some value of the kind of `type_`, for a path on which it is never read. Sizes out of scope become 0."""
        if not isinstance(type_, TensorType):
            return self.emit("list_new", dtype=getattr(type_, "dtype", None), rank=getattr(type_, "rank", None))
        zero = self.constant(np.zeros((), type_.dtype))
        sizes = [self.size(dim if self.sees_dim(dim) and dims.bounds(dim)[0] >= 0 else 0) for dim in type_.shape]
        return self.emit("broadcast_to", zero, *sizes) if sizes else zero

    # Ops

    def insert(self, op: Operation) -> Operation:
        """Insert an op as it is, with the types that it declares."""
        self.scope.block.insert(op, self.scope.before)
        for result in op.results:
            self._bind(result)
        return op

    def _here(self) -> Location:
        return self.locate() if self.locate else self.location

    def create(self, name: str, operands: Sequence[Value], attrs: Mapping[str, Any]) -> Operation:
        """Insert the primitive `name`."""
        key = None if attrs else (name, *[(value.type, value.known) for value in operands])
        if key in self._settled:
            op = self.insert(Operation(name, operands, self._settled[key], None, (), self._here()))
            op.results[0].needs_gradient = derive_needs_gradient(op.results[0])
            return op
        definition = lookup(name)
        try:
            attrs = definition.check_attrs(attrs) if attrs or definition.attributes else attrs
            rule = definition.apply_rule(operands, attrs)
            if rule.failed and self.scope.depth == 0:
                raise OperandError(fill_message(rule.failed.message, rule.failed.values))
        except OperandError as error:
            raise type(error)(f"{name}({', '.join(str(value.type) for value in operands)}): {error}") from None
        op = self.insert(Operation(name, operands, map(self._nameable, rule.types), attrs, (), self._here()))
        for result, inferred in zip(op.results, rule.types, strict=True):
            result.needs_gradient = derive_needs_gradient(result)
            if rule.known is not None and is_expressible(rule.known) and within_limits(rule.known):
                result.known = rule.known
            if result.type is not inferred:
                self._record_sizes(operands, shape_of(inferred), shape_of(result.type))
            elif key and _is_settled(rule):
                self._settled[key] = rule.types
        return op

    def _record_sizes(self, operands: Sequence[Value], inferred: Sequence[Dim], named: Sequence[Dim]) -> None:
        for dim, symbol in zip(inferred, named, strict=True):
            index = dims.operand_index(dims.symbol_name(dim) or "")
            if index is not None:
                self.scope.named_sizes.setdefault(operands[index], symbol)

    def emit(self, name: str, /, *operands: Value, **attrs: Any) -> Value:
        """The result of the primitive `name`."""
        return self.create(name, operands, attrs).results[0]

    def _nameable(self, type_: Type) -> Type:
        if not isinstance(type_, TensorType) or all(isinstance(dim, int) and dim >= 0 for dim in type_.shape):
            return type_
        shape = (
            max(dim, 0) if isinstance(dim, int) else dim if is_expressible(dim) and within_limits(dim) else None
            for dim in type_.shape
        )
        return TensorType(type_.dtype, tuple(self.fresh_symbol() if dim is None else dim for dim in shape))

    # Regions

    def open_scope(self, arg_types: Sequence[Type] = ()) -> Scope:
        """A new block, to become a region of an op at the insertion point."""
        if self.scope.depth >= MAX_NESTING:
            raise LimitError(f"regions nest more than {MAX_NESTING} deep")
        scope = Scope(Block(arg_types), self.scope)
        for arg in scope.block.args:
            self._bind(arg)
        return scope

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    @contextmanager
    def inserting_before(self, op: Operation) -> Iterator[None]:
        def scope_at(anchor: Operation) -> Scope:
            if anchor.parent is None:
                raise OperandError(f"{anchor!r} is not in a block")
            holder = anchor.parent.parent_op
            return Scope(anchor.parent, scope_at(holder) if holder else None, anchor)

        with self.inside(scope_at(op)):
            yield

    def _close(self, name: str, operands: Sequence[Value], types: Sequence[Type], *bodies: Body) -> Operation:
        predicate = operands[0].type
        if not isinstance(predicate, TensorType) or predicate.dtype != BOOL:
            raise OperandError(f"the predicate of `{name}` should be a bool tensor, not {predicate}")
        location = self._here()
        for scope, values in bodies:
            scope.block.insert(Operation("yield", values, location=location))
        op = self.insert(Operation(name, operands, types, None, [Region(s.block) for s, _ in bodies], location))
        for value in (*op.regions[0].block.args, *op.results):
            if not value.needs_gradient and derive_needs_gradient(value):
                value.stop_gradient = False
        return op

    def _join(self, a: Type, b: Type) -> Type:
        if not same_kind(a, b):
            raise OperandError(f"the branches of `if` yield different types: {a} and {b}")
        if not isinstance(a, TensorType):
            return a
        pairs = zip(a.shape, shape_of(b), strict=True)
        shape = (x if dims.equal(x, y) and self.sees_dim(x) else self.fresh_symbol() for x, y in pairs)
        return TensorType(a.dtype, tuple(shape))

    def close_if(self, predicate: Value, then: Body, otherwise: Body) -> Operation:
        """Make an `if` from two filled scopes and the values that each yields."""
        if len(then[1]) != len(otherwise[1]):
            raise OperandError(f"the branches of `if` yield {len(then[1])} and {len(otherwise[1])} values")
        types = [self._join(a.type, b.type) for a, b in zip(then[1], otherwise[1], strict=True)]
        return self._close("if", [predicate], types, then, otherwise)

    def build_if(
        self, predicate: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> Operation:
        bodies = []
        for fill in (then, otherwise):
            scope = self.open_scope()
            with self.inside(scope):
                bodies.append((scope, fill()))
        return self.close_if(predicate, *bodies)

    def open_loop(self, inits: Sequence[Value], varying: Collection[Varying]) -> Scope:
        """The scope of a loop's body. Its arguments have the sizes of `inits`, but for those in `varying`."""
        types = [init.type for init in inits]
        for position, type_ in enumerate(types):
            if isinstance(type_, TensorType):
                shape = (
                    self.fresh_symbol() if (position, axis) in varying else d for axis, d in enumerate(type_.shape)
                )
                types[position] = TensorType(type_.dtype, tuple(shape))
        scope = self.open_scope(types)
        for arg, init in zip(scope.block.args, inits, strict=True):
            arg.needs_gradient = init.needs_gradient
        return scope

    def close_loop(self, go: Value, inits: Sequence[Value], body: Body) -> Operation:
        """Make a `while` from a scope that `open_loop` gave, and `(go, next...)`, whose sizes must have settled."""
        types = [self._join(arg.type, init.type) for arg, init in zip(body[0].block.args, inits, strict=True)]
        return self._close("while", [go, *inits], types, body)

    def build_while(
        self,
        go: Value,
        inits: Sequence[Value],
        body: Callable[[Sequence[Value]], Sequence[Value]],
        varying: Collection[Varying] = (),
    ) -> Operation:
        """`body` maps the carried values to `(go, next...)`. It is called again until their sizes settle."""
        varying = set(varying)
        while True:
            scope = self.open_loop(inits, varying)
            with self.inside(scope):
                yielded = body(scope.block.args)
            changed = changed_sizes(scope.block.args, yielded[1:])
            if changed <= varying:
                return self.close_loop(go, inits, (scope, yielded))
            scope.block.discard()
            varying |= changed


Body = tuple[Scope, Sequence[Value]]


def _is_settled(rule: Rule) -> bool:
    """Whether the outcome is just static types, which any other operands of the same types would give too."""
    has_size = any(operand.type == INDEX for operand in rule.operands)
    return not (rule.guards or has_size or rule.known is not None or dims.symbols(*shape_of(rule.types[0])))


def changed_sizes(args: Sequence[Value], following: Sequence[Value]) -> set[Varying]:
    """The sizes of a loop's carried values that one iteration is not proved to keep."""
    if len(args) != len(following):
        raise OperandError(f"a loop carries {len(args)} values, but its body yields {len(following)}")
    changed = set()
    for position, (arg, value) in enumerate(zip(args, following, strict=True)):
        if not same_kind(arg.type, value.type):
            raise OperandError(f"a carried value enters the loop as {arg.type} and becomes {value.type}")
        pairs = zip(shape_of(arg.type), shape_of(value.type), strict=True)
        changed |= {(position, axis) for axis, (a, b) in enumerate(pairs) if not dims.equal(a, b)}
    return changed
