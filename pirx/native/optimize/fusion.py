"""Moves the ops around a matrix product or a convolution into it. `fused_ops` says what the results mean."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping

import numpy as np

from pirx.ir import Block, Builder, Operation, Program, Region, TensorType, Value, rule_of
from pirx.ir.types import F32
from pirx.native.optimize.estimates import estimate
from pirx.native.optimize.fixed import fixed_values
from pirx.native.optimize.fused_ops import rule_with_fused
from pirx.native.optimize.kernel_choice import MIN_PACKED_COLUMNS, is_depthwise, suits_planes
from pirx.ops.faults import emit_guards
from pirx.ops.primitives.elementwise import ELEMENTWISE
from pirx.passes.broadcasts import number_of, unbroadcast
from pirx.passes.dead_code import remove_dead_code
from pirx.passes.quantized import I32, Rounding, rounding_of
from pirx.passes.simplification import constant_of

_MAX_ACTIVATION_OPS = 32
_MAX_SCORE_OPS = 6
_NO_CLAMP = [-math.inf, math.inf]


def fuse_attention(program: Program) -> None:
    """Make `native.attention(q, k, v)` of `softmax(f(q @ k)) @ v`, in place. Its region is the elementwise `f`."""
    for op in list(program.walk()):
        softmax = op.operands[0].produced_by("softmax") if op.name == "matmul" else None
        if softmax is None or op.parent is None or rule_of(op).types[0] != op.result().type:
            continue
        scores, values = softmax.result().tensor_type, op.operands[1].tensor_type
        if scores.dtype != F32 or softmax.attrs["axis"] != scores.rank - 1 or values.rank != scores.rank:
            continue
        chain = _chain_from_product(softmax, op.parent, _MAX_SCORE_OPS)
        if chain is None:
            continue
        product, *adjustments, _ = chain
        block = Block([scores])
        product.result().replace_uses(block.args[0])
        for inner in (*adjustments, Operation("yield", softmax.operands)):
            block.insert(inner)
        operands = [*product.operands, op.operands[1]]
        fused = Operation("native.attention", operands, [op.result().type], None, [Region(block)], op.location)
        op.parent.insert(fused, before=op).result().name = op.result().name
        op.result().replace_uses(fused.result())
        for replaced in (op, softmax, product):
            replaced.erase()


def _chain_from_product(last: Operation, block: Block, most: int) -> list[Operation] | None:
    """A batched product and the ops from it to `last`, if each has one use, the same type, and nothing to check."""
    result = last.result()
    if last.parent is not block or len(result.uses) != 1 or rule_of(last).guards or most < 0:
        return None
    if last.name == "matmul":
        return [last] if last.operands[1].tensor_type.rank == result.tensor_type.rank else None
    for value in last.operands:
        maker = value.op if value.type == result.type else None
        is_link = maker is not None and (maker.name in ELEMENTWISE or maker.name == "matmul")
        if maker and is_link and (chain := _chain_from_product(maker, block, most - 1)):
            return [*chain, last]
    return None


def fuse_epilogues(program: Program) -> None:
    """In place, for a program whose types are inferred and that has no dead code."""
    fixed, builder = fixed_values(program), Builder(program)
    places = {op: place for place, op in enumerate(program.walk())}
    roundings = {found.ops[0]: op for op in places if (found := rounding_of(op))}
    for op in list(places):
        if op.name in ("matmul", "conv") and _is_fusable(op, fixed):
            _Chain(op, builder, fixed, places).fuse()
        elif op.name in ("native.integer_matmul", "native.integer_conv") and op.result().tensor_type.size != 0:
            _IntegerChain(op, builder, fixed, places, roundings).fuse()
    for op in places:
        if op.name == "max_pool":
            _pool_before_relu(op, builder)
    remove_dead_code(program)


def _pool_before_relu(pool: Operation, builder: Builder) -> None:
    """A ReLU that no kernel took in has fewer elements to do after a maximum of windows, and gives the same."""
    relu = pool.operands[0].produced_by("maximum")
    if relu is None or len(relu.result().uses) != 1 or relu.parent is not pool.parent or any(pool.attrs["pads"]):
        return
    x, bound = relu.operands
    if (
        x.type == relu.result().type
        and x.tensor_type.dtype == F32
        and not bound.tensor_type.rank
        and number_of(bound) == 0
    ):
        builder.location = pool.location
        with builder.inserting_before(pool):
            pool.result().replace_uses(builder.emit("maximum", builder.emit("max_pool", x, **pool.attrs), bound))


def _is_fusable(op: Operation, fixed: Mapping[Value, object]) -> bool:
    result, weights = op.result().tensor_type, op.operands[1]
    if result.dtype != F32 or weights not in fixed or rule_of(op).types[0] != result or result.size == 0:
        return False
    if op.name == "conv":
        return (op.attrs["groups"] == 1 and not suits_planes(op)) or is_depthwise(op)
    return weights.tensor_type.rank == 2 and estimate(result.shape[-1]) >= MIN_PACKED_COLUMNS


class _Chain:
    """The ops after one product. `value` is the result of the last that has been taken in."""

    def __init__(
        self, head: Operation, builder: Builder, fixed: dict[Value, None], places: Mapping[Operation, int]
    ) -> None:
        self.head, self.builder, self.fixed, self.places = head, builder, fixed, places
        self.value, self.type = head.result(), TensorType(F32, head.result().tensor_type.shape)
        self.is_conv = head.name.endswith("conv")
        self.axis = 1 if self.is_conv else self.type.rank - 1
        self.affine: list[tuple[str, Value]] = []
        self.residual: Value | None = None
        self.clamp = _NO_CLAMP
        self.drops_zero_sign = False
        """Whether a result of -0.0 has to become 0.0, which the kernels' clamp does not do."""
        self.bounds: dict[str, Value] = {}
        self.spoilers: list[tuple[Value, bool]] = []
        """Each of `bounds`, and whether it wins when it and the result are zeros."""
        self.activation: list[Operation] = []

    def _is_beside(self, op: Operation) -> bool:
        """Whether `op` is elementwise, with nothing to check, on the shape of the product and in its block."""
        if op.name not in ELEMENTWISE or op.parent is not self.head.parent or rule_of(op).guards:
            return False
        return op.result().tensor_type.shape == self.type.shape

    def _take(self, accept: Callable[[str, Value], bool]) -> bool:
        """Take in the one user of `value`, if `accept` likes its name and its other operand."""
        if len(self.value.uses) != 1:
            return False
        ((op, position),) = self.value.uses
        if len(op.operands) != 2 or not self._is_beside(op) or (position and op.name in ("subtract", "divide")):
            return False
        if not accept(op.name, op.operands[1 - position]):
            return False
        self.value = op.result()
        return True

    def _is_by_channel(self, source: Value) -> bool:
        sizes = enumerate(source.tensor_type.shape, self.type.rank - source.tensor_type.rank)
        return all(size == 1 or (axis, size) == (self.axis, self.type.shape[self.axis]) for axis, size in sizes)

    def _folds(self, name: str) -> bool:
        """Whether this op may join the scale and the shift even if that changes the last bits."""
        return self.is_conv and name in ("add", "subtract", "multiply", "divide")

    def _accept_affine(self, name: str, other: Value) -> bool:
        source = unbroadcast(other)
        if source not in self.fixed or not self._is_by_channel(source):
            return False
        # After a convolution any run of these folds, as batch norm needs. After a product, only what rounds the same.
        taken = [name for name, _ in self.affine]
        is_exact = (name == "multiply" and not taken) or (name in ("add", "subtract") and taken in ([], ["multiply"]))
        constant = constant_of(source)
        is_tame = constant is None or bool(np.all(np.isfinite(constant) & ((constant != 0) | (name != "divide"))))
        if is_exact or (is_tame and self._folds(name)):
            self.affine.append((name, source))
            return True
        return False

    def _accept_residual(self, name: str, other: Value) -> bool:
        if name == "add" and other.type == self.type and not other.produced_by("broadcast_to"):
            self.residual = other
        return self.residual is not None

    def _accept_bound(self, name: str, other: Value) -> bool:
        number = number_of(other)
        if name not in ("maximum", "minimum") or number is None or math.isnan(number):
            return False
        if number == 0 and self.value.uses[0].position == 0:  # of two zeros, the second wins
            if math.copysign(1, number) < 0:
                return False
            self.drops_zero_sign = True
        self.clamp = [(max if name == "maximum" else min)(bound, number) for bound in self.clamp]
        return True

    def _accept_stored_bound(self, name: str, other: Value) -> bool:
        """One that is a parameter, as those of ONNX's Clip usually are."""
        source, role = unbroadcast(other), {"maximum": "low", "minimum": "high"}.get(name)
        if (
            role is None
            or source not in self.fixed
            or source.tensor_type.size != 1
            or self.bounds.keys() & {role, "high"}
        ):
            return False
        self.bounds[role] = source
        self.spoilers.append((source, self.value.uses[0].position == 0))
        return True

    def _take_activation(self) -> None:
        """Take the most ops that depend only on `value` and on scalars, and that leave only one value to others."""
        inside, best = {self.value}, (0, self.value)
        taken: list[Operation] = []
        unread = {self.value: len(self.value.uses)}
        waiting = sorted({self.places.get(op, math.inf): op for op, _ in self.value.uses}.items())
        while waiting and len(taken) < _MAX_ACTIVATION_OPS:
            place, op = heapq.heappop(waiting)
            outer = [unbroadcast(value).type for value in op.operands if value not in inside]
            if place == math.inf or not self._is_beside(op):
                break
            if not all(isinstance(type_, TensorType) and (type_.dtype, type_.size) == (F32, 1) for type_ in outer):
                break
            taken.append(op)
            for value in filter(inside.__contains__, op.operands):
                unread[value] -= 1
            if not any(unread.values()) and op.result().type == self.type:
                best = len(taken), op.result()
            inside.add(op.result())
            unread[op.result()] = len(op.result().uses)
            users = {self.places.get(user, math.inf): user for user, _ in op.result().uses}
            waiting = sorted((dict(waiting) | users).items())
        self.activation, self.start, self.value = taken[: best[0]], self.value, best[1]

    @property
    def _channels(self) -> int:
        channels = self.type.shape[self.axis]
        assert isinstance(channels, int)
        return channels

    def _vector(self, source: Value) -> Value:
        """One that `_is_by_channel`, with one axis or none."""
        size = source.tensor_type.size
        return self.builder.emit("reshape", source, *([self.builder.size(size)] if size != 1 else []))

    def _folded_affine(self) -> dict[str, Value]:
        """The scale and the shift, as vectors."""
        b, channels = self.builder, self._channels
        parts: dict[str, Value] = {}
        # The kernels' clamp keeps the result where a bound is NaN or an equal zero, so the shift brings such a bound.
        zero = b.constant(np.array(-0.0, F32))  # adding it changes nothing
        spoilers = [
            b.emit("where", b.emit("greater" if wins else "greater_equal", b.emit("absolute", x), zero), zero, x)
            for x, wins in self.spoilers
        ]
        if self.drops_zero_sign and any(name in ("multiply", "divide") for name, _ in self.affine):
            spoilers.append(b.constant(np.array(0, F32)))  # the sum itself starts from 0.0, so is never -0.0
        for name, source in (*self.affine, *(("add", spoiler) for spoiler in spoilers)):
            vector = self._vector(source)
            for role in ("shift",) if name in ("add", "subtract") else ("scale", "shift"):
                if role not in parts and (role == "scale" or name in ("add", "subtract")):
                    parts[role] = b.constant(np.full(channels, 1 if role == "scale" else -0.0, F32))
                if role in parts:
                    parts[role] = b.emit(name, parts[role], vector)
        return parts

    def _region(self) -> Region:
        block = Block([TensorType(F32)])
        copies = {self.start: block.args[0]}
        for op in self.activation:
            operands = [copies.get(value) or unbroadcast(value) for value in op.operands]
            copy = Operation(op.name, operands, [TensorType(op.result().tensor_type.dtype)], op.attrs, (), op.location)
            copies[op.result()] = block.insert(copy).result()
        block.insert(Operation("yield", [copies[self.activation[-1].result()]]))
        return Region(block)

    def _take_all(self) -> None:
        while self._take(self._accept_affine):
            pass
        self._take(self._accept_residual)
        while self._take(self._accept_bound):
            pass
        while self.clamp == _NO_CLAMP and self._take(self._accept_stored_bound):
            pass
        self._take_activation()

    def _parts(self) -> dict[str, Value]:
        return self._folded_affine() | ({"residual": self.residual} if self.residual else {}) | self.bounds

    def _attrs(self) -> dict[str, object]:
        return {"clamp": tuple(self.clamp)} if self.clamp != _NO_CLAMP else {}

    def fuse(self) -> None:
        self._take_all()
        head, last = self.head, self.value.op
        if last is None or last is head:
            return
        self.builder.location = head.location
        with self.builder.inserting_before(head):  # the product moves down, and its faults must still come first
            emit_guards(self.builder, head, rule_with_fused(head).guards)
        with self.builder.inserting_before(last):
            parts, name = self._parts(), f"native.{head.name.removeprefix('native.')}"
            attrs = head.attrs | {"epilogue": tuple(parts)} | self._attrs()
            regions = [self._region()] if self.activation else []
            operands = [*head.operands, *parts.values()]
            fused = self.builder.insert(Operation(name, operands, [self.value.type], attrs, regions, head.location))
        fused.result().name = self.value.name
        self.value.replace_uses(fused.result())
        _erase_unused(last, head)


class _IntegerChain(_Chain):
    """The sums of an integer product, scaled to float32, and at the end perhaps rounded to 8 bits again."""

    def __init__(
        self,
        head: Operation,
        builder: Builder,
        fixed: dict[Value, None],
        places: Mapping[Operation, int],
        roundings: Mapping[Operation, Operation],
    ) -> None:
        super().__init__(head, builder, fixed, places)
        self.roundings = roundings
        """The last op of each, by its first."""
        self.bias: Value | None = None
        self.rounding: Rounding | None = None

    def _is_beside(self, op: Operation) -> bool:
        return op not in self.roundings and super()._is_beside(op)  # a rounding is taken whole or not at all

    def _folds(self, name: str) -> bool:
        """The scales of the weights and of the inputs become one."""
        return super()._folds(name) or (name == "multiply" and len(self.affine) == 1)

    def _accept_bias(self, name: str, other: Value) -> bool:
        source = unbroadcast(other)
        if name == "add" and source in self.fixed and self._is_by_channel(source):
            self.bias = source
        return self.bias is not None

    def _accept_scale(self, name: str, other: Value) -> bool:
        """It need not be fixed, since dynamic quantization finds it as the program runs."""
        if name == "multiply" and self._is_by_channel(unbroadcast(other)):
            self.affine.append((name, unbroadcast(other)))
        return bool(self.affine)

    def _only_user(self) -> Operation | None:
        uses = self.value.uses
        return uses[0].op if len(uses) == 1 and uses[0].op.parent is self.head.parent else None

    def _take_all(self) -> None:
        self._take(self._accept_bias)
        if (user := self._only_user()) and user.name == "cast" and user.result().type == self.type:
            self.value = user.result()
            self._take(self._accept_scale)
        if not self.affine:
            self.value = self.head.result()
            return
        super()._take_all()
        last = (user := self._only_user()) and self.roundings.get(user)
        if last and (rounding := rounding_of(last)) and rounding.x is self.value:
            self.rounding, self.value = rounding, rounding.codes

    def _parts(self) -> dict[str, Value]:
        b, parts = self.builder, super()._parts()
        if self.bias is not None:
            parts["bias"] = b.emit("add", b.constant(np.zeros(self._channels, I32)), self._vector(self.bias))
        if self.rounding is not None:
            parts["step"] = self.rounding.step or b.constant(np.ones((), F32))
            parts["zero"] = self.rounding.zero or b.constant(np.zeros((), F32))
        return parts

    def _attrs(self) -> dict[str, object]:
        return super()._attrs() | ({"codes": (self.rounding.lowest, self.rounding.highest)} if self.rounding else {})


def _erase_unused(last: Operation, head: Operation) -> None:
    """Erase the ops that were taken in, so that later chains count only real uses."""
    pending = [last]
    while pending:
        op = pending.pop()
        if op.parent is not None and not op.result().is_used:
            pending += [
                value.op for value in op.operands if value.op and (value.op is head or value.op.name in ELEMENTWISE)
            ]
            op.erase()
