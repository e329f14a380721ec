"""How an op of Paddle 2, whose operands lie in named slots, is handed to a rule."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pirx.interop.lowerer import Node
from pirx.interop.paddle import rules as _successors  # noqa: F401
from pirx.interop.paddle.weights import BFLOAT16, CODES
from pirx.interop.pdmodel.slots import INPUTS, OUTPUTS
from pirx.interop.rules import RULES, UnsupportedAttributeError, rules_of
from pirx.ir import TensorType, Value
from pirx.ir.types import DTYPES, I64
from pirx.ops import basic
from pirx.ops.tensor import Tensor, as_tensor

_DTYPE_NAMES = {code: DTYPES[name].name for code, name in CODES.items()}
_DTYPE_NAMES |= {-1: "Undefined", BFLOAT16: "bfloat16", 23: "complex64", 24: "complex128"}
_FOR_TRAINING = {"MomentumTensor"}


@dataclass(frozen=True)
class Call:
    slots: Mapping[str, list[Any]]
    attrs: Mapping[str, Any]
    node: Node
    consulted: set[str] = field(default_factory=set)
    """The slots that the rule knows of. Any other might change the result, so it is refused."""

    def operand(self, sources: str) -> Any:
        """The first of `A|B*|@c` that the op has: the slot A, all of the slot B as a list, or the attribute c."""
        self.consulted.update(source.strip("@*") for source in sources.split("|"))
        for source in sources.split("|"):
            name = source.strip("@*")
            if items := self.slots.get(name):
                return items if source.endswith("*") or len(items) > 1 else items[0]
            if source.startswith("@") and name in self.attrs:
                return as_tensor(np.array(self.attrs[name], I64 if self.attrs[name] == () else None))
        return None

    @property
    def is_from_paddle_2(self) -> bool:
        """Paddle 3 writes this format too, and has changed what a few ops mean. The writer's meaning holds."""
        return bool(self.node.lowerer.source.metadata.get("pdmodel", {}).get("version", 0) < 3_000_000)

    def dtype(self, name: str = "dtype") -> str:
        code = self.attrs.get(name, -1)
        return _DTYPE_NAMES.get(code, str(code))


def successor(name: str) -> Callable[..., Any]:
    return RULES[f"pd_op.{name}"].function


def _as_declared(item: Any, value: Value) -> Any:
    """Before Paddle 2.5, what is now a scalar had the shape [1]. The file's own declaration decides."""
    is_scalar = isinstance(item, Tensor) and not item.ndim and isinstance(value.type, TensorType)
    return basic.reshape(item, [1]) if is_scalar and value.tensor_type.shape == (1,) else item


def rule(names: str, results: str = "Out") -> Callable[[Callable[[Call], Any]], None]:
    """Register a function of a `Call`, which gives an item or a list for each slot of `results`.

    Files hold many attributes that only chose a kernel. As Paddle 3 does, pirx passes over those that no rule reads.
    """

    def register(function: Callable[[Call], Any]) -> None:
        def lowered(*operands: Any, node: Node, **attrs: Any) -> tuple[Any, ...]:
            slots: dict[str, list[Any]] = {}
            for slot, operand in zip(node.op.attrs[INPUTS], operands, strict=True):
                slots.setdefault(slot, []).append(operand)
            returned = function(call := Call(slots, attrs, node))
            if unknown := sorted(slots.keys() - call.consulted - _FOR_TRAINING):
                raise UnsupportedAttributeError(f"the input `{unknown[0]}` is not supported")
            pairs = zip(results.split(), returned if isinstance(returned, tuple) else [returned], strict=False)
            made = {slot: iter(item if isinstance(item, list) else [item]) for slot, item in pairs}
            items = (next(made[slot], ...) if slot in made else ... for slot in node.op.attrs[OUTPUTS])
            return tuple(map(_as_declared, items, node.op.results))

        rules_of("pdmodel")(names)(lowered)

    return register


def forward(call: Call, target: str, operands: str, renames: str = "", **defaults: Any) -> Any:
    """The results of the rule for `pd_op.target`.

    `renames` lists `new=old` for attributes, and `defaults` has those that older files, or all, leave out.
    """
    function, old_names = successor(target), dict(pair.split("=") for pair in renames.split())
    keywords: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            continue
        old = old_names.get(name, name)
        if old in call.slots and f"@{old}" not in operands:
            raise UnsupportedAttributeError(f"`{old}` as a tensor is not supported")
        if name == "node":
            keywords[name] = call.node
        elif old in call.attrs or name in defaults:
            value = call.attrs[old] if old in call.attrs else defaults[name]
            keywords[name] = call.dtype(old) if name.endswith("dtype") and isinstance(value, int) else value
    return function(*map(call.operand, operands.split()), **keywords)


def renamed(names: str, operands: str = "X", results: str = "Out", renames: str = "", **defaults: Any) -> None:
    """Register ops that have a successor. Each of `names` is `old` or `old:new`."""
    for old, _, new in (name.partition(":") for name in names.split()):
        rule(old, results)(lambda call, target=new or old: forward(call, target, operands, renames, **defaults))  # type: ignore[misc]
