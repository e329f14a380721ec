"""Text that holds traced values. It can become the message of a run-time check, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from pirx.errors import FAULTS
from pirx.ir import Block, Value
from pirx.ops.tensor import Tensor
from pirx.tracing.containers import reachable
from pirx.tracing.lifting import holds_traced, is_traced, lift
from pirx.tracing.locations import raised_at
from pirx.tracing.markers import Marker
from pirx.tracing.refusals import refusal
from pirx.tracing.state import current

_PERCENT_FIELD = re.compile(r"%[-+ #0]*[0-9]*(?:\.[0-9]+)?[a-zA-Z]")
_HOLE = "\0"


class Message(Marker):
    def __init__(self, parts: Iterable[Any]) -> None:
        self.parts: list[str | Tensor] = []
        for part in parts:
            self.parts += part.parts if isinstance(part, Message) else [part]

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal("this text holds a traced value, so it can only be the message of a `raise` or an `assert`")

    __hash__ = __str__ = refuse

    def __repr__(self) -> str:
        return "".join(part if isinstance(part, str) else f"<traced {part.type}>" for part in self.parts)


def join_text(*parts: Any) -> Any:
    return Message(parts) if any(isinstance(part, Message) for part in parts) else "".join(parts)


def format_field(value: Any, conversion: str, spec: Any) -> Any:
    """One field of an f-string."""
    if isinstance(value, Message):
        return value
    if not holds_traced(value):
        return format({"": lambda same: same, "s": str, "r": repr, "a": ascii}[conversion](value), spec)
    if type(value) in (tuple, list):
        fields = [part for item in value for part in (", ", format_field(item, "r", ""))][1:]
        return Message(["(", *fields, ",)"[len(value) != 1 :]] if isinstance(value, tuple) else ["[", *fields, "]"])
    is_scalar = is_traced(value) and not isinstance(value, Marker) and not lift(value).held().ndim
    return Message([lift(value).held() if is_scalar else repr(value)])


def fill_template(template: str, args: Sequence[Any], kwargs: dict[str, Any] | None) -> Message:
    """`template.format(*args, **kwargs)`, or with no `kwargs`, `template % args`."""
    shown: list[Any] = []

    class Field:
        def __init__(self, value: Any) -> None:
            self.value = value

        def __format__(self, spec: str = "") -> str:
            shown.append(format_field(self.value, "", spec))
            return _HOLE

        __str__ = __repr__ = __format__

    if kwargs is None:
        text = _PERCENT_FIELD.sub("%s", template) % tuple(map(Field, args))
    else:
        text = template.format(*map(Field, args), **{name: Field(value) for name, value in kwargs.items()})
    return Message(part for pair in zip(text.split(_HOLE), [*shown, ""], strict=False) for part in pair)


def _message_of(error: BaseException) -> Message:
    if not any(map(is_traced, reachable(error.args, into_objects=False))):
        return Message([str(error)])
    return Message([part for item in error.args for part in (", ", format_field(item, "s", ""))][1:])


def fail_unless(condition: Tensor, error: BaseException) -> None:
    """Make `error` a run-time fault, of the nearest built-in type."""
    kind = next((cls.__name__ for cls in type(error).__mro__ if cls.__name__ in FAULTS), "RuntimeError")
    parts = [f"{type(error).__name__}: "] * (kind != type(error).__name__) + _message_of(error).parts
    text = "".join(part.replace("{", "{{").replace("}", "}}") if isinstance(part, str) else "{}" for part in parts)
    operands = [condition.value, *(part.value for part in parts if isinstance(part, Tensor))]
    op = current().builder.create("check", operands, {"message": text, "error": kind})
    op.location = raised_at(error) or op.location


def can_check_outside(block: Block, error: BaseException) -> bool:
    """Whether `block` does nothing but raise `error`, whose message needs nothing from it."""
    contents = [part.content for part in _message_of(error).parts if isinstance(part, Tensor)]
    needs_block = any(isinstance(content, Value) and content.block is block for content in contents)
    is_plain = all(op.name == "constant" or (op.results[:1] and op.result().known is not None) for op in block.ops[:-1])
    return is_plain and not needs_block
