"""Rewrites that keep a function plain Python, and leave the converter fewer forms to handle."""

from __future__ import annotations

import ast
import copy
from typing import Any

from pirx.tracing.convert import names, syntax

_MAX_FOLDED_EXITS = 3  # in a row; later ones become guards, which do not nest


def mangle(function: ast.AST, owner: str) -> None:
    """Spell out `__private` names as the class `owner` does."""
    prefix = owner.lstrip("_")
    for node in ast.walk(function) if prefix else ():
        field = "id" if isinstance(node, ast.Name) else "attr" if isinstance(node, ast.Attribute) else "arg"
        name = None if isinstance(node, ast.keyword) else getattr(node, field, None)
        if name and name.startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{prefix}{name}")


def _all_of(tests: list[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), [ast.Constant(True), ast.Constant(True), *tests])


def _test_of(pattern: ast.pattern, subject: ast.expr | list[ast.expr]) -> ast.expr | None:
    """A list stands for a subject that is written as a tuple. None for a pattern that has no plain test."""
    if isinstance(pattern, ast.MatchOr):
        options = [test for part in pattern.patterns if (test := _test_of(part, subject))]
        return ast.BoolOp(ast.Or(), options) if len(options) == len(pattern.patterns) else None
    if isinstance(pattern, ast.MatchAs) and not pattern.pattern and not pattern.name:
        return ast.Constant(True)
    if isinstance(subject, list):
        if not isinstance(pattern, ast.MatchSequence) or len(pattern.patterns) != len(subject):
            return None
        tests = [test for pair in zip(pattern.patterns, subject, strict=True) if (test := _test_of(*pair))]
        return _all_of(tests) if len(tests) == len(subject) and not names.bound([pattern]) else None
    subject = copy.copy(subject)
    if isinstance(pattern, ast.MatchValue):
        return ast.Compare(subject, [ast.Eq()], [pattern.value])
    if isinstance(pattern, ast.MatchSingleton):
        return ast.Compare(subject, [ast.Is()], [ast.Constant(pattern.value)])
    if isinstance(pattern, ast.MatchAs) and not pattern.pattern and pattern.name:
        bound = ast.NamedExpr(ast.Name(pattern.name, ast.Store()), subject)
        return ast.Tuple([bound], ast.Load())  # true, whatever the value
    return None


class _Normalizer(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*names.SCOPES, ast.expr)) else super().visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)

    def visit_While(self, node: ast.While) -> ast.AST:
        if isinstance(node.test, ast.Constant) and node.test.value:
            node.orelse = []  # it never runs
        return self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        if not __debug__:
            return ast.copy_location(ast.Pass(), node)
        message = node.msg or ast.Constant(f"assert {ast.unparse(node.test)}")
        failure = syntax.on_line(ast.Raise(ast.Call(syntax.load("AssertionError"), [message], [])), node)
        return ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), node.test), [failure], []), node)

    def visit_Match(self, node: ast.Match) -> Any:
        """A `match` on literals and names is a chain of `if`s."""
        self.generic_visit(node)
        is_spelt_out = isinstance(node.subject, ast.Tuple) and not any(
            isinstance(part, ast.Starred) for part in node.subject.elts
        )
        parts = node.subject.elts if isinstance(node.subject, ast.Tuple) and is_spelt_out else [node.subject]
        held = {f".subject{node.lineno}.{at}": part for at, part in enumerate(parts)}
        loads: list[ast.expr] = list(map(syntax.load, held))
        chain: list[ast.stmt] = []
        for case in reversed(node.cases):
            test = _test_of(case.pattern, loads if is_spelt_out else loads[0])
            if test is None:
                return node
            test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
            chain = [syntax.on_line(ast.If(test, case.body, chain), case.pattern)]
        return [*(syntax.on_line(syntax.assign(name, part), node) for name, part in held.items()), *chain]


def can_push(body: list[ast.stmt]) -> bool:
    """Whether each `yield` is a statement, with nothing around it that could see the reader's exceptions."""
    nodes = list(names.in_scope(body))
    guarded = set(names.in_scope(node for node in nodes if isinstance(node, ast.Try | ast.TryStar | ast.With)))
    plain = {node.value for node in nodes if isinstance(node, ast.Expr)} - guarded
    return all(node in plain for node in nodes if isinstance(node, ast.Yield | ast.YieldFrom))


class _Pusher(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*names.SCOPES, ast.expr)) else super().visit(node)

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        return [ast.copy_location(new, node) for new in (ast.Expr(node.value or ast.Constant(None)), ast.Return())]

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        def emitting(item: ast.expr | None) -> ast.stmt:
            return ast.If(ast.Call(syntax.load(syntax.EMIT), [syntax.expression(item)], []), [ast.Return()], [])

        new: ast.stmt = node
        if isinstance(node.value, ast.Yield):
            new = emitting(node.value.value)
        elif isinstance(node.value, ast.YieldFrom):
            new = ast.For(ast.Name("yielded.", ast.Store()), node.value.value, [emitting(syntax.load("yielded."))], [])
        return ast.fix_missing_locations(ast.copy_location(new, node))


def pushing(body: list[ast.stmt]) -> list[ast.stmt]:
    """`body` with `if emit(item): return` for each `yield item`."""
    module = ast.Module(body, [])
    _Pusher().generic_visit(module)
    return module.body


def _fold_exits(statements: list[ast.stmt], budget: int) -> None:
    """Move what follows `if c: return` into its `else`, which needs no flag and no placeholder."""
    for position, node in enumerate(statements):
        rest = statements[position + 1 :]
        if isinstance(node, ast.If) and budget and rest and names.exits([node]):
            open_ends = [block for block in (node.body, node.orelse) if not names.always_exits(block)]
            if len(open_ends) == 1:
                open_ends[0] += rest
                del statements[position + 1 :]
                budget -= 1
        if isinstance(node, ast.If | ast.For | ast.While | ast.With):
            for block in (node.body, getattr(node, "orelse", [])):
                _fold_exits(block, budget)


def normalize(function: ast.FunctionDef, is_generator: bool) -> None:
    _Normalizer().generic_visit(function)
    if not is_generator:
        if not names.always_exits(function.body):
            function.body.append(syntax.on_line(ast.Return(), function.body[-1]))
        _fold_exits(function.body, _MAX_FOLDED_EXITS)
    ast.fix_missing_locations(function)
