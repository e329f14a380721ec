"""Python's operators and comparisons, on any mix of traced and real operands."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pirx import tracing
from pirx.tracing import arrays, control, lists, loans, messages, mixing, prelude, tables
from pirx.tracing.alternatives import is_among_labels, may_be_sentinel, on_each, on_each_label, without
from pirx.tracing.calls import call, change, run_natively, user_method
from pirx.tracing.lifting import has_open_identity, holds_traced, is_numeric, is_traced, lift, present, require_intact
from pirx.tracing.markers import Maybe, StandIn
from pirx.tracing.refusals import refusal
from pirx.tracing.state import current
from pirx.tracing.traced import Traced, number

#: From the name of a node in Python's syntax tree to the name of its special method.
SPECIAL_NAMES: dict[str, str] = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow"},
    **{"BitAnd": "and", "BitOr": "or", "BitXor": "xor", "LShift": "lshift", "RShift": "rshift", "MatMult": "matmul"},
    **{"Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq", "NotEq": "ne"},
    **{"USub": "neg", "UAdd": "pos", "Invert": "invert", "Abs": "abs"},
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_FUNCTIONS = {kind: getattr(operator, f"__{name}__") for kind, name in SPECIAL_NAMES.items()}
_NUMBERS = (int, float, bool)


def array_function(kind: str) -> Callable[..., Any]:
    return np.matmul if kind == "MatMult" else _FUNCTIONS[kind]


def unary(kind: str, operand: Any) -> Any:
    if may_be_sentinel(operand):
        return on_each(functools.partial(unary, kind), operand)
    operand = present(operand)
    if is_traced(operand) and is_numeric(operand):
        return arrays.operate(_FUNCTIONS[kind], operand)
    method = user_method(operand, f"__{SPECIAL_NAMES[kind]}__")
    return call(method, operand) if method else run_natively(_FUNCTIONS[kind], (operand,), {})


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray) or (isinstance(item, Traced) and item.storage is not None)


def _is_sequence(item: Any) -> bool:
    return isinstance(item, tuple | list)


def _on_sequences(kind: str, a: Any, b: Any) -> Any:
    """Tuples and lists that hold traced values, or are as long as one says."""
    if kind == "Add" and type(a) is type(b) is list and (lists.is_growing(a) or lists.is_growing(b)):
        return call(prelude.lists.concatenated, a, b)
    if kind == "Mult" and (lists.is_growing(a) or is_traced(b)):
        if isinstance(a, tuple):
            raise refusal("a tuple is repeated a number of times that depends on the inputs", "Make it a list.")
        return call(prelude.lists.repeated, a, b)
    if kind in ("Eq", "NotEq") and _is_sequence(b) and isinstance(a, list) == isinstance(b, list):
        same = call(prelude.sequences.are_equal, a, b)
        return same if kind == "Eq" else control.negate(same)
    if SPECIAL_NAMES[kind] in _MIRRORED and _is_sequence(b) and isinstance(a, list) == isinstance(b, list):
        return call(prelude.sequences.are_ordered, a, b, functools.partial(binary, kind))
    return NotImplemented


def _as_tuples(name: str, a: Any, b: Any) -> list[tuple[Any, ...]] | None:
    """The fields by which the method that `dataclass` wrote compares them."""
    if type(a) is not type(b) or name not in _MIRRORED or not dataclasses.is_dataclass(type(a)):
        return None
    code = getattr(inspect.unwrap(getattr(type(a), "__eq__" if name == "ne" else f"__{name}__")), "__code__", None)
    if code is None or code.co_filename != "<string>":
        return None
    return [tuple(getattr(side, field.name) for field in dataclasses.fields(a) if field.compare) for side in (a, b)]


def _on_text(kind: str, a: Any, b: Any) -> Any:
    if kind == "Add" and all(isinstance(side, str | messages.Message) for side in (a, b)):
        return messages.join_text(a, b)
    if kind == "Mod" and isinstance(a, str):
        return messages.fill_template(a, b if isinstance(b, tuple) else (b,), None)
    return NotImplemented


def _method_names(name: str) -> tuple[str, str]:
    """That of the left operand, and that of the right."""
    return f"__{name}__", f"__{_MIRRORED.get(name, f'r{name}')}__"


def binary(kind: str, a: Any, b: Any) -> Any:
    function, name = _FUNCTIONS[kind], SPECIAL_NAMES[kind]
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return function(a, b)
    if type(a) is Traced and type(b) is Traced:
        return arrays.operate(array_function(kind), a, b)
    if may_be_sentinel(a, b) or (kind in ("Eq", "NotEq") and (isinstance(a, Maybe) or isinstance(b, Maybe))):
        return on_each(functools.partial(binary, kind), a, b)
    if is_among_labels(a):
        return on_each_label(lambda label: binary(kind, label, b), a)
    if is_among_labels(b):
        return on_each_label(functools.partial(binary, kind, a), b)
    a, b = present(a), present(b)
    if fields := _as_tuples(name, a, b):
        return binary(kind, *fields)
    if (result := mixing.number_with_container(function, a, b, _method_names(name))) is not NotImplemented:
        return result
    return mixing.with_stand_in(function, a, b, lambda: _by_their_classes(kind, a, b))


def _by_their_classes(kind: str, a: Any, b: Any) -> Any:
    function, name = _FUNCTIONS[kind], SPECIAL_NAMES[kind]
    for own, other, method in zip((a, b), (b, a), _method_names(name), strict=True):
        if (found := user_method(own, method)) and (result := call(found, own, other)) is not NotImplemented:
            return result
    if kind == "NotEq" and any(user_method(side, "__eq__") for side in (a, b)):
        return control.negate(control.truth(binary("Eq", a, b)))
    if kind in ("Eq", "NotEq") and has_open_identity(a) and has_open_identity(b):
        return _compared("Is" if kind == "Eq" else "IsNot", a, b)
    result = NotImplemented
    if holds_traced(a, b, into_objects=name in _MIRRORED):
        if kind in ("Eq", "NotEq") and type(a) is type(b) is dict:
            same = call(prelude.tables.mappings_equal, a, b)
            return same if kind == "Eq" else control.negate(same)
        if _is_array(a) or _is_array(b) or (is_numeric(a) and is_numeric(b)):
            result = arrays.operate(array_function(kind), a, b)
        elif _is_sequence(a) or (kind == "Mult" and _is_sequence(b)):
            result = _on_sequences(kind, *((a, b) if _is_sequence(a) else (b, a)))
        else:
            result = _on_text(kind, a, b)
    if result is NotImplemented:
        result = run_natively(function, (a, b), {})
        return tables.made(result) if type(result) in (set, dict) else result
    return result


def is_real_target(array: Any) -> bool:
    """Whether a real array can be written to in place, rather than through a stand-in."""
    return current().is_fresh(tracing.outer.root_of(array)) and not is_traced(array)


def _gives_way(kind: str, target: Any, operand: Any) -> bool:
    """The `+=` and `*=` of Python's sequences come after the other side's operator: `items += array` adds."""
    if mixing.python_types(target)[0] not in (list, deque):
        return isinstance(target, StandIn) and is_numeric(operand)
    is_numpy = _is_array(operand) if kind == "Mult" else is_numeric(operand)
    return is_numpy or user_method(operand, f"__r{SPECIAL_NAMES[kind]}__") is not None


def in_place(kind: str, target: Any, operand: Any) -> Any:
    target, name = (
        target if may_be_sentinel(target) or is_among_labels(target) else present(target),
        f"__i{SPECIAL_NAMES[kind]}__",
    )
    if not hasattr(target, name) and not user_method(target, name):
        return binary(kind, target, operand)
    if isinstance(target, np.ndarray) and (holds_traced(operand) or not is_real_target(target)):
        arrays.operate_in_place(array_function(kind), lift(target), operand)
        return target
    if isinstance(target, Traced):
        return (
            arrays.operate_in_place(array_function(kind), target, operand)
            if target.storage
            else binary(kind, target, operand)
        )
    if _gives_way(kind, target, operand):
        return binary(kind, target, operand)
    if method := user_method(target, name):
        return mixing.with_stand_in(getattr(operator, name), target, operand, lambda: call(method, target, operand))
    if kind == "Add" and isinstance(target, list):
        call(target.extend, operand)
        return target
    if kind == "Mult" and isinstance(target, list) and holds_traced(target, operand):
        call(prelude.lists.repeat_in_place, target, operand)
        return target
    if isinstance(target, np.ndarray):
        current().writes += 1
        return getattr(operator, name)(target, operand)
    if isinstance(operand, StandIn):
        tables.make_dynamic(target)
    with loans.changing(target):
        return change(target, name, operand)


def _is_identical(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return control.negate(control.python_bool(without(b if a is None else a, None)[0]))
    if isinstance(a, Maybe) or isinstance(b, Maybe):
        return on_each(_is_identical, a, b)
    a, b = present(a), present(b)
    if not (is_traced(a) or is_traced(b)) or not (is_numeric(a) and is_numeric(b)):
        nodes = [current().nodes[id(side)][1] for side in (a, b) if id(side) in current().nodes]
        if len(nodes) == 2 and nodes[1] in nodes[0].links():
            raise refusal("whether these are one object depends on the inputs", "Compare values with `==`.")
        return a is b
    first, second = lift(a), lift(b)
    if first is second:
        return True
    if first.storage and second.storage and second.storage not in first.storage.links():
        return False
    for flag, other in ((b, first), (a, second)):
        if isinstance(flag, bool) and (set(other.python_types) == {bool} or bool not in other.python_types):
            return binary("Eq", other, flag) if other.python_types[0] is bool else False
    raise refusal("whether these are one object depends on the inputs", "Compare values with `==`.")


def _contains(item: Any, container: Any) -> Any:
    container = present(container)
    if method := user_method(container, "__contains__"):
        return control.truth(call(method, container, item))
    if isinstance(container, dict | set | frozenset):
        return binary("GtE", tables.position_of(container, item), 0) if holds_traced(item) else item in container
    if isinstance(container, Traced | np.ndarray) and holds_traced(item, container):
        return control.truth(call(np.any, binary("Eq", container, item)))
    if not holds_traced(item, container, into_objects=True) and not isinstance(container, Iterator):
        require_intact(container)
        return item in container
    if isinstance(container, range | tracing.iteration.TracedRange) and is_numeric(item):
        start, step = container.start, container.step
        return call(
            prelude.lists.in_range,
            number(start),
            number(step),
            call(len, container),
            tracing.numbers.as_python_number(item),
        )
    return call(prelude.sequences.contains, container, item)


def _compared(kind: str, a: Any, b: Any) -> Any:
    if kind in SPECIAL_NAMES:
        return binary(kind, a, b)
    result = _is_identical(a, b) if kind.startswith("Is") else _contains(a, b)
    return control.negate(result) if "Not" in kind else result


def compare(kinds: Sequence[str], a: Any, b: Any, *rest: Callable[[], Any]) -> Any:
    """A chain of comparisons, which stops at the first that fails."""
    result = _compared(kinds[0], a, b)
    return control.short_circuit(True, result, lambda: compare(kinds[1:], b, rest[0](), *rest[1:])) if rest else result
