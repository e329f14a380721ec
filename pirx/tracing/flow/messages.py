"""Text that holds traced values. It can become the message of a run-time check, or be printed."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from pirx.errors import FAULTS
from pirx.ir import Block, Value
from pirx.ops.tensor import Tensor
from pirx.tracing.core.locations import raised_at
from pirx.tracing.core.markers import Marker, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current
from pirx.tracing.flow.folding import are_plain, run_natively
from pirx.tracing.flow.methods import user_method
from pirx.tracing.values.arrays import is_array
from pirx.tracing.values.lifting import is_numeric, to_traced
from pirx.tracing.values.traced import Traced

_PERCENT_FIELD = re.compile(r"%[-+ #0]*[0-9]*(?:\.[0-9]+)?[a-zA-Z]")
_HOLE = "\0"


class Message(Marker):
    python_types = (str,)

    def __init__(self, parts: Iterable[Any], recipe: tuple[Any, ...] | None = None) -> None:
        self.recipe = recipe
        """A function and its arguments, which give the exact text once the traced ones are known."""
        self.parts: list[str | Tensor] = []
        for part in parts:
            self.parts += part.parts if isinstance(part, Message) else [part]

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        current().outer.make_constant(part for part in self.parts if isinstance(part, Tensor))
        raise refusal(
            "this text holds a traced value, so it can only be the message of a `raise` or an `assert`, or be printed"
        )

    __hash__ = __str__ = __bool__ = __format__ = attribute = refuse

    def __repr__(self) -> str:
        return "".join(part if isinstance(part, str) else f"<traced {part.type}>" for part in self.parts)


def _joined(*parts: str) -> str:
    return "".join(parts)


def _filled(template: str, *values: Any) -> str:
    return template % values


def as_now(value: Any) -> Any:
    """`value`, or a copy of an array, which later writes to it leave alone."""
    return Traced.array(to_traced(value).read()) if is_array(value) else value


def join_text(*parts: Any) -> Any:
    return Message(parts, (_joined, *parts)) if any(isinstance(part, Message) for part in parts) else "".join(parts)


def format_field(value: Any, conversion: str, spec: Any) -> Any:
    """One field of an f-string."""
    template = f"{{0{'!' * bool(conversion)}{conversion}:{{1}}}}"
    if isinstance(value, Message):
        return Message([value], (str.format, template, value, spec))
    if not isinstance(value, Marker) and not isinstance(spec, Message):
        hooks = {"": ("__format__", "__str__", "__repr__"), "s": ("__str__", "__repr__")}.get(conversion, ("__repr__",))
        for name in hooks:
            if (method := user_method(value, name)) and not are_plain(value):
                text = call(method, value, *[spec] * (name == "__format__"))
                return text if name == "__format__" or isinstance(text, Message) else format(text, spec)
        current().outer.expose(value)
        if are_plain(value):
            return run_natively(template.format, (value, spec), {})
    if type(value) in (tuple, list) and not is_growing(value):
        fields = [part for item in value for part in (", ", format_field(item, "r", ""))][1:]
        return join_text(*["(", *fields, ",)"[len(value) != 1 :]] if isinstance(value, tuple) else ["[", *fields, "]"])
    if isinstance(value, BaseException) and conversion in "s":
        return join_text(*_parts_of(value))
    if not is_numeric(value):
        return Message([f"<{type(value).__name__}>"])
    held = to_traced(value).held()
    return Message([repr(to_traced(value)) if held.ndim else held], (str.format, template, as_now(value), spec))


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
    recipe = None if kwargs else (_filled if kwargs is None else str.format, template, *map(as_now, args))
    return Message((part for pair in zip(text.split(_HOLE), [*shown, ""], strict=False) for part in pair), recipe)


def _parts_of(error: BaseException) -> list[Any]:
    if are_plain(error.args) and not user_method(error, "__str__"):
        return [str(error)]
    if method := user_method(error, "__str__"):
        return [call(method, error)]
    return [part for item in error.args for part in (", ", format_field(item, "s", ""))][1:]


def fail_unless(condition: Tensor, error: BaseException) -> None:
    """Make `error` a run-time fault, of the nearest built-in type."""
    kind = next((cls.__name__ for cls in type(error).__mro__ if cls.__name__ in FAULTS), "RuntimeError")
    parts = [f"{type(error).__name__}: "] * (kind != type(error).__name__) + Message(_parts_of(error)).parts
    text = "".join(part.replace("{", "{{").replace("}", "}}") if isinstance(part, str) else "{}" for part in parts)
    operands = [condition.value, *(part.value for part in parts if isinstance(part, Tensor))]
    trace = current()
    is_limit = isinstance(error, ValueError) and ".prelude." in _raising_module(error)
    trace.raising = None if is_limit else type(error)
    try:
        op = trace.builder.create("check", operands, {"message": text, "error": kind})
    finally:
        trace.raising = None
    op.location, trace.raised_by[op] = raised_at(error) or op.location, type(error)


def _raising_module(error: BaseException) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return str(frames[-1].f_globals.get("__name__")) if frames else ""


def can_check_outside(block: Block, error: BaseException) -> bool:
    """Whether `block` does nothing but raise `error`, whose message needs nothing from it."""
    contents = [part.content for part in Message(_parts_of(error)).parts if isinstance(part, Tensor)]
    needs_block = any(isinstance(content, Value) and content.block is block for content in contents)
    is_plain = all(op.name == "constant" or (op.results[:1] and op.result().known is not None) for op in block.ops[:-1])
    return is_plain and not needs_block
