"""What the patterns of `match` ask about their subject."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from pirx.tracing.core.containers import MISSING
from pirx.tracing.core.trace import call
from pirx.tracing.flow.control import all_hold, decided, negate

_SELF_MATCHING = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def match_sequence(subject: Any, count: int, has_star: bool) -> Any:
    def has_length() -> Any:
        return call(operator.ge if has_star else operator.eq, call(len, subject), count)

    return all_hold(
        lambda: call(isinstance, subject, Sequence),
        lambda: negate(call(isinstance, subject, str | bytes | bytearray)),
        has_length,
    )


def match_rest(subject: Any, before: int, after: int) -> Any:
    return call(operator.getitem, call(list, subject), slice(before, -after or None))


def match_mapping(subject: Any, keys: tuple[Any, ...], has_rest: bool) -> tuple[Any, ...]:
    if not decided(call(isinstance, subject, Mapping)) or not all(
        decided(call(operator.contains, subject, key)) for key in keys
    ):
        return ()
    rest = [call(dict, subject)] if has_rest else []
    for key in keys if has_rest else ():
        call(operator.delitem, rest[0], key)
    return True, *(call(operator.getitem, subject, key) for key in keys), *rest


def match_class(subject: Any, cls: type, positional: int, named: tuple[str, ...]) -> tuple[Any, ...]:
    if not decided(call(isinstance, subject, cls)):
        return ()
    fields = call(getattr, cls, "__match_args__", None) if positional else ()
    itself = [subject] if fields is None and positional == 1 and issubclass(cls, _SELF_MATCHING) else []
    if len(fields or itself) < positional:
        raise TypeError(f"{cls.__name__}() accepts {len(fields or itself)} positional sub-patterns")
    values = [call(getattr, subject, name, MISSING) for name in (*(fields or ())[:positional], *named)]
    return () if any(value is MISSING for value in values) else (True, *itself, *values)
