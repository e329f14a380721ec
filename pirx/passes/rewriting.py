"""Passes made of small rules, each of which may replace one op."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from pirx.errors import ArgumentTypeError, VerifyError
from pirx.ir import Builder, Effect, Operation, Program, Value, dims
from pirx.ir.attributes import attribute_key
from pirx.ir.registry import CONTROL_OPS, lookup
from pirx.ir.types import same_kind, shape_of
from pirx.passes.dead_code import remove_dead_code
from pirx.passes.rebuild import Rebuilder

MAX_CHAIN = 32
"""Rewrites of the result of a rewrite. Past this, the rules are taken to undo each other."""
_MAX_COMPARED_BYTES = 1024

RuleFunction = Callable[[Operation, Builder], Value | None]


@dataclass(frozen=True)
class Rewrite:
    names: tuple[str, ...]
    function: RuleFunction


def rewrite(*names: str) -> Callable[[RuleFunction], Rewrite]:
    """Make a rule for the primitives `names`, or for all if none is given.

    The function takes an op, whose operands are already rewritten, and a builder that inserts after it. It returns
    the value that replaces the op's result, or None to keep the op.
    """
    for name in names:
        if not isinstance(name, str):
            raise ArgumentTypeError(f'`rewrite` takes the names of ops, as in `@rewrite("add")`, not {name!r}')
        lookup(name)
    return lambda function: Rewrite(names, function)


def apply_rewrites(program: Program, rules: Iterable[Rewrite] | Rewrite) -> Program:
    """A new program with `rules` applied throughout, regions included, and with no dead code."""
    rules = list(rules) if isinstance(rules, Iterable) else [rules]
    for rule in rules:
        if not isinstance(rule, Rewrite):
            raise ArgumentTypeError(f"{rule!r} is not a rule: decorate a function with `@rewrite(...)` to make one")
    result = Rewriter(program, rules).run()
    remove_dead_code(result)
    return result


def eliminate_common_subexpressions(program: Program) -> Program:
    """A new program in which an op that repeats an earlier one in scope uses that one's result."""
    return Rewriter(program, (), shares=True).run()


class Rewriter(Rebuilder):
    """Tries the rules on each op as it is copied, so that sizes which a rule reveals reach every later type."""

    def __init__(self, source: Program, rules: Iterable[Rewrite], shares: bool = False) -> None:
        super().__init__(source)
        self.rules, self.shares = list(rules), shares
        self._rules_by_name: dict[str, list[RuleFunction]] = {}

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        if op.is_foreign or op.name in CONTROL_OPS or len(op.results) != 1:
            return self.copy(op, operands)
        key = self._key(op, operands) if self.shares else None
        if key is not None:
            for scope in self.builder.scope.chain():
                if key in scope.made:
                    return [scope.made[key]]
        result = self._settle(self.copy(op, operands)[0])
        if key is not None:
            self.builder.scope.made[key] = result
        return [result]

    def _key(self, op: Operation, operands: Sequence[Value]) -> Hashable:
        if lookup(op.name).effect is Effect.EFFECTFUL:
            return None
        if op.name == "constant":  # under the key that `Builder.constant` gives it
            array = op.attrs["value"]
            is_shared = array.nbytes <= _MAX_COMPARED_BYTES and not op.result().needs_gradient
            return (array.dtype, array.shape, array.tobytes()) if is_shared else None
        return op.name, tuple(operands), (op.attrs and attribute_key(op.attrs)) or None

    def _rules_for(self, name: str) -> list[RuleFunction]:
        if name not in self._rules_by_name:
            self._rules_by_name[name] = [rule.function for rule in self.rules if name in (rule.names or (name,))]
        return self._rules_by_name[name]

    def _settle(self, value: Value) -> Value:
        """Rewrite the op that made `value`, and in turn the op that a rule puts in its place."""
        for _ in range(MAX_CHAIN):
            op = value.op
            if op is None or op.regions or op is not self.builder.scope.block.last_op:
                return value
            for function in self._rules_for(op.name):
                replacement = function(op, self.builder)
                if replacement is not None and replacement is not value:
                    _check_replacement(function, value, replacement)
                    value = replacement
                    break
            else:
                return value
        raise VerifyError(f"the rule `{function.__name__}` still applies to {op!r} after {MAX_CHAIN} rewrites")


def _check_replacement(function: RuleFunction, old: Value, new: Value) -> None:
    if not isinstance(new, Value):
        raise VerifyError(f"the rule `{function.__name__}` should return a value or None, not {type(new).__name__}")
    sizes = zip(shape_of(old.type), shape_of(new.type), strict=False)
    if not same_kind(old.type, new.type) or any(dims.equal(a, b) is False for a, b in sizes):
        raise VerifyError(f"the rule `{function.__name__}` replaces {old.op!r}, of type {old.type}, with {new.type}")
