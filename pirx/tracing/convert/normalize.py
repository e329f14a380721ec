"""Rewrites that keep a function plain Python, and leave the converter fewer forms to handle."""

from __future__ import annotations

import ast
from typing import Any, cast

from pirx.tracing.convert import names, syntax
from pirx.tracing.convert.patterns import test_of

_MAX_FOLDED_EXITS = 3  # in a row; later ones become guards, which do not nest
_MAX_CHAIN = 16


def mangle(function: ast.AST, owner: str) -> None:
    """Spell out `__private` names as the class `owner` does."""
    prefix = owner.lstrip("_")
    for node in ast.walk(function) if prefix else ():
        field = "id" if isinstance(node, ast.Name) else "attr" if isinstance(node, ast.Attribute) else "arg"
        name = None if isinstance(node, ast.keyword) else getattr(node, field, None)
        if name and name.startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{prefix}{name}")


class _Normalizer(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*names.SCOPES, ast.expr)) else super().visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)

    def visit_While(self, node: ast.While) -> ast.AST:
        if isinstance(node.test, ast.Constant) and node.test.value:
            node.orelse = []  # it never runs
        return self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> ast.AST:
        if node.handlers and node.finalbody:
            inner = ast.copy_location(ast.Try(node.body, node.handlers, node.orelse, []), node)
            node.body, node.handlers, node.orelse = [inner], [], []
        return self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        if not __debug__:
            return ast.copy_location(ast.Pass(), node)
        message = node.msg or ast.Constant(f"assert {ast.unparse(node.test)}")
        failure = syntax.on_line(ast.Raise(ast.Call(syntax.load("AssertionError"), [message], [])), node)
        return ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), node.test), [failure], []), node)

    def visit_Match(self, node: ast.Match) -> Any:
        """A `match` is a chain of `if`s."""
        subject = f".subject{node.lineno}"
        chain: list[ast.stmt] = []
        for case in reversed(node.cases):
            test = test_of(case.pattern, syntax.load(subject))
            test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
            chain = [syntax.on_line(ast.If(test, case.body, chain), case.pattern)]
        return [syntax.on_line(syntax.assign(subject, node.subject), node), *self.visit_If(cast(ast.If, chain[0]))]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        """A long chain of `elif` becomes several short ones in a row, since regions nest only so deep."""
        chain = [node]
        while len(chain[-1].orelse) == 1 and isinstance(following := chain[-1].orelse[0], ast.If):
            chain.append(following)
        if len(chain) <= _MAX_CHAIN:
            self.generic_visit(node)
            return [node]
        heads, flag = chain[::_MAX_CHAIN], f".unmatched{node.lineno}"
        falls_through = not all(names.always_exits(link.body) for link in chain)
        for last in chain[_MAX_CHAIN - 1 : -1 : _MAX_CHAIN]:
            last.orelse = [syntax.on_line(syntax.assign(flag, True), last)] * falls_through
        statements: list[ast.stmt] = []
        for head in heads:
            part = [*[syntax.on_line(syntax.assign(flag, False), head)] * falls_through, *self.visit_If(head)]
            is_guarded = falls_through and head is not node
            statements += [syntax.on_line(ast.If(syntax.load(flag), part, []), head)] if is_guarded else part
        return statements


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
