"""Which variables may still be read, at each point of a function. Only those are joined or carried."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from pirx.tracing.convert import names

Live = frozenset[str]


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        nodes = list(names.in_scope(body))
        always = names.captured(body).union(names.declared(body, ast.Nonlocal))
        always |= {node.target.id for node in nodes if isinstance(node, ast.NamedExpr)}
        if any(isinstance(node, ast.Try | ast.TryStar) for node in nodes):
            always |= names.read(*body)  # control can leave these from anywhere
        self.always: Live = frozenset(always)
        self.after: dict[ast.stmt, Live] = {}
        self.at_head: dict[ast.stmt, Live] = {}
        """For a loop: before its test."""
        self._block(body, self.always, self.always, self.always)

    def _block(self, statements: Sequence[ast.stmt], live: Live, on_break: Live, on_continue: Live) -> Live:
        for statement in reversed(statements):
            self.after[statement] = live
            live = self._before(statement, live, on_break, on_continue) | self.always
        return live

    def _before(self, node: ast.stmt, live: Live, on_break: Live, on_continue: Live) -> Live:
        def block(statements: Sequence[ast.stmt]) -> Live:
            return self._block(statements, live, on_break, on_continue)

        if isinstance(node, ast.Break | ast.Continue):
            return on_break if isinstance(node, ast.Break) else on_continue
        if isinstance(node, ast.Return | ast.Raise):
            return frozenset(names.read(node))
        if isinstance(node, ast.If):
            return block(node.body) | block(node.orelse) | names.read(node.test)
        if isinstance(node, ast.With):
            always, self.always = self.always, self.always | live  # a suppressed error leaves the body from anywhere
            before = block(node.body)
            self.always = always
            return before | names.read(*node.items)
        if isinstance(node, names.LOOPS):
            return self._loop(node, live, block(node.orelse))
        if isinstance(node, ast.Try | ast.TryStar):
            for holder in (node, *getattr(node, "handlers", ())):
                for field in ("body", "orelse", "finalbody"):
                    block(getattr(holder, field, ()))
            return live
        return live.difference(names.bound([node])) | names.read(node)

    def _loop(self, node: ast.For | ast.While, after: Live, on_finish: Live) -> Live:
        is_for = isinstance(node, ast.For)
        header = node.target if isinstance(node, ast.For) else node.test
        is_endless = isinstance(header, ast.Constant) and bool(header.value)
        head = self.at_head.get(node, self.always) | names.read(header) | (self.always if is_endless else on_finish)
        while True:
            entry = self._block(node.body, head, after, head).difference(names.bound([header]) if is_for else ())
            if entry <= head:
                self.at_head[node] = head
                return head | names.read(getattr(node, "iter", None))
            head |= entry
