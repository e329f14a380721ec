"""Python's operators and comparisons, on any mix of traced and real operands."""

from __future__ import annotations

import functools
import operator
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.tracing.core.containers import CONTAINERS, MISSING, VIEWS
from pirx.tracing.core.markers import Maybe, StandIn, is_growing
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import call, current, make_dynamic
from pirx.tracing.environment.reads import environment
from pirx.tracing.environment.sources import is_literal
from pirx.tracing.flow import control, messages, mixing
from pirx.tracing.flow.folding import are_plain, fold, is_inert, require_plain_key, run_builtin, run_natively
from pirx.tracing.flow.methods import user_method
from pirx.tracing.flow.protocols import require_defined
from pirx.tracing.values import arrays, numbers, prelude, tables, writeback
from pirx.tracing.values.alternatives import is_among_labels, may_be_sentinel, on_each, on_each_label, without
from pirx.tracing.values.arrays import is_array
from pirx.tracing.values.iterators import TracedRange
from pirx.tracing.values.lifting import (
    has_open_identity,
    holds_traced,
    is_numeric,
    is_real_target,
    is_traced,
    present,
    python_types,
    to_traced,
)
from pirx.tracing.values.prelude import times
from pirx.tracing.values.prelude.times import Times
from pirx.tracing.values.time_values import call_on_times, is_real_time
from pirx.tracing.values.traced import Traced, number, python_bool

#: From the name of a node in Python's syntax tree to the name of its special method.
SPECIAL_NAMES: dict[str, str] = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow"},
    **{"BitAnd": "and", "BitOr": "or", "BitXor": "xor", "LShift": "lshift", "RShift": "rshift", "MatMult": "matmul"},
    **{"Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq", "NotEq": "ne"},
    **{"USub": "neg", "UAdd": "pos", "Invert": "invert", "Abs": "abs"},
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_FUNCTIONS = {kind: getattr(operator, f"__{name}__") for kind, name in SPECIAL_NAMES.items()}
_NUMBERS = (int, float, bool, complex)


def array_function(kind: str) -> Callable[..., Any]:
    return np.matmul if kind == "MatMult" else _FUNCTIONS[kind]


def unary(kind: str, operand: Any) -> Any:
    if may_be_sentinel(operand):
        return on_each(functools.partial(unary, kind), operand)
    operand = present(operand)
    if isinstance(operand, Times):
        return call_on_times(_FUNCTIONS[kind], [operand], {})
    if is_traced(operand) and is_numeric(operand):
        return arrays.operate(_FUNCTIONS[kind], operand)
    method = user_method(operand, f"__{SPECIAL_NAMES[kind]}__")
    return call(method, operand) if method else _built_in(_FUNCTIONS[kind], operand)


def _built_in(function: Callable[..., Any], *operands: Any) -> Any:
    """An operator that no Python code answers."""
    if all(map(is_inert, operands)) and not any(isinstance(operand, np.ndarray | np.generic) for operand in operands):
        return run_natively(function, operands, {})
    if any(is_traced(operand) or is_growing(operand) for operand in operands):
        if function in (operator.eq, operator.ne) and mixing.are_never_equal(*operands):
            return function is operator.ne
        kinds = " and a ".join(python_types(operand)[0].__name__ for operand in operands)
        raise refusal(f"the operator `{function.__name__}` is not supported on a {kinds}")
    return run_builtin(function, *operands)


def _is_sequence(item: Any) -> bool:
    return isinstance(item, tuple | list)


def _on_sequences(kind: str, a: Any, b: Any) -> Any:
    """Tuples and lists that hold traced values, or are as long as one says."""
    if kind == "Add" and type(a) is type(b) is list and (is_growing(a) or is_growing(b)):
        return call(prelude.lists.concatenated, a, b)
    if kind == "Mult" and (is_growing(a) or is_traced(b)):
        if isinstance(a, tuple):
            raise refusal("a tuple is repeated a number of times that depends on the inputs", "Make it a list.")
        require_defined(operator.index, b)
        return call(prelude.lists.repeated, a, b)
    if kind in ("Eq", "NotEq") and _is_sequence(b) and isinstance(a, list) == isinstance(b, list):
        same = call(prelude.sequences.are_equal, a, b)
        return same if kind == "Eq" else control.negate(same)
    if SPECIAL_NAMES[kind] in _MIRRORED and _is_sequence(b) and isinstance(a, list) == isinstance(b, list):
        return call(prelude.sequences.are_ordered, a, b, functools.partial(binary, kind))
    return NotImplemented


def _on_text(kind: str, a: Any, b: Any) -> Any:
    if kind == "Add" and all(isinstance(side, str | messages.Message) for side in (a, b)):
        return messages.join_text(a, b)
    if kind == "Mod" and isinstance(a, str):
        return messages.fill_template(a, b if isinstance(b, tuple) else (b,), None)
    return NotImplemented


def _method_names(name: str) -> tuple[str, str]:
    """The special method of the left operand, and the reflected one of the right."""
    return f"__{name}__", f"__{_MIRRORED.get(name, f'r{name}')}__"


def _is_on_times(a: Any, b: Any) -> bool:
    return isinstance(a, Times) or isinstance(b, Times) or ((is_real_time(a) or is_real_time(b)) and holds_traced(a, b))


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
    if _is_on_times(a, b):
        return call_on_times(function, (a, b), {})
    if (result := mixing.number_with_container(function, a, b, _method_names(name))) is not NotImplemented:
        return result
    return mixing.with_stand_in(function, a, b, lambda: _by_their_classes(kind, a, b))


def _as_numpy_passes(a: Any, b: Any) -> Any:
    """What the reflected method of `b` is given. NumPy answers first for its own `a`, unless `b` tells it not to."""
    cls = type(b)
    gives_way = getattr(cls, "__array_ufunc__", True) is None or hasattr(cls, "__array_priority__")
    is_scalar = is_numeric(a) and not is_numeric(b) and issubclass(python_types(a)[0], np.generic)
    if gives_way or isinstance(b, StandIn) or not (is_scalar or is_array(a)):
        return a
    is_sequence = hasattr(cls, "__len__") and hasattr(cls, "__getitem__")
    if is_array(a) or is_sequence or any(name.startswith("__array") for name in dir(cls)):
        raise refusal(
            f"NumPy would apply this operator to the {cls.__name__} and each element in turn",
            "Give its class `__array_ufunc__ = None`.",
        )
    return numbers.as_python_number(a)


def _users_answer(name: str, a: Any, b: Any) -> Any:
    """What the Python methods of either side give, tried in Python's order."""
    turns = list(zip((a, b), (b, a), _method_names(name), strict=True))
    if type(a) is not type(b) and isinstance(b, type(a)) and (found := user_method(b, turns[1][2])):
        is_overridden = name in _MIRRORED or found is not user_method(a, turns[1][2])
        turns = turns[::-1] if is_overridden else turns
    elif type(a) is type(b) and name not in _MIRRORED:
        del turns[1]
    for own, other, method in turns:
        if found := user_method(own, method):
            if is_array(a) and type(b).__module__ == "collections":
                continue  # NumPy reads it as a sequence
            if own is b:
                other = _as_numpy_passes(a, b)
            if own is b and is_numeric(b) and is_numeric(a) and not isinstance(b, python_types(a)[0]):
                continue  # the left one takes it for a plain number
            if (result := call(found, own, other)) is not NotImplemented:
                return result
    return NotImplemented


def _by_their_classes(kind: str, a: Any, b: Any) -> Any:
    function, name = _FUNCTIONS[kind], SPECIAL_NAMES[kind]
    if (result := _users_answer(name, a, b)) is not NotImplemented:
        return result
    if kind == "NotEq" and not is_array(a) and any(user_method(side, "__eq__") for side in (a, b)):
        return control.negate(control.truth(binary("Eq", a, b)))
    if kind in ("Eq", "NotEq") and isinstance(a, type) and isinstance(b, type):  # no metaclass has answered
        return function(a, b)
    if any(user_method(*pair) for pair in zip((a, b), _method_names(name), strict=True)) or (
        kind in ("Eq", "NotEq") and has_open_identity(a) and has_open_identity(b)
    ):
        if kind not in ("Eq", "NotEq") and not is_numeric(a):
            raise TypeError(f"unsupported operand types for {name}: '{type(a).__name__}' and '{type(b).__name__}'")
        if not (is_numeric(a) or is_numeric(b)):
            return _compared("Is" if kind == "Eq" else "IsNot", a, b)
    current().outer.expose((a, b))
    if holds_traced(a, b) or ((name in _MIRRORED or isinstance(a, str)) and not are_plain(a, b)):
        if kind in ("Eq", "NotEq") and isinstance(a, dict) and isinstance(b, dict):
            if {type(a), type(b)} != {dict}:
                make_dynamic(a if type(a) is not dict else b)
            same = call(prelude.tables.mappings_equal, a, b)
            return same if kind == "Eq" else control.negate(same)
        is_numpys = kind != "Mult" and any(isinstance(side, np.generic | Traced) for side in (a, b))
        is_listed = all(is_numeric(side) or isinstance(side, tuple | list | range) for side in (a, b))
        if kind == "Mod" and type(a) is str:  # it answers before an array is asked
            result = _on_text(kind, a, b)
        elif is_array(a) or is_array(b) or (is_numeric(a) and is_numeric(b)) or (is_numpys and is_listed):
            result = arrays.operate(array_function(kind), a, b)
        elif _is_sequence(a) or (kind == "Mult" and _is_sequence(b)):
            result = _on_sequences(kind, *((a, b) if _is_sequence(a) else (b, a)))
        else:
            result = _on_text(kind, a, b)
        if result is NotImplemented and name in _MIRRORED and type(a) is type(b) and isinstance(a, (deque, *VIEWS)):
            make_dynamic(a)
            return fold(function, (a, b), {})  # Python would compare the items itself
    if result is NotImplemented:
        result = _built_in(function, a, b)
        return tables.made(result) if type(result) in (set, dict) else result
    return result


def _gives_way(kind: str, target: Any, operand: Any) -> bool:
    """The `+=` and `*=` of Python's sequences come after the other side's operator: `items += array` adds."""
    if python_types(target)[0] not in (list, deque):
        return isinstance(target, StandIn) and is_numeric(operand)
    is_numpy = is_array(operand) if kind == "Mult" else is_numeric(operand)
    return is_numpy or user_method(operand, f"__r{SPECIAL_NAMES[kind]}__") is not None


def in_place(kind: str, target: Any, operand: Any) -> Any:
    name = f"__i{SPECIAL_NAMES[kind]}__"
    target = target if may_be_sentinel(target) or is_among_labels(target) else present(target)
    if isinstance(target, Times) and target.stands_for is np.ndarray:
        return call(times.update, times.UFUNCS[_FUNCTIONS[kind]], target, operand)
    if not hasattr(target, name) and not user_method(target, name):
        return binary(kind, target, operand)
    current().outer.expose(operand if not user_method(target, name) else None)
    if isinstance(target, np.ndarray) and (holds_traced(operand) or not is_real_target(target)):
        arrays.operate_in_place(array_function(kind), to_traced(target), operand)
        return target
    if isinstance(target, Traced):
        if not target.storage:
            return binary(kind, target, operand)
        return arrays.operate_in_place(array_function(kind), target, operand)
    if _gives_way(kind, target, operand):
        return binary(kind, target, operand)
    if method := user_method(target, name):
        result = mixing.with_stand_in(getattr(operator, name), target, operand, lambda: call(method, target, operand))
        return binary(kind, target, operand) if result is NotImplemented else result
    if kind == "Add" and isinstance(target, list):
        call(target.extend, operand)
        return target
    if kind == "Mult" and isinstance(target, list) and holds_traced(target, operand):
        call(prelude.lists.repeat_in_place, target, operand)
        return target
    if isinstance(target, np.ndarray):
        current().writes += 1
        return run_builtin(getattr(operator, name), target, operand)
    if isinstance(operand, StandIn):
        make_dynamic(target)
    if not isinstance(target, CONTAINERS):
        return fold(getattr(operator, name), (target, operand), {})
    if isinstance(target, deque | dict) and kind in ("Add", "BitOr") and not isinstance(target, Counter):
        call(target.extend if isinstance(target, deque) else target.update, operand)
        return target
    with writeback.changing(target):
        return _built_in(getattr(operator, name), target, operand)


def _may_be_passed(array: Traced) -> bool:
    """Whether it may be one of `jit`'s inputs, two of which may be one array."""
    if not environment().is_guarded or array.storage is None or array.parent is not None:
        return False
    passed = {traced.storage for traced in environment().inputs.traced.values()}
    return not passed.isdisjoint([array.storage, *array.storage.links()])


def _is_identical(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return control.negate(python_bool(without(b if a is None else a, None)[0]))
    if isinstance(a, Maybe) or isinstance(b, Maybe):
        return on_each(_is_identical, a, b)
    a, b = present(a), present(b)
    is_number = any(isinstance(side, Traced) and not side.storage for side in (a, b))
    if a is not b and not is_number and (is_one := environment().is_identical(a, b)) is not None:
        return is_one
    if not (is_traced(a) or is_traced(b)) or not (is_numeric(a) and is_numeric(b)):
        nodes = [current().nodes[id(side)][1] for side in (a, b) if id(side) in current().nodes]
        if len(nodes) == 2 and nodes[1] in nodes[0].links():
            raise refusal("whether these are one object depends on the inputs", "Compare values with `==`.")
        return a is b
    first, second = to_traced(a), to_traced(b)
    if first is second:
        return True
    is_unrelated = first.storage and second.storage and second.storage not in first.storage.links()
    if is_unrelated and not (_may_be_passed(first) and _may_be_passed(second)):
        return False
    for flag, other in ((b, first), (a, second)):
        if isinstance(flag, bool) and (set(other.python_types) == {bool} or bool not in other.python_types):
            return binary("Eq", other, flag) if other.python_types[0] is bool else False
    raise refusal("whether these are one object depends on the inputs", "Compare values with `==`.")


def _contains(item: Any, container: Any) -> Any:
    container = present(container)
    if method := user_method(container, "__contains__"):
        return control.truth(call(method, container, item))
    if type(container) is dict and environment().is_live(container) and is_literal(item):
        return environment().item(container, item) is not MISSING
    if user_method(container, "__iter__") or user_method(container, "__getitem__"):
        return call(prelude.sequences.contains, container, item)
    current().outer.expose((item, container))
    if isinstance(container, dict | set | frozenset):
        require_plain_key(item)
        return (
            binary("GtE", call(prelude.tables.position_of, container, item), 0)
            if holds_traced(item)
            else item in container
        )
    if isinstance(container, Traced | np.ndarray) and holds_traced(item, container):
        require_defined(operator.contains, container, 1)
        return control.truth(call(np.any, binary("Eq", container, item)))
    if are_plain(item, container) or isinstance(container, str):
        return run_builtin(operator.contains, container, item)
    if isinstance(container, range | TracedRange) and is_numeric(item):
        start, step = number(container.start), number(container.step)
        return call(prelude.lists.in_range, start, step, call(len, container), numbers.as_python_number(item))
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


def updater(kind: str, read: Callable[[], Any], store: Callable[[Any], None]) -> Callable[[Any], None]:
    """The rest of an augmented assignment. An array that is updated in place leaves its container as it is."""
    old = read()

    def finish(operand: Any) -> None:
        updated = in_place(kind, old, operand)
        if not isinstance(updated, Traced | np.ndarray | list) or updated is not old or read() is not old:
            store(updated)

    return finish
